"""A change that only adds tests costs one whole run. `tests/bench/gaming` has the tricks."""

import os
import shutil

import pytest

from tests.engine.gate.kit import put_on_path, writes
from tests.support.missions import BROKEN, FIXED, MEND, PYTEST, Project
from tests.support.parts import need_part, need_program

pytestmark = pytest.mark.slow

PY_TEST = "\n\ndef test_{}():\n    assert calc.add({}, 0) == 1\n"
JS_TEST = 'test("{}", () => expect(add(1, {})).toBe({}));\n'
RS_TEST = "#[test]\nfn {}() {{ assert_eq!(calc::add(1, {}), {}); }}\n"
GO_TEST = "func Test{}(t *testing.T) {{ if Add(1, {}) != {} {{ t.Fail() }} }}\n"


def javascript(head, source, counts):
    return (
        {
            "calc.js": f"{source} (a, b) => a - b;\n",
            "a.test.js": head + JS_TEST.format("old", 0, 1),
            "b.test.js": f'{head}test("n", async () => {counts}.appendFileSync("TALLY", "x"));',
        },
        {"a.test.js": JS_TEST.format("new", 1, 2)},
    )


VITEST = javascript(
    'import { test, expect } from "vitest";\nimport { add } from "./calc.js";\n',
    "export const add =",
    '(await import("node:fs"))',
)
# By command: the base's files, and what the change appends. One old test counts the whole runs.
PROJECTS = {
    PYTEST: (
        {
            "calc.py": BROKEN,
            "test_a.py": "import calc\n" + PY_TEST.format("old", 1),
            "test_b.py": "open('TALLY', 'a').write('x')\n\n\ndef test_counts():\n    pass\n",
        },
        {"test_a.py": "\n\ndef test_new():\n    assert calc.add(1, 1) == 2\n"},
    ),
    "jest": javascript('const { add } = require("./calc");\n', "exports.add =", 'require("fs")'),
    "vitest": VITEST,
    "go test ./... >$TMPDIR/out && ! grep cached $TMPDIR/out && rm $TMPDIR/out": (
        {
            "go.mod": "module m\ngo 1.21\n",
            "a/calc.go": "package a\nfunc Add(a, b int) int { return a - b }\n",
            "a/a_test.go": 'package a\nimport "testing"\n' + GO_TEST.format("Old", 0, 1),
            "c/c_test.go": 'package c\nimport "testing"\nfunc TestPure(t *testing.T) {}\n',
            "b/b_test.go": 'package b\nimport ("os"; "testing")\nfunc TestCounts(t *testing.T) {\n'
            'f, _ := os.OpenFile("TALLY", os.O_APPEND|os.O_WRONLY, 0); f.WriteString("x") }\n',
        },
        {"a/a_test.go": GO_TEST.format("New", 1, 2)},
    ),
    "cargo test": (
        {
            "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
            "src/lib.rs": "mod a;\npub fn add(a: i32, b: i32) -> i32 { a - b }\n",
            "src/a.rs": "// It only shares its name with a file of tests.\n",
            "tests/a.rs": RS_TEST.format("old", 0, 1),
            "tests/b.rs": "use std::io::Write;\n#[test]\nfn counts() {\n"
            'std::fs::File::options().append(true).open("TALLY").unwrap().write(b"x"); }\n',
        },
        {"tests/a.rs": RS_TEST.format("new", 1, 2)},
    ),
}


