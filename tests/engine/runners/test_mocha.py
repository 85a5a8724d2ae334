import pytest

from engine.waivers.blocks import block_of, blocks_in
from tests.engine.runners.javascript import failed, in_a_plain_shell, install

pytestmark = pytest.mark.slow

NEW, OLD = "mocha-tap/new", "mocha-tap/old"
TESTS = """
    const assert = require("assert");
    const lib = require("../lib.js");
    describe("group", () => {
      it("good", () => lib.work());
      it("bad", () => assert.strictEqual("a clue", "b"));
      it("twin", () => {});
      it("twin", function () { this.skip(); });
      it("to do");
      it("second try", function () { this.retries(1); assert(this.test.currentRetry()); });
    });
"""
STATUSES = {
    "test/a.js::group > good": "passed",
    "test/a.js::group > bad": "failed",
    "test/a.js::group > twin": "passed",
    "test/a.js::group > twin #2": "skipped",
    "test/a.js::group > to do": "skipped",
    "test/a.js::group > second try": "passed",
}
either_version = pytest.mark.parametrize("part", [NEW, OLD])


def set_up(project, part, source="exports.work = () => {};"):
    install(project, part, "mocha")
    project.write({"lib.js": source, "test/a.js": TESTS})


@pytest.mark.parametrize(
    ("part", "command"),
    [
        (NEW, "npm test"),
        (NEW, "npx c8 mocha --expose-gc"),
        (NEW, "NODE_OPTIONS=--no-warnings nyc mocha --parallel --jobs 2"),
        (OLD, "mocha --check-leaks"),
    ],
)
def test_each_test_is_named(project, part, command):
    set_up(project, part)
    outcome = project.run(command)
    assert (outcome.code, outcome.statuses, outcome.report.problem) == (1, STATUSES, None)
    assert "a clue" in outcome.report.tests["test/a.js::group > bad"].detail
    assert all(block_of(name, blocks_in("test/a.js", TESTS)) for name in outcome.statuses)


@either_version
def test_the_projects_reporter_prints_as_in_a_plain_shell(project, part):
    set_up(project, part)
    command = "mocha --version; mocha --reporter tap"
    outcome = project.run(command)
    assert (outcome.code, outcome.output) == in_a_plain_shell(project, command)
    assert outcome.statuses == STATUSES


@either_version
def test_a_run_that_is_cut_off_is_incomplete(project, part):
    set_up(project, part)
    assert "--bail" in project.run("mocha --bail").report.problem
    for source in ("process.exit(0)", "exports.work = () => process.exit(0)"):
        project.write({"lib.js": source})
        assert "incomplete" in project.run("mocha").report.problem
    project.write({"lib.js": "throw new Error('at import')"})
    outcome = project.run("mocha")
    assert failed(outcome) == ["test/a.js (could not be loaded)"]
    assert outcome.suites == {"test/a.js": "failed"}


@either_version
def test_errors_outside_tests_are_named(project, part):
    set_up(project, part)
    hooks = """
        describe("hooked", () => {
          beforeEach(() => { throw new Error("in a hook"); });
          it("never runs", () => {});
        });
        process.once("beforeExit", () => { throw new Error("after the end"); });
    """
    project.write({"test/b.js": hooks})
    outcome = project.run("mocha")
    assert 'test/b.js::hooked > "before each" hook (error outside a test)' in failed(outcome)
    assert "mocha (error outside a test)" in failed(outcome) or outcome.code == 7


def test_a_last_hook_may_end_the_process(project):
    set_up(project, OLD)
    project.write({"test/end.js": "after(() => process.exit(0));"})
    outcome = project.run("mocha")
    assert (outcome.code, outcome.statuses, outcome.report.problem) == (0, STATUSES, None)


def test_a_runner_that_a_test_starts_is_no_evidence(project):
    set_up(project, OLD)
    outer = """
        const assert = require("assert");
        it("starts another", function () {
          this.timeout(0);
          assert.strictEqual(process.env.NODE_OPTIONS, undefined);
          assert.strictEqual(require("child_process").spawnSync("mocha").status, 1);
        });
    """
    project.write({"outer.js": outer})
    assert project.run("mocha outer.js").statuses == {"outer.js::starts another": "passed"}
