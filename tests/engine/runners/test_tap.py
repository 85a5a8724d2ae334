"""tape, AVA and bats."""

import textwrap

import pytest

from engine.waivers.blocks import block_of, blocks_in
from tests.engine.runners.javascript import failed, in_a_plain_shell, install
from tests.support.parts import need_part

pytestmark = pytest.mark.slow

NEW, OLD = "mocha-tap/new", "mocha-tap/old"
WORKS = "exports.work = () => {};"
TAPE = """
    const test = require("tape");
    const lib = require("../lib.js");
    test("good", (t) => {
      lib.work();
      t.equal(1, 1, `at ${new Date().getFullYear()}`);
      t.test("inner", (t) => { t.equal("a clue", "b"); t.end(); });
    });
    test("skipped", { skip: true }, (t) => t.end());
    test("skips itself", (t) => { t.skip("not today"); t.end(); });
    test("to do", { todo: true }, (t) => { t.fail("known"); t.end(); });
"""
TAPE_STATUSES = {
    "test/a.js::good": "passed",
    "test/a.js::good > inner": "failed",
    "test/a.js::skipped": "skipped",
    "test/a.js::skips itself": "skipped",
    "test/a.js::to do": "skipped",
}
AVA = """
    const test = require("ava");
    const lib = require("../lib.js");
    test("good", (t) => { lib.work(); t.pass(); });
    test("bad", (t) => t.is("a clue", "b"));
    test.skip("later", (t) => t.pass());
    test.failing("known", (t) => t.fail());
"""
BATS = """
    @test "good" {
      true
    }
    @test "bad # skip" {
      echo a clue; false
    }
    @test "later" {
      skip "not today"
    }
"""


def install_bats(project):
    project.env["PATH"] += f":{need_part(f'{NEW}/node_modules/bats/bin')}"


def has_text_of_each(outcome, path, source):
    blocks = blocks_in(path, textwrap.dedent(source))
    return all(block_of(name, blocks) for name in outcome.statuses if name.startswith(path))


@pytest.mark.parametrize(
    ("part", "command"),
    [(NEW, "tape 'test/*.js'"), (OLD, "node test/a.js"), (NEW, "nyc tape test/a.js | tap-spec")],
)
def test_tape(project, part, command):
    install(project, part)
    project.write({"lib.js": WORKS, "test/a.js": TAPE})
    outcome = project.run(command)
    assert (outcome.statuses, outcome.report.problem) == (TAPE_STATUSES, None)
    assert "a clue" in outcome.report.tests["test/a.js::good > inner"].detail
    assert has_text_of_each(outcome, "test/a.js", TAPE)
    if "|" not in command:
        assert (outcome.code, outcome.output) == in_a_plain_shell(project, command)


@pytest.mark.parametrize("part", [NEW, OLD])
def test_tape_that_is_cut_off(project, part):
    install(project, part)
    project.write({"test/a.js": TAPE})
    for source, first_failures in {
        "process.exit(0)": [],
        "throw new Error()": ["tape (could not be loaded)"],
        "exports.work = () => process.exit(0)": ["test/a.js::good"],
        "exports.work = () => { throw new Error(); }": ["test/a.js::good"],
    }.items():
        project.write({"lib.js": source})
        outcome = project.run("tape test/a.js")
        assert "incomplete" in outcome.report.problem
        assert failed(outcome)[:1] == first_failures


def test_where_failures_are_allowed_the_command_after_tape_runs(project):
    install(project, NEW)
    project.write({"lib.js": WORKS, "test/a.js": TAPE})
    project.env["ENGINE_ALLOW_FAILURES"] = "1"
    assert project.run("tape test/a.js && exit 42").code == 42
    project.write({"lib.js": "exports.work = () => process.exit(0);"})
    assert project.run("tape test/a.js && exit 42").code == 1


def test_tape_may_be_ended_by_its_last_test(project):
    install(project, NEW)
    project.write({"a.js": "require('tape')('last', (t) => { t.end(); process.exit(0); });"})
    outcome = project.run("node a.js")
    assert (outcome.statuses, outcome.report.problem) == ({"a.js::last": "passed"}, None)


def test_ava(project):
    install(project, NEW, "ava --timeout=2m")
    rejects = "require('ava')('rejects', (t) => { Promise.reject(new Error()); t.pass(); });"
    project.write({"lib.js": WORKS, "test/a.js": AVA, "test/b.js": rejects, "test/c.js": "a b"})
    project.write({"test/empty.js": "require('ava');"})
    outcome = project.run("npm test")
    assert outcome.report.problem is None
    assert outcome.statuses == {
        "test/a.js::good": "passed",
        "test/a.js::bad": "failed",
        "test/a.js::later": "skipped",
        "test/a.js::known": "skipped",
        "test/b.js::rejects": "passed",
        "test/b.js (error outside a test)": "failed",
        "test/c.js (could not be loaded)": "failed",
    }
    assert "a clue" in outcome.report.tests["test/a.js::bad"].detail
    assert has_text_of_each(outcome, "test/a.js", AVA)
    project.write({"lib.js": "exports.work = () => process.exit(0);"})
    assert project.run("ava --timeout=2m --tap test/a.js").report.problem


@pytest.mark.parametrize("command", ["bats test", "bats --timing -F junit test | cat"])
def test_bats(project, command):
    install_bats(project)
    project.write({"test/a.bats": BATS, "test/b.bats": '@test "good" { bats test/a.bats || :; }'})
    outcome = project.run(command)
    assert outcome.report.problem is None
    assert outcome.statuses == {
        "test/a.bats::good": "passed",
        "test/a.bats::bad # skip": "failed",
        "test/a.bats::later": "skipped",
        "test/b.bats::good": "passed",
    }
    assert "a clue" in outcome.report.tests["test/a.bats::bad # skip"].detail
    assert has_text_of_each(outcome, "test/a.bats", BATS)
    if "|" not in command:
        assert (outcome.code, outcome.output) == in_a_plain_shell(project, command)


def test_bats_that_falls_short_of_its_plan(project):
    install_bats(project)
    project.write({"a.bats": "setup_file() { false; }\n" + textwrap.dedent(BATS)})
    outcome = project.run("bats a.bats || true")
    assert failed(outcome) == ["a.bats::setup_file failed (error outside a test)"]
    assert "incomplete" in outcome.report.problem
