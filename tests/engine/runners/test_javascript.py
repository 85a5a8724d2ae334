import json

import pytest

from engine.runners import is_load_error, is_stray_error
from tests.support.parts import need_part, need_program

pytestmark = pytest.mark.slow

TESTS = """
    const assert = require("node:assert");
    const lib = require("./lib.js");
    describe("group", () => {
      it("good", () => lib.work());
      it("bad", () => assert.fail("a clue"));
      it.skip("later", () => {});
    });
"""
STATUSES = {
    "a.test.js::group > good": "passed",
    "a.test.js::group > bad": "failed",
    "a.test.js::group > later": "skipped",
}
RUNNERS = ["node --test", "jest", "vitest run --globals"]


def set_up(project, runner, source="exports.work = () => {};"):
    need_program("npm")
    imports = ""
    if runner.startswith("node"):
        imports = 'const { describe, it } = require("node:test");'
    elif not (project.folder / "node_modules").exists():
        (project.folder / "node_modules").mkdir()
        for name in (".bin", "jest", "vitest"):
            target = need_part(f"js-runners/node_modules/{name}")
            (project.folder / "node_modules" / name).symlink_to(target)
    project.env |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    project.write({"package.json": json.dumps({"scripts": {"test": runner}}), "lib.js": source})
    project.write({"a.test.js": imports + TESTS})


@pytest.mark.parametrize("runner", [*RUNNERS, "node --test --test-reporter=dot"])
def test_behind_npm(project, runner):
    set_up(project, runner)
    outcome = project.run("npm test")
    assert (outcome.code, outcome.statuses, outcome.report.problem) == (1, STATUSES, None)
    assert "a clue" in outcome.report.tests["a.test.js::group > bad"].detail
    assert "a clue" in outcome.output or "dot" in runner
    assert outcome.suites["a.test.js"] == "passed"


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_file_that_does_not_load(project, runner):
    set_up(project, runner, "throw new Error('a clue')")
    outcome = project.run("npm test")
    [name] = outcome.statuses
    assert is_load_error(name)
    assert "a clue" in outcome.report.tests[name].detail
    assert outcome.suites == {"a.test.js": "failed"}


def test_an_exit_at_import(project):
    set_up(project, "node --test", "process.exit(0)")
    outcome = project.run("node --test")
    assert (outcome.code, outcome.statuses, outcome.suites) == (0, {}, {"a.test.js": "skipped"})
    set_up(project, "jest", "process.exit(0)")
    outcome = project.run("node_modules/.bin/jest")
    assert (outcome.code, outcome.expected) == (0, True)
    assert "incomplete" in outcome.report.problem


def test_an_exit_in_the_middle_of_a_file(project):
    set_up(project, "node --test", "exports.work = () => process.exit(0);")
    outcome = project.run("node --test")
    assert outcome.code == 0
    assert "a.test.js::group > bad" not in outcome.statuses


def test_errors_outside_the_tests_of_node(project):
    set_up(project, "node --test", "exports.work = () => { setTimeout(() => Promise.reject(1)); };")
    hooked = 'describe("hooked", () => { after(() => a.b); it("bad", () => a.b); });'
    project.write({"b.test.js": 'const { after, describe, it } = require("node:test");' + hooked})
    tests = project.run("node --test").report.tests
    details = {name: tests[name].detail for name in tests if is_stray_error(name)}
    assert details.pop("b.test.js::hooked (error outside a test)")
    [rejection] = details.values()
    assert "unhandledRejection" in rejection


@pytest.mark.parametrize("runner", RUNNERS)
def test_where_failures_are_allowed_the_next_command_runs(project, runner):
    set_up(project, runner)
    project.env["ENGINE_ALLOW_FAILURES"] = "1"
    outcome = project.run(f"PATH=$PATH:node_modules/.bin; {runner} && exit 42")
    assert (outcome.code, outcome.statuses) == (42, STATUSES)


def test_nodes_own_coverage_does_not_count_the_probes(project):
    project.env["PATH"] = f"{need_part('node/env/bin')}:{project.env['PATH']}"
    project.write({"a.test.js": 'require("node:test")("adds", () => {});'})
    coverage = "--experimental-test-coverage --test-coverage-exclude=none --test-coverage-lines=100"
    project.write({"package.json": f'{{"scripts": {{"test": "node --test {coverage}"}}}}'})
    ran = project.run("npm test")
    assert (ran.code, "a.test.js" in ran.output) == (0, True), ran.output


def test_other_uses_of_node_are_left_alone(project):
    need_program("node")
    project.write({"args.js": "console.log(process.argv.slice(2).join('|')); process.exit(3)"})
    outcome = project.run("node args.js --test 'a b' ''")
    assert (outcome.code, outcome.output, outcome.report) == (3, "--test|a b|\n", None)
    outcome = project.run("node --no-warnings args.js --test")
    assert (outcome.code, outcome.output, outcome.report) == (3, "--test\n", None)


def test_node_that_may_read_no_files_still_starts(project):
    need_program("node")
    flags = project.run("node --help").output
    flag = "--permission" if " --permission" in flags else "--experimental-permission"
    project.write({"outer.js": f"require('child_process').execSync('node {flag} -e 1');"})
    assert project.run("node outer.js").code == 0
