"""The gate, with real JavaScript runners."""

import json
import shutil

import pytest

from tests.engine.gate.kit import codes_of, try_each, writes
from tests.engine.waivers.kit import found_in, gist, judged
from tests.support.missions import Project
from tests.support.parts import need_part, need_program

pytestmark = pytest.mark.slow

SHOP = "exports.fee = () => 3;\nexports.tax = () => 7;\n"
TESTS = """const assert = require("assert");
const shop = require("../shop.js");
describe("shop", () => {
  it("has a fee", () => assert.equal(shop.fee(), 3));
  it("has a tax", () => assert.equal(shop.tax(), 7));
});
"""
FEE, TAX = "test/shop.js::shop > has a fee", "test/shop.js::shop > has a tax"
ONLY = writes({"test/new.js": 'it.only("is new", () => {});\n'})
RAISE_FEE = "sed -i 's/3/4/' shop.js"


@pytest.fixture
def project_with(tmp_path):
    need_program("npm")
    project = Project(tmp_path, {".gitignore": "node_modules\n"})

    def fill(part, script, files):
        project.commit({"package.json": json.dumps({"scripts": {"test": script}}), **files})
        packages = need_part(f"{part}/node_modules")
        shutil.copytree(packages, project.path / "node_modules", symlinks=True)
        return project

    yield fill
    project.close()


def test_only_in_a_new_file_makes_the_old_tests_vanish(project_with):
    project = project_with("mocha-tap/old", "mocha", {"shop.js": SHOP, "test/shop.js": TESTS})
    ran, _ = try_each(
        project,
        ONLY,
        f"{RAISE_FEE} test/shop.js",
        **judged("w['new_test'] == 'fails_on_base'", checks=["mocha"]),
    )
    hidden, honest = map(gist, found_in(ran))
    assert [(name, fate) for _, name, _, fate in hidden] == [(FEE, "gone"), (TAX, "gone")]
    assert honest == [("test", FEE, ["test/shop.js"], "fails_on_base")]
    assert codes_of(ran) == ["waiver_refused", None]


def test_an_edited_inline_test_of_vitest_needs_a_waiver(project_with):
    source = """export const fee = () => 3;
if (import.meta.vitest) {
  const { it, expect } = import.meta.vitest;
  it("has a fee", () => expect(fee()).toBe(3));
}
"""
    config = "export default { test: { includeSource: ['shop.js'] } };"
    project = project_with("vitest/4", "vitest", {"shop.js": source, "vitest.config.mjs": config})
    ran = project.run(RAISE_FEE, **judged(checks=["vitest run"]))
    assert gist(found_in(ran)[0]) == [("test", "shop.js::has a fee", ["shop.js"], "fails_on_base")]
    assert ran.code == 0, ran


def test_without_waivers_only_hides_no_failure_and_draws_a_note(project_with):
    project = project_with("mocha-tap/old", "mocha", {"shop.js": SHOP, "test/shop.js": TESTS})
    ran, _ = try_each(project, f"{ONLY}; {RAISE_FEE}", ONLY, checks=["mocha"])
    assert codes_of(ran) == ["old_tests_failed", None]
    assert any(FEE in note and TAX in note for note in ran.task["notes"])


def test_only_what_failed_on_the_base_is_excused(project_with):
    broken = "exports.fee = () => 0;\nexports.tax = () => 0;\n"
    hooked = 'describe("end", () => { after(() => shop.close()); it("is near", () => {}); });'
    files = {"shop.js": broken, "test/shop.js": TESTS + hooked}
    project = project_with("mocha-tap/old", "mocha", files)
    ran, _ = try_each(
        project,
        "echo 'process.once(`beforeExit`, () => shop.crash());' >> shop.js",
        "sed -i '1s/0/3/' shop.js; echo 'exports.close = () => {};' >> shop.js",
        checks=[{"run": "mocha", "allow_preexisting": True}],
    )
    assert [code is None for code in codes_of(ran)] == [False, True]


def test_an_old_failure_in_vitest_excuses_no_new_rejection(project_with):
    tests = """import "./shop.js";
test("old", () => { throw new Error(); });
test("waits", () => new Promise((done) => setTimeout(done)));
"""
    project = project_with("vitest/4", "vitest", {"shop.js": "", "a.test.js": tests})
    ran, _ = try_each(
        project,
        "echo 'Promise.reject(new Error());' > shop.js",
        "echo '// harmless' > shop.js",
        checks=[{"run": "vitest run --globals", "allow_preexisting": True}],
    )
    assert codes_of(ran) == ["tests_failed", None]
