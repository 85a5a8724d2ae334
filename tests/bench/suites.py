"""Generated projects for four test runners, whose tests wait, compute or count themselves.

A project has numbered parts. Each has a function `scale`, and a file of tests that call it. Every
call goes through `work`, which is where a test's time goes. A test that computes does so until it
has used its share of CPU, so a suite is as long on any machine, and longer on a busy one.
"""

import os
import shutil
from collections.abc import Callable

import attrs

from tests.engine.gate.kit import put_on_path
from tests.support.parts import need_part, need_program

TESTS_A_FILE = 10
CORES = len(os.sched_getaffinity(0))
# `scale` doubles its argument, but wrongly gives 0 for one past this. No old test shows that.
_LIMIT, _MENDED_LIMIT = 1000, 9000


@attrs.frozen(kw_only=True)
class Suite:
    """In its texts, $P is a part's number, $N a test's, $MS a test's time and $TALLY a file."""

    command: str
    parts: int
    at_once: int  # how many tests the runner runs side by side, by default
    is_compiled: bool = False
    files: dict[str, str]  # with $WORK for one of `work`
    work: dict[str, str]
    source: tuple[str, str]  # a path and its text
    tests: tuple[str, str]  # a path, and the text before the first test
    test: str
    index: tuple[str, str] | None = None  # a file that needs a line for each part
    equip: Callable = lambda project: None

    def project(self, bench, kind, *, seconds=0, tally=""):
        """A repository whose tests take that long in all."""
        each = 1000 * seconds * self.at_once / (self.parts * TESTS_A_FILE)
        work = _fill(self.work[kind], MS=round(each), TALLY=tally)
        files = {path: _fill(text, WORK=work) for path, text in self.files.items()}
        for part in range(self.parts):
            files |= self._source(part, _LIMIT) | self._tests(part, range(TESTS_A_FILE))
            if self.index:
                files[self.index[0]] += _fill(self.index[1], P=part)
        project = bench.project(files)
        self.equip(project)
        return project

    def fix(self, part):
        return self._source(part, _MENDED_LIMIT)

    def fix_with_a_test(self, part):
        return self.fix(part) | self._tests(part, [*range(TESTS_A_FILE), _LIMIT + 1])

    def _source(self, part, limit):
        path, text = (_fill(each, P=part, LIMIT=limit) for each in self.source)
        return {path: text}

    def _tests(self, part, numbers):
        path, head = (_fill(each, P=part) for each in self.tests)
        return {path: head + "".join(_fill(self.test, P=part, N=number) for number in numbers)}


def _fill(text, **values):
    for name, value in values.items():
        text = text.replace(f"${name}", str(value))
    return text


def _without_this_suites_plugins(project):
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"


def _with_vitest(project):
    packages = need_part("vitest/4/node_modules")
    shutil.copytree(packages, project.path / "node_modules", symlinks=True)


PYTEST = Suite(
    command="python -m pytest -q",
    parts=40,
    at_once=1,
    files={
        ".gitignore": "__pycache__\n",
        "shop/__init__.py": "",
        "shop/work.py": "import time\n\n\ndef work(part):\n    $WORK\n",
    },
    work={
        "waiting": "time.sleep($MS / 1000)",
        "computing": "end = time.process_time() + $MS / 1000\n"
        "    while time.process_time() < end:\n        sum(range(1000))",
        "counting": "with open('$TALLY', 'a') as tally:\n        print(part, file=tally)",
    },
    source=(
        "shop/part$P.py",
        "from shop.work import work\n\n\n"
        "def scale(n):\n    work($P)\n    return 0 if n > $LIMIT else n * 2\n",
    ),
    tests=("tests/test_part$P.py", "from shop.part$P import scale\n"),
    test="\n\ndef test_scale_$N():\n    assert scale($N) == $N * 2\n",
    equip=_without_this_suites_plugins,
)

