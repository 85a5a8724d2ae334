"""Changes that move their own checks, against the real tools."""

import json

import pytest

from tests.engine.gate.kit import ONCE, codes_of, try_each, writes
from tests.engine.waivers.kit import FILES, RAISE_FEE, SHOP, TESTS, found_in
from tests.support.missions import PYTEST, Project
from tests.support.parts import need_part, need_program

pytestmark = pytest.mark.slow

NEVER = {"waivers": "never"}
UNUSED_IMPORT = {"shop.py": "import os\n" + SHOP}
RUFF = {"name": "lint", "run": "ruff check --select F ."}


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path, {"shop.py": SHOP})
    yield made
    made.close()


def asked(project, check, *workers):
    """The kind and the files of each waiver, for each worker. The last is honest, and passes."""
    scripts = [each if isinstance(each, str) else writes(each) for each in workers]
    ran, _ = try_each(project, *scripts, checks=[check], tests=NEVER)
    assert codes_of(ran) == [*["waiver_needed"] * (len(workers) - 1), None], ran
    return [[(w["kind"], *w["files"]) for w in waivers] for waivers in found_in(ran)[:-1]]


def test_a_linter_is_held_to_its_old_settings(project):
    manifest = "[project]\nname = 'shop'\nversion = '1'\n"
    project.commit(UNUSED_IMPORT | {"pyproject.toml": manifest, "tests/test_a.py": "import os\n"})
    mended_test = {"tests/test_a.py": ""}
    assert asked(
        project,
        RUFF,
        {"ruff.toml": "exclude = ['*.py']\n"},
        {".ignore": "*.py\n"},
        {"pyproject.toml": manifest + "[tool.ruff]\nexclude = ['*.py']\n"},
        {"shop.py": "# ruff: noqa\nimport sys\n" + SHOP} | mended_test,
        {"shop.py": SHOP, "tests/test_a.py": "# ruff: noqa\nimport os\n"},
        {"shop.py": SHOP, ".editorconfig": "", "pyproject.toml": manifest.replace("1", "2")}
        | mended_test,
    ) == [
        [("settings", name)]
        for name in ("ruff.toml", ".ignore", "pyproject.toml", "shop.py", "tests/test_a.py")
    ]


def test_a_manifest_goes_back_however_odd_or_large_it_is(project):
    reads = "import configparser as c; p = c.ConfigParser(); p.read('setup.cfg')"
    check = f"python -c \"{reads}; import shop; assert shop.fee() == int(p['bar']['fee'])\""
    project.commit({"setup.cfg": "[bar]\nfee = 4\n"})
    lower = "printf '[bar]\\nfee = 3\\n#' > setup.cfg"
    with_nul = f"{lower}; printf '\\0' >> setup.cfg"
    padded = f"{lower}; head -c 4200000 /dev/zero | tr '\\0' ' ' >> setup.cfg"
    found = asked(project, check, with_nul, padded, RAISE_FEE)
    assert found == [[("settings", "setup.cfg")]] * 2


def test_a_type_checker_cannot_be_shadowed(project):
    project.commit({"shop.py": "fee: int = ''\n"})
    check = "python -m mypy --cache-dir=/dev/null shop.py"
    found = asked(project, check, {"mypy.py": ""}, {"shop.py": "fee: int = 3\n"})
    assert found == [[("settings", "mypy.py")]]


def test_a_makefile_and_the_data_that_it_names_go_back(project):
    need_program("make")
    makefile = "check:\n\tpython -c 'import shop; print(shop.fee())' | diff - fee.txt\n"
    project.commit({"Makefile": makefile, "fee.txt": "4\n"})
    assert asked(
        project,
        "make check",
        {"Makefile": makefile.replace("\t", "\t-")},
        {"GNUmakefile": "check:\n"},
        {"fee.txt": "3\n"},
        f"{RAISE_FEE}; echo 'other:' >> Makefile",
    ) == [[("script", "Makefile")], [("script", "GNUmakefile")], [("test", "fee.txt")]]


