import os
from pathlib import Path

import pytest

from tests.support.parts import need_part, need_program

pytestmark = pytest.mark.slow

LIB = """
    /// ```
    /// assert_eq!(one::work(), 1);
    /// ```
    /// ```ignore
    /// ```
    pub fn work() -> i32 { 1 }

    #[cfg(test)]
    mod tests {
        #[test] fn good() { print!("test "); super::work(); }
        #[test] fn bad() { assert_eq!(1, 2, "a clue"); }
        #[test] #[ignore = "why"] fn later() {}
        #[test] #[should_panic] fn panics() { panic!() }
    }
"""
STATUSES = {
    "one/src/lib.rs::tests::good": "passed",
    "one/src/lib.rs::tests::bad": "failed",
    "one/src/lib.rs::tests::later": "skipped",
    "one/src/lib.rs::tests::panics": "passed",
    "it/tests/it.rs::outer": "passed",
    "it/tests/it.rs::outer #2": "passed",
    "one/doc::one/src/lib.rs - work": "passed",
    "one/doc::one/src/lib.rs - work #2": "skipped",
}


@pytest.fixture(autouse=True)
def workspace(project):
    need_program("cargo")
    project.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    project.write({"Cargo.toml": '[workspace]\nmembers = ["one", "two"]\nresolver = "2"'})
    for name in ("one", "two"):
        manifest = f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2024"'
        project.write({f"{name}/Cargo.toml": manifest, f"{name}/src/lib.rs": ""})
        project.write({f"{name}/tests/it.rs": "#[test] fn outer() {}"})
    project.write({"one/src/lib.rs": LIB})


def test_however_it_is_started(project):
    project.write({"Makefile": "test:\n\tcargo --offline t --workspace -- -q >/dev/null\n"})
    for command, expected in [
        ("cargo test -q", True),
        ("make test", False),
        ("cargo test --color always -- --nocapture --test-threads 1", True),
        ("cargo test -- --show-output", True),
    ]:
        outcome = project.run(command)
        assert (outcome.statuses, outcome.report.problem) == (STATUSES, None)
        assert (outcome.code != 0, outcome.expected) == (True, expected)
    assert "a clue" in outcome.report.tests["one/src/lib.rs::tests::bad"].detail
    assert project.run("cargo build && cargo test --no-run").report is None


ALIASES = """
    [alias]
    quick = "test -q --lib"
    again = "quick -p one"
    spaced = ["test", "-p", "two", "--features", "a b"]
    compile = "build -q"
"""


def test_quiet_forms_and_aliases_name_each_test(project):
    project.write({".cargo/config.toml": ALIASES})
    project.env["CARGO_ALIAS_FROM_ENV"] = "t --lib -- --format=terse"
    expected = {name: status for name, status in STATUSES.items() if "::tests::" in name}
    for command in [
        "cargo test --lib -- --format terse",
        "cargo test --lib -rq",
        "cargo test --lib -qp one --message-format short",
        "cargo --offline again",
        "cargo from-env",
    ]:
        outcome = project.run(command)
        assert (outcome.statuses, outcome.report.problem) == (expected, None), command
    outcome = project.run("cargo compile")
    assert (outcome.code, outcome.report, outcome.unread) == (0, None, ())


def test_a_run_that_cannot_be_read_is_noted_and_left_as_it_is(project):
    manifest = (project.folder / "two/Cargo.toml").read_text() + "\n[features]\na = []\nb = []"
    project.write({".cargo/config.toml": ALIASES, "two/Cargo.toml": manifest})
    outcome = project.run("cargo spaced && cargo test -p two --message-format=json")
    assert (outcome.code, len(outcome.unread)) == (0, 2)
    assert outcome.output.count("test outer ... ok") == 2


def test_nextest_is_noted_beside_a_run_that_is_read(project):
    project.env["PATH"] += f":{need_part('nextest/env/bin')}"
    outcome = project.run("cargo nextest run good && cargo test --doc")
    assert (outcome.code, outcome.unread) == (0, ("cargo nextest",))
    assert list(outcome.statuses) == [name for name in STATUSES if "/doc::" in name]


def test_where_failures_are_allowed_the_next_command_runs_unless_the_build_failed(project):
    project.env["ENGINE_ALLOW_FAILURES"] = "1"
    assert project.run("cargo test --lib && exit 7").code == 7
    project.write({"one/src/lib.rs": "not rust"})
    assert project.run("cargo test --lib && exit 7").code == 101


def test_by_its_full_path(project):
    outcome = project.run(f"{need_program('cargo')} test -p two")
    assert (outcome.statuses, outcome.report.problem) == ({"it/tests/it.rs::outer": "passed"}, None)


def test_runs_that_end_early(project):
    project.write({"one/src/lib.rs": LIB.replace("{ 1 }", "{ std::process::exit(0) }")})
    outcome = project.run("cargo test --lib good -- --format terse")
    assert outcome.code == 0
    assert "ended before" in outcome.report.problem
    project.write({"one/src/lib.rs": "not rust"})
    assert "failed before" in project.run("cargo test | cat").report.problem


def test_a_test_program_that_a_test_starts_is_no_evidence(project):
    nested = """
        #[test] #[ignore] fn inner() { panic!() }
        #[test] fn outer() {
            let mut me = std::process::Command::new(std::env::current_exe().unwrap());
            assert!(!me.arg("--ignored").status().unwrap().success());
        }
    """
    project.write({"two/tests/it.rs": nested})
    outcome = project.run("cargo test -p two --test it -- --test-threads 1")
    assert outcome.statuses == {
        "it/tests/it.rs::inner": "skipped",
        "it/tests/it.rs::outer": "passed",
    }
    assert outcome.report.problem is None