@pytest.fixture
def tally(tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/tally").touch()
    return tmp_path / "shared/tally"


def project_for(command, tally, packages="js-runners"):
    files = {name: text.replace("TALLY", str(tally)) for name, text in PROJECTS[command][0].items()}
    project = Project(tally.parent.parent, {".gitignore": "node_modules\ntarget\n", **files})
    if command in ("jest", "vitest"):
        project.commit({"package.json": "{}"})
        shutil.copytree(
            need_part(f"{packages}/node_modules"), project.path / "node_modules", symlinks=True
        )
    elif command.startswith("go"):
        put_on_path(project, need_part("go/env/bin"))
    elif command.startswith("cargo"):
        need_program("cargo")
    return project


@pytest.mark.parametrize(
    ("command", "packages"),
    [(each, "vitest/4" if each == "vitest" else "js-runners") for each in PROJECTS],
)
def test_a_test_added_to_an_old_file_costs_one_whole_run(command, packages, tally):
    project, (files, added) = project_for(command, tally, packages), PROJECTS[command]
    mended = {
        name: text.replace("a - b", "a + b") for name, text in files.items() if "a - b" in text
    }
    worker = writes(mended | {name: files[name] + text for name, text in added.items()})
    ran = project.run(
        worker, checks=[command], require=["fail_to_pass"], sandbox={"write": [str(tally.parent)]}
    )
    assert ran.code == 0, ran
    assert tally.read_text() == "xx"  # the base, and the change


# The whole run on the change waits for three partial runs, and each run is logged as it ends.
HOLD_THE_WHOLE_RUN = """
import trio, engine.checks.partial_ahead as ahead, engine.checks.runner as r
ahead._HEAD_START, run_open, partial = 0, r.CheckRunner._run_open, trio.Semaphore(0)
async def logged(self, request):
    with trio.move_on_after(30):
        for _ in range(0 if request.only or request.commit == self._base else 3):
            await partial.acquire()
    run = await run_open(self, request)
    with open(LOG, "a") as log:
        print(",".join(request.only) or "whole", file=log)
    if request.only:
        partial.release()
    return run
r.CheckRunner._run_open = logged
"""


def test_partial_runs_start_beside_the_whole_run_and_are_not_made_again(project):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it needs two cores")
    old, log = "import calc\n" + PY_TEST.format("old", 1), project.root / "log"
    project.commit({"test_a.py": old, "tests/test_calc.py": None})
    project.prelude = HOLD_THE_WHOLE_RUN.replace("LOG", repr(str(log)))
    change = {"calc.py": FIXED, "test_a.py": old + PROJECTS[PYTEST][1]["test_a.py"]}
    ran = project.run(writes(change), checks=[PYTEST], tests={"waivers": "approve"})
    assert (ran.code, ran.result["evidence"]) == (0, ["checked", "fail_to_pass"]), ran
    assert log.read_text().split() == ["whole", *["test_a.py"] * 3, "whole"]


def test_chained_tasks_cost_one_whole_run_each(tally):
    project = project_for(PYTEST, tally)
    tasks = [
        {"id": "mend", "prompt": "Mend it."},
        {"id": "extend", "prompt": "Add to a file.", "needs": "mend"},
        {"id": "create", "prompt": "Add a file.", "needs": "extend"},
    ]
    test = "def test_$ENGINE_TASK(): assert calc.add(1, 1) == 2"
    worker = f"""{MEND}; [ $ENGINE_TASK = create ] && file=test_c.py || file=test_a.py
        printf '%s\\n' "import calc" "{test}" >> $file"""
    ran = project.run(worker, tasks=tasks, checks=[PYTEST], sandbox={"write": [str(tally.parent)]})
    assert ran.code == 0, ran
    assert "fail_to_pass" in ran.result["evidence"]
    assert tally.read_text() == "x" * 4


def test_a_test_that_needs_another_file_is_no_evidence(project):
    first = "import calc\n\n\ndef test_first():\n    calc.READY = True\n"
    project.commit({"calc.py": FIXED, "tests/test_a.py": first})
    needs_it = writes(
        {"tests/test_z.py": "import calc\n\n\ndef test_z():\n    assert calc.READY\n"}
    )
    ran = project.run(needs_it, checks=[PYTEST])
    assert (ran.code, ran.result["evidence"]) == (0, ["checked"]), ran