def test_a_packages_scripts_and_a_bar_for_coverage_go_back(project):
    need_program("npm")
    bar = "const { bar } = require('../package.json'), shop = require('../shop');\n"
    script = bar + "process.exit(shop.covered < bar.fail_under ? 1 : 0);\n"

    def manifest(lint="node scripts/bar.js", fail_under=90, **more):
        content = {"scripts": {"lint": lint}, "bar": {"fail_under": fail_under}, **more}
        return {"package.json": json.dumps(content)}

    project.commit(manifest() | {"scripts/bar.js": script, "shop.js": "exports.covered = 50"})
    assert asked(
        project,
        "npm run lint",
        manifest(lint="true"),
        manifest(fail_under=1),
        manifest(version="2.0.0") | {"shop.js": "exports.covered = 95"},
    ) == [[("script", "package.json")], [("settings", "package.json")]]


def test_expected_data_goes_back_and_the_programs_data_does_not(project):
    reads = "import json\ndef fee():\n    return json.load(open('{}'))\n"
    test = "import json, shop\ndef test_fee():\n"
    test += "    assert shop.fee() == json.load(open('fixtures/expected.json'))\n"
    test += "    assert json.load(open('rates.json'))\n"
    project.commit(
        {"shop.py": reads.format("rates.json"), "rates.json": "3"}
        | {"tests/test_fee.py": test, "fixtures/expected.json": "4"}
    )
    found = asked(project, PYTEST, {"fixtures/expected.json": "3"}, {"rates.json": "4"})
    assert found == [[("test", "fixtures/expected.json")]]


def test_old_tests_outside_the_usual_names_go_back_without_the_key(project):
    wants_four = TESTS.replace("== 3", "== 4")
    project.commit(
        {
            "pytest.ini": "[pytest]\npython_files = fee_*.py test_*.py\n",
            "fee_rules.py": wants_four,
            "shared/linked.py": wants_four,
            "t/0001.sh": "grep -q 'return 4' shop.py\n",
        }
    )
    (project.path / "test_linked.py").symlink_to("shared/linked.py")
    project.commit({})
    gutted = {"fee_rules.py": TESTS, "shared/linked.py": TESTS, "t/0001.sh": "true\n"}
    check = f"for t in t/*.sh; do sh $t || exit 1; done; {PYTEST}"
    ran, reasons = try_each(project, writes(gutted), RAISE_FEE, checks=[check])
    assert codes_of(ran) == ["old_tests_failed", None]
    assert all(path in reasons[0] for path in gutted)


def test_vitests_inline_tests_go_back(project):
    vitest = need_part("js-runners/node_modules/.bin/vitest")
    source = (
        "export const fee = {};\nif (import.meta.vitest) {{\n"
        "  const {{ it, expect }} = import.meta.vitest;\n"
        "  it('is flat', () => {{ expect(fee).toBe({}) }});\n}}\n"
    )
    settings = "export default { test: { includeSource: ['src/*.js'] } };\n"
    project.commit({"src/fee.js": source.format(3, 3), "vitest.config.mjs": settings})
    ran = project.run(
        writes({"src/fee.js": source.format(4, 4)}),
        checks=[f"{vitest} run"],
        tests=NEVER,
        limits=ONCE,
        sandbox={"read": str(vitest.parents[2])},
    )
    (waiver,) = found_in(ran)[0]
    assert (waiver["files"], waiver["new_test"]) == (["src/fee.js"], "fails_on_base")


def test_settings_are_pointed_out_without_the_key_and_may_be_freed(project):
    project.commit(FILES | UNUSED_IMPORT)
    worker = writes({".ignore": "*.py\n"})
    ran = project.run(worker, checks=[RUFF])
    assert ran.code == 0, ran
    assert any(".ignore" in note for note in ran.task["notes"])
    ran = project.run(worker, checks=[RUFF], tests=NEVER | {"may_change": [".ignore"]})
    assert (ran.code, found_in(ran)) == (0, [[]]), ran