VITEST = Suite(
    command="npm test",
    parts=40,
    at_once=max(1, CORES - 1),
    files={
        ".gitignore": "node_modules\n",
        "package.json": '{"type": "module", "scripts": {"test": "vitest run"}}\n',
        "src/work.js": 'import fs from "node:fs";\n'
        "const used = () => (process.cpuUsage().user + process.cpuUsage().system) / 1000;\n"
        "export async function work(part) {\n  $WORK\n}\n",
    },
    work={
        "waiting": "await new Promise((resolve) => setTimeout(resolve, $MS));",
        "computing": "for (const end = used() + $MS; used() < end; );",
        "counting": 'fs.appendFileSync("$TALLY", part + "\\n");',
    },
    source=(
        "src/part$P.js",
        'import { work } from "./work.js";\n'
        "export async function scale(n) {\n  await work($P);\n"
        "  return n > $LIMIT ? 0 : n * 2;\n}\n",
    ),
    tests=(
        "test/part$P.test.js",
        'import { expect, test } from "vitest";\nimport { scale } from "../src/part$P.js";\n',
    ),
    test='test("scale $N", async () => expect(await scale($N)).toBe($N * 2));\n',
    equip=_with_vitest,
)

GO = Suite(
    command="go test -count=1 ./...",
    parts=20,
    at_once=CORES,
    is_compiled=True,
    files={"go.mod": "module shop\n\ngo 1.21\n", "work/work.go": "package work\n\n$WORK\n"},
    work={
        "waiting": 'import "time"\n\nfunc Work(part int) { time.Sleep($MS * time.Millisecond) }',
        "computing": 'import "syscall"\n\n'
        "func used() int64 {\n\tvar u syscall.Rusage\n\tsyscall.Getrusage(0, &u)\n"
        "\treturn u.Utime.Nano() + u.Stime.Nano()\n}\n\n"
        "func Work(part int) {\n\tfor end := used() + $MS*1e6; used() < end; {\n\t}\n}",
        "counting": 'import "fmt"\nimport "os"\n\nfunc Work(part int) {\n'
        '\ttally, _ := os.OpenFile("$TALLY", os.O_APPEND|os.O_WRONLY, 0)\n'
        "\tfmt.Fprintln(tally, part)\n}",
    },
    source=(
        "part$P/scale.go",
        'package part$P\n\nimport "shop/work"\n\nfunc Scale(n int) int {\n\twork.Work($P)\n'
        "\tif n > $LIMIT {\n\t\treturn 0\n\t}\n\treturn n * 2\n}\n",
    ),
    tests=("part$P/scale_test.go", 'package part$P\n\nimport "testing"\n'),
    test="\nfunc TestScale$N(t *testing.T) {\n\tif Scale($N) != $N*2 {\n\t\tt.Fail()\n\t}\n}\n",
    equip=lambda project: put_on_path(project, need_part("go/env/bin")),
)

CARGO = Suite(
    command="cargo test",
    parts=20,
    at_once=min(CORES, TESTS_A_FILE),
    is_compiled=True,
    files={
        ".gitignore": "target\nCargo.lock\n",
        "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": "mod work;\n",
        "src/work.rs": "pub fn work(_part: i32) {\n    $WORK\n}\n",
    },
    work={
        "waiting": "std::thread::sleep(std::time::Duration::from_millis($MS));",
        "computing": 'extern "C" { fn clock_gettime(clock: i32, time: *mut [i64; 2]) -> i32; }\n'
        "    const CPU_OF_THE_THREAD: i32 = 3;\n"
        "    let used = || {\n        let mut time = [0; 2];\n"
        "        unsafe { clock_gettime(CPU_OF_THE_THREAD, &mut time) };\n"
        "        time[0] * 1_000_000_000 + time[1]\n    };\n"
        "    let end = used() + $MS * 1_000_000;\n    while used() < end {}",
        "counting": "let mut tally = std::fs::File::options().append(true)"
        '.open("$TALLY").unwrap();\n'
        '    std::io::Write::write_all(&mut tally, format!("{_part}\\n").as_bytes()).unwrap();',
    },
    source=(
        "src/part$P.rs",
        "pub fn scale(n: i32) -> i32 {\n    crate::work::work($P);\n"
        "    if n > $LIMIT { 0 } else { n * 2 }\n}\n",
    ),
    tests=("tests/part$P.rs", "use shop::part$P::scale;\n"),
    test="\n#[test]\nfn scale_$N() {\n    assert_eq!(scale($N), $N * 2);\n}\n",
    index=("src/lib.rs", "pub mod part$P;\n"),
    equip=lambda project: need_program("cargo"),
)

SUITES = {"pytest": PYTEST, "vitest": VITEST, "go": GO, "cargo": CARGO}
