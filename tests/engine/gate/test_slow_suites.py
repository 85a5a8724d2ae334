"""How often a check runs: `when: final`, the cache, a resume, and checks side by side."""

import os

import pytest

from tests.engine.gate.kit import put_on_path, writes
from tests.support.missions import CHECK, FIX, MEND, PASS, PYTEST, Project
from tests.support.model_server import Status
from tests.support.parts import need_program

pytestmark = pytest.mark.slow


class Tally:
    """A folder that checks share with the test."""

    def __init__(self, folder):
        folder.mkdir()
        self.file = folder / "runs"
        # Its path holds "pytest", with which a check would seem to run tests.
        env = {"TALLY": str(self.file), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        self.sandbox = {"write": [str(folder)], "env": env}

    def check(self, name, then="true", **settings):
        return {"name": name, "run": f"echo {name} >> $TALLY; {then}", **settings}

    def take(self):
        names = self.file.read_text().split() if self.file.exists() else []
        self.file.unlink(missing_ok=True)
        return names


@pytest.fixture
def tally(project):
    return Tally(project.root / "shared")


def test_a_final_check_runs_once_and_last_on_what_is_delivered(project, tally):
    tasks = [{"id": "a", "prompt": "A."}, {"id": "b", "prompt": "B.", "needs": "a"}]
    checks = [tally.check("slow", CHECK, when="final"), tally.check("quick")]
    keys = {"checks": checks, "sandbox": tally.sandbox}
    ran = project.run(f"{MEND}; touch $ENGINE_TASK", tasks=tasks, **keys)
    assert ran.code == 0, ran
    assert tally.take() == ["quick"] * 3 + ["slow"]

    ran = project.run("touch other", "--no-cache", limits={"attempts": 1}, **keys)
    assert (ran.code, ran.task["code"]) == (1, "check_failed"), ran
    assert tally.take() == ["quick", "quick", "slow"]


def test_a_final_check_meets_the_base_when_its_tests_may_have_gone(project):
    skips = writes({"calc.py": "import pytest\n\n\ndef add(a, b):\n    pytest.skip()\n"})
    ran = project.run(skips, checks=[{"run": PYTEST, "when": "final"}], limits={"attempts": 1})
    assert (ran.code, ran.task["code"]) == (1, "tests_vanished"), ran


def test_the_cache_has_only_passes_on_the_base_and_proves_no_commit(project, tally):
    keys = {"checks": [tally.check("green"), tally.check("red", CHECK)], "sandbox": tally.sandbox}
    on_the_change = ["green", "red"]
    assert project.run(MEND, **keys).code == 0
    assert tally.take() == ["green", "red", *on_the_change]
    assert project.run(MEND, **keys).code == 0
    assert tally.take() == ["red", *on_the_change]
    assert project.run(MEND, "--no-cache", **keys).code == 0
    assert tally.take() == ["green", "red", *on_the_change]

    # What would be delivered is the base's own tree.
    assert project.run("true", checks=keys["checks"][:1], sandbox=tally.sandbox).code == 0
    assert tally.take() == ["green"]

    (project.root / "tools").mkdir()
    put_on_path(project, project.root / "tools")
    assert project.run(MEND, **keys).code == 0
    assert tally.take() == ["green", "red", *on_the_change]


def test_a_resume_runs_no_check_that_had_ended(project, server, tally):
    server.queue("worker", FIX, "Done.")
    server.queue("validator", Status(500), PASS)
    roles = {
        "worker": {"model": "worker"},
        "validator": {"model": "validator"},
        "confirmer": "none",
    }
    checks = [tally.check("tests", PYTEST)]
    assert project.run(models=server, roles=roles, checks=checks, sandbox=tally.sandbox).code == 3
    assert tally.take() == ["tests", "tests"]
    resumed = project.resume()
    assert resumed.code == 0, resumed
    assert "fail_to_pass" in resumed.result["evidence"]
    assert tally.take() == []
    assert not (project.out / "checks").exists()


# The kernel's clock of its boot is the same in every sandbox.
TIMED = "cut -d' ' -f1 /proc/uptime; sleep 2; cut -d' ' -f1 /proc/uptime; echo {}; false"


@pytest.mark.parametrize(("sandbox", "overlap"), [({}, True), ({"ports": [54321]}, False)])
def test_checks_run_side_by_side_unless_they_share_something(project, sandbox, overlap):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it needs two cores")
    checks = [TIMED.format(name) for name in "ab"]
    ran = project.run("exit 1", checks=checks, sandbox=sandbox, limits={"attempts": 1})
    first, second = (event["output"].split() for event in ran.events("check.ended"))
    assert (float(second[0]) < float(first[1])) is overlap


def test_a_long_check_shows_how_far_it_is(project):
    project.prelude = "import engine.checks.execution as e; e._PROGRESS_EVERY = 0.2"
    worker = f"{MEND}; echo >> tests/test_calc.py"
    ran = project.run(worker, "--plain", checks=["printf 'half way\\nnot yet a li'; sleep 2"])
    first, *_, last = ran.events("check.progress")
    assert (last["line"], last["seconds_on_base"] >= 2) == ("half way", True)
    assert (first["compares"], last["compares"]) == (False, True)


CRATE = {
    ".gitignore": "target\nCargo.lock\n",
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
    "build.rs": 'fn main() { let out = std::env::var("OUT_DIR").unwrap();\n'
    'std::fs::write(out + "/five.rs", "5").unwrap(); }\n',
    "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a + b }\n",
    "tests/a.rs": "#[test]\nfn adds() { assert_eq!(calc::add(2, 3),\n"
    'include!(concat!(env!("OUT_DIR"), "/five.rs"))); }\n',
}


@pytest.mark.parametrize(
    "change",
    [
        {"src/lib.rs": CRATE["src/lib.rs"].replace("+", "-")},
        {"build.rs": "fn main() {}\n"},
    ],
    ids=["source", "generated"],
)
def test_the_bases_build_is_a_start_and_hides_no_fault(tmp_path, change):
    need_program("cargo")
    project = Project(tmp_path, CRATE)
    check = "test -d target/debug/incremental && s=1; cargo test --test a || exit 1$s"
    ran = project.run(writes(change), checks=[check], setup="true", limits={"attempts": 1})
    on_base, on_change = ran.events("check.ended")
    assert (on_base["status"], on_change["status"]) == ("passed", "failed"), ran
    assert on_change["exit_code"] == 11  # It found the build.


def test_a_review_builds_once_for_both_sides_and_still_finds_the_fault(tmp_path):
    need_program("cargo")
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it needs two cores")
    manifest = CRATE["Cargo.toml"] + "[dependencies]\n"
    # The change builds only where the base's build script has left its mark.
    laid = 'fn main() { assert!(std::path::Path::new("target/debug/deps/mark").exists()); }\n'
    marks = 'fn main() { std::fs::write("target/debug/deps/mark", "").unwrap(); }\n'
    adds = "#[test]\nfn adds() { assert_eq!(calc::add(2, 3), 5); }\n"
    project = Project(
        tmp_path, CRATE | {"Cargo.toml": manifest, "build.rs": marks, "tests/a.rs": adds}
    )
    project.git("switch", "-qc", "change")
    project.commit({"build.rs": laid, "src/lib.rs": CRATE["src/lib.rs"].replace("+", "-")})
    mission = project.mission(checks=["cargo test --test a"])
    ran = project.engine("review", mission, "--base", "main", "--out", project.new_out())
    on_base, on_change = ran.events("check.ended")
    assert (on_base["status"], on_base["tests"]) == ("passed", {"passed": 1}), ran
    assert (on_change["code"], on_change["tests"]) == ("tests_failed", {"failed": 1}), ran
