import json

import pytest

from tests.engine.runners.javascript import failed, install
from tests.sandbox.forms import write
from tests.support.parts import need_program

pytestmark = pytest.mark.slow

JEST = "js-runners"
OLD_FAILURE = 'test("old", () => { throw new Error("as ever"); });\n'
BY_PROJECT = 'test("t", () => { if (process.env.FAULTY === SIDE) throw new Error(); });'


def vitest_config(**settings):
    return {"vitest.config.mjs": f"export default {json.dumps({'test': settings})};"}


def test_a_jest_project_is_part_of_a_name(project):
    sides = [{"globals": {"SIDE": side}} for side in "abc"]
    sides[0]["displayName"] = "named"
    install(project, JEST, jest={"projects": sides})
    project.write({"a.test.js": BY_PROJECT})
    assert project.run("FAULTY=b jest -i").statuses == {
        "a.test.js::(named) > t": "passed",
        "a.test.js::(project 2) > t": "failed",
        "a.test.js::(project 3) > t": "passed",
    }


def test_jest_is_read_behind_a_version_managers_yarn(project):
    """That puts its own Node first on PATH."""
    install(project, JEST)
    yarn = project.root / "shims/yarn"
    write(yarn, f'#!/bin/sh\nPATH={need_program("node").parent}:$PATH exec "$@"', 0o755)
    project.env["PATH"] = f"{yarn.parent}:{project.env['PATH']}"
    project.write({"a.test.js": OLD_FAILURE})
    assert failed(project.run("yarn jest -i")) == ["a.test.js::old"]


def test_jest_keeps_its_reports_and_names_each_other_error(project):
    bar = {"global": {"functions": 100}}
    settings = {"reporters": ["./own.js"], "coverageThreshold": bar, "globalTeardown": "./end.js"}
    install(project, JEST, jest=settings)
    project.write(
        {
            "own.js": "module.exports = class { onRunComplete() { console.log('own'); } };",
            "lib.js": "exports.unused = () => {};",
            "end.js": "module.exports = () => { if (process.env.FAULTY) throw new Error(); };",
            "a.test.js": OLD_FAILURE + "require('./lib.js');",
        }
    )
    outcome = project.run("jest --json --outputFile=theirs.json")
    assert (failed(outcome), outcome.report.problem) == (["a.test.js::old"], None)
    assert "own" in outcome.output.splitlines()
    assert json.loads((project.folder / "theirs.json").read_text())["numFailedTests"] == 1

    project.write({"b.test.js": OLD_FAILURE + "afterAll(() => { throw new Error(); });"})
    assert failed(project.run("FAULTY=yes jest -i --coverage")) == [
        "a reporter (error outside a test)",
        "a.test.js::old",
        "b.test.js (error outside a test)",
        "b.test.js::old",
        "jest (error outside a test)",
    ]
    assert "--bail" in project.run("jest -i --bail").report.problem


@pytest.mark.parametrize("part", ["vitest/2", "js-runners", "vitest/4"])
def test_vitest_keeps_its_reporters_and_names_each_other_error(project, part):
    install(project, part, "vitest run")
    project.write(vitest_config(globals=True, reporters=["junit"], outputFile="junit.xml"))
    others = """
        test("leaks", async () => {
          Promise.reject(new Error("a clue"));
          await new Promise((done) => setTimeout(done));
        });
        describe("hooked", () => {
          afterAll(() => { throw new Error(); });
          test("fine", () => {});
        });
    """
    project.write({"a.test.js": OLD_FAILURE + others})
    outcome = project.run("npm test")
    assert outcome.report.problem is None
    assert failed(outcome) == [
        "a.test.js (error outside a test)",
        "a.test.js::hooked (error outside a test)",
        "a.test.js::old",
    ]
    assert "a clue" in outcome.report.tests["a.test.js (error outside a test)"].detail
    assert (project.folder / "junit.xml").read_text().startswith("<?xml")


def test_a_vitest_project_is_part_of_a_name(project):
    install(project, "vitest/4")
    sides = [{"test": {"name": side, "globals": True, "env": {"SIDE": side}}} for side in "ab"]
    project.write(vitest_config(projects=sides))
    project.write({"a.test.js": "const { SIDE } = process.env;" + BY_PROJECT})
    assert project.run("FAULTY=b vitest run").statuses == {
        "a.test.js::(a) > t": "passed",
        "a.test.js::(b) > t": "failed",
    }
