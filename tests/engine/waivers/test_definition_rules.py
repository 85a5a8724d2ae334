"""The rules for a check's definition, on files that are only texts."""

import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine import runners
from engine.waivers.definition.sorting import OnBase, Sorter
from engine.waivers.definition.suppressions import restore_suppressions
from engine.waivers.definition.tree import Tree
from missions import Command, Tests

APP = {"app.py": "def fee():\n    return 3\n"}
A_TEST = "from app import fee\n\ndef test_fee():\n    assert fee() == 3\n"


def sorter(command, files, *, ids=(), workdir=".", output="", **tests):
    """A text of None is a file that the change adds, and one that begins `-> ` is a link."""
    old = {path: text for path, text in files.items() if text is not None}
    tree = Tree(
        files=old,
        added=files.keys() - old.keys(),
        links={path for path, text in old.items() if text.startswith("-> ")},
        read=lambda paths: [old[path].removeprefix("-> ") for path in paths],
    )
    return Sorter(
        tree, Command(command), workdir, Tests(**tests), OnBase(test_ids=ids, output=output)
    )


def case(command, *, program=None, given=None, **by_role):
    """`given` has the sorter's settings. `program` has the files that are no definition."""
    by_role[None] = program or {}
    files = {path: text for group in by_role.values() for path, text in group.items()}
    roles = {path: role for role, group in by_role.items() for path in group}
    return pytest.param(command, files, given or {}, roles, id=command)


def empty(*paths):
    return dict.fromkeys(paths, "")


def added(*paths):
    return dict.fromkeys(paths)


def package(**scripts):
    return json.dumps({"scripts": scripts})


SCRIPTS = [
    case(
        "python a.py | grep OK && python b.py app && python app.py | sed -f n.sed | diff - x",
        script={
            "a.py": "import app\nprint('OK' if app.fee() else 'FAILED')",
            "b.py": "m = import_module(argv[1])\nexit(0 if m.fee() else 1)",
            "n.sed": "",
        },
        program=APP,
    ),
    case(
        "python app.py | python normalize.py | diff - x; python app.py | python validate.py",
        script=empty("normalize.py", "validate.py"),
        program=APP,
    ),
    case(
        "python reference/a.py > a; python app.py > b; diff a b; mypy .; pytest",
        script=empty("reference/a.py"),
        settings=empty("lib/py.typed", "site/settings/ci.py") | added("out/a.tsbuildinfo"),
        program=APP | empty("site/settings/prod.py"),
    ),
    case("python reference.py | diff - x", program=empty("reference.py")),
    case(
        "(cd web && npm run lint) && (cd api && make) && sh check.sh",
        script=empty("api/Makefile", "check.sh"),
        program=empty("web/Makefile", "web/check.sh", "Makefile"),
    ),
    case(
        "pushd a; make; popd; sh lint.sh; cd a; cd -; sh check.sh",
        script=empty("a/Makefile", "lint.sh", "check.sh"),
        program=empty("a/lint.sh", "a/check.sh"),
    ),
    case(
        '(cd a; test -z "$(sh check.sh)"); x=$(cd b; pwd); test -z "$(sh lint.sh)"',
        script=empty("a/check.sh", "lint.sh"),
        program=empty("check.sh", "a/lint.sh", "b/lint.sh"),
    ),
    case('f() { test -z "$(sh $S)"; }; S=check.sh; f', script=empty("check.sh")),
    case("echo $'it\\'s'; said=$(sh check.sh)", script=empty("check.sh")),
    case("python integration/sync.py a | grep -q 4", program=empty("integration/sync.py")),
    case(
        "pytest -q",
        program={"health_check.py": "def test_connection(db):\n    assert db.ping()\n"}
        | {"tests/test_a.py": "import health_check\ndef test_a(): ...\n"},
    ),
    case("cat in | python normalize.py | diff - x", program=empty("normalize.py")),
    case(
        "make lint",
        script={"Makefile": "lint: $(OK)\n\tmypy *\nout/%.ok:\n\tx\n%.c: %.y\n\tx\n"}
        | added("out/a.ok", "lint/README.md"),
        settings=added("--exit-zero", "app/__init__.pyi", "mccabe.py"),
        program=APP | added("new.c"),
    ),
    case("cat in | awk -f sum.awk | diff - x", program=empty("sum.awk")),
    case(
        "make check",
        script={"Makefile": "check: out/a new.c\n\tdiff a b; tsc\nout/%:\n\tcalc > $@\n"}
        | added("check", "out/a"),
        settings=added("bin/diff", "globals.d.ts"),
        program=added("new.c", "bin/calc"),
    ),
    case(
        "sh a.sh && sh b.sh && sh c.sh app.py && python d.py",
        script={
            "a.sh": "test $(wc -l < app.py) -le 6",
            "b.sh": "[ $(cat ap?.py | wc -l) -le 6 ]",
            "c.sh": '! grep -q TODO "$1"',
            "d.py": "import sys\nsys.exit(len(open('app.py').read()) > 99)",
        },
        program=APP,
    ),
    case(
        "make -j4 all",
        script={
            "Makefile": "ALL := $(wildcard t/*.sh)\ndefine run\n\t@sh ci/$(1).sh\nendef\n"
            "all:\n\t$(foreach t,$(ALL),sh $(t) &&) true\n\t$(call run,a)\n",
            "ci/a.sh": ". ./limits.env; go run ./tools/size",
        }
        | empty("limits.env", "tools/size/main.go"),
        test=empty("t/1.sh"),
    ),
    case("uv run --with x check.py", script=empty("check.py")),
    case('"$PYTHON" check.py && sh checks/run.sh', script=empty("check.py", "checks/run.sh")),
    case(
        "make test",
        script={
            "Makefile": "include mk/*.mk\nPY ?= python\ntest: lint\n\t@$(PY) ci/run.py\n"
            "other:\n\tsh scripts/other.sh\n",
            "mk/lint.mk": "lint:\n\t$(MAKE) -C sub\n",
            "sub/Makefile": "all:\n\tfor s in ../hack/*.sh; do sh $$s; done\n",
            "hack/a.sh": "",
            "ci/run.py": "import helper\nopen('limits.json')",
            "ci/helper.py": "",
        }
        | added("GNUmakefile", "mk/new.mk"),
        data=empty("limits.json"),
        program=APP | empty("scripts/other.sh", "docs/Makefile"),
    ),
    case(
        "npm run lint",
        script=empty("scripts/before.js", "scripts/a.sh"),
        settings=empty("conf/rules.json"),
        program=empty("src/a.js", "scripts/release.js")
        | {
            "package.json": package(
                prelint="node scripts/before.js",
                lint="run-s lint:*",
                release="node scripts/release.js",
                **{"lint:a": "bash scripts/a.sh", "lint:b": "eslint -c conf/rules.json src/a.js"},
            )
        },
    ),
    case(
        "./go.sh 2>&1 | tee log",
        script={
            "go.sh": '#!/bin/sh\n# It\'s a check\nhere=$(dirname "$0")\n. "$here/scripts/lib.sh"\n'
            'cat <<END\ndon\'t\nEND\npytest --cov-fail-under="$(cat bar.txt)"\n'
            'grep -q fee README.md app.py\nsh -c "$(sed -n 3p .github/ci.yml)"\n',
            "scripts/lib.sh": "",
        },
        data=empty("bar.txt"),
        settings=empty(".github/ci.yml"),
        program=APP | empty("README.md", ".github/release.yml"),
    ),
    case("just ok", script={"justfile": "ok: a\na:\n  sh scripts/a.sh\n", "scripts/a.sh": ""}),
    case(
        "python -m tox -e style",
        script=empty("scripts/a.py"),
        program=empty("scripts/b.py")
        | {
            "tox.ini": "[testenv]\ncommands = python scripts/b.py\n"
            "[testenv:style]\ncommands = python {toxinidir}/scripts/a.py {posargs}\n"
        },
    ),
    case("nox", script={"noxfile.py": "session.run('python', 'check_api.py')", "check_api.py": ""}),
    case(
        "poetry run poe all",
        script=empty("verify.sh"),
        program={"pyproject.toml": "[tool.poe.tasks]\nall = ['one']\none = 'sh verify.sh'\n"},
    ),
    case("python judge.py", script={"judge.py": "import app\nassert app.fee()"}, program=APP),
    case("coverage run check.py", script=empty("check.py")),
    case(
        "sh check.sh",
        script={"pkg/check.sh": ""},
        program=empty("check.sh"),
        given={"workdir": "pkg"},
    ),
    case("cd pkg && sh check.sh", script={"pkg/check.sh": "-> ../real.sh", "real.sh": ""}),
]

PROGRAMS = [
    case(
        "python check.py",
        script=empty("check.py"),
        program=APP | {"rates.json": "{}", "tax.js": "exports.tax = 7", "hi.sh": "echo hi"},
        given={"ids": ["app::fee", "rates.json::valid", "tax.js is 7", "hi.sh::greets"]},
    ),
    case('test "$(cat limit.txt)" = 5', program=empty("limit.txt")),
    case(
        "pytest shop && go test ./check",
        program=empty("shop/testing/client.py", "shop/spec/a.py", "shop/spec/test_a.py")
        | empty("check/a.go", "check/a_test.go"),
        given={"ids": ["shop/spec/test_a.py::test_one"]},
    ),
    case("pytest -s", program={"fee.sh": 'test "$1" = a || exit 1\n'}),
    case(
        "cc -c fee.c && ruff check --exclude old.py && prettier -c a.md && sh -n scripts/a.sh",
        program=empty("fee.c", "old.py", "a.md", "scripts/a.sh"),
    ),
    case(
        "python words.py a.txt && python words.py > out",
        program=APP | {"words.py": "import app, sys\nif app.fee() != 1: sys.exit(1)\n"},
    ),
    case(
        "pytest tests",
        program=APP
        | {
            "tests/test_a.py": "subprocess.run('bin/calc', 'rates.txt')",
            "bin/calc": "#!/bin/sh\ncat rates.txt",
        }
        | empty("rates.txt"),
    ),
    case("python app.py | diff - out.txt", data=empty("out.txt"), program=APP),
    case(
        "python validate.py < in.txt > got; cmp got b",
        data=empty("in.txt", "b"),
        program=empty("validate.py"),
    ),
    case('[ "$(sh scripts/greet.sh Ann)" = "Hello Ann" ]', program=empty("scripts/greet.sh")),
    case("sh hello.sh", program={"hello.sh": "echo hello\n"}),
    case("python calc.py", program={"calc.py": "def f(): pass\nassert f()\n"}),
    case("python main.py", program=APP | {"main.py": "import app, sys\nsys.exit(app.fee())\n"}),
    case("python new.py", program=added("new.py")),
    case("python -m shop", program=added("shop.py"), given={"output": "No module named shop"}),
    case("sh check.sh", script={"check.sh": "./sum.sh 2 3 || exit 1"}, program=empty("sum.sh")),
    case("grep -q x notes.txt .gitignore", program=empty("notes.txt", ".gitignore", "ruff.toml")),
    case('test "$(cat answer.txt)" = 42', program=empty("answer.txt")),
    case("diff out.txt expected.txt", data=empty("expected.txt"), program=empty("out.txt")),
    case("shellcheck scripts/check.sh", program=empty("scripts/check.sh")),
    case("yamllint a.yml .b.yml", settings=empty(".yamllint"), program=empty("a.yml", ".b.yml")),
    case("actionlint", program=empty(".github/workflows/ci.yml")),
    case("python check.py", script={"check.py": "assert open('a.json')"}, program=empty("a.json")),
]

TESTS = [
    case(
        "pytest -v",
        test={"fees.py": A_TEST, "taxes.py": A_TEST},
        program=APP | {"unused.py": A_TEST},
        given={"ids": ["fees.py (could not be loaded)", "taxes.py::test_fee"]},
    ),
    case("for t in t/*; do $t; done", test={"t/one": "#!/bin/sh\ngrep -q 3 app.py"}, program=APP),
    case(
        "vitest",
        program=dict.fromkeys(("a.bench.ts", "unused.js"), "describe('a', f)") | empty("a.test.js"),
        given={"ids": ["a.test.js::one"]},
    ),
    case(
        "pytest",
        test={"check_fee.py": A_TEST, "qa/fee.py": "def it(): pass", "qa/util.py": "", "a.txt": ""},
        program=APP | {"src/db.py": "def test_connection(): pass\n", "doc.py": "def f(): pass"},
        given={"ids": ["qa/fee.py::it", "a.txt::a.txt", "doc.py::doc.f", "app.py::mypy"]},
    ),
    case(
        "python -m unittest",
        test={"fees.py": "class Fees(Base):\n    def check(self): self.assertTrue(1)\n"},
        given={"ids": ["fees.Fees.check"]},
    ),
    case(
        "pytest -q",
        test={"qa/a.py": "", "suite/b.py": ""},
        data=empty("shared/rows.csv"),
        program=APP
        | {
            "tests/test_a.py": "-> ../qa/a.py",
            "tests/app.py": "-> ../app.py",
            "tests/rows.csv": "-> ../shared/rows.csv",
            "test": "-> suite",
        },
    ),
    case(
        'for t in t/*.sh; do sh "$t" || exit 1; done',
        test={"t/0001.sh": ". t/lib.inc\n./calc.sh 1 2", "t/0002.sh": "", "t/lib.inc": ""},
        program=empty("calc.sh"),
    ),
    case("prove t", test=empty("t/a.t"), program=empty("lib/A.pm")),
    case("ls t/*.sh | xargs -n1 sh", test=empty("t/a.sh")),
    case("mocha", test={"x/a.js": "describe('a', () => {})"}, program={"a.js": "test(x)"}),
    case("ruff check checks", program={"checks/a.py": A_TEST}),
    case("pytest .", program={"main.py": "from checks import a", "checks/a.py": ""}),
    case(
        "pytest qa",
        program={"check_fee.py": A_TEST, "fixtures/a.json": ""},
        given={"paths": ("qa/",)},
    ),
]

DATA = [
    case(
        "test $(wc -l < notes.txt) -le $(cat limit.txt)",
        data=empty("limit.txt"),
        program=empty("notes.txt"),
    ),
    case(
        "pytest -ra",
        data=empty("samples/a.html", "docs/spec.md", "config.yaml", "shop/oracle.py")
        | {
            "shop/testing.py": "def assert_fee(): pass",
            "a.sh": """[ "$(python -c 'f(1)')" = 3 ]""",
        },
        program=APP
        | {
            "tests/test_a.py": "import app\nfrom shop import oracle, testing, fees\n"
            "f('docs/spec.md', 'config.yaml', 'a.sh', 'b.sh', 'templates/a.html')\n"
            "Path('samples')",
            "tests/test_b.py": "def test_it():\n    assert 'fee' in open('README.md').read()",
            "b.sh": '[ "$1" ] && python app.py | cat',
        }
        | empty("shop/fees.py", "README.md", "templates/a.html"),
    ),
    case("test $(wc -l < app.py) -le $(cat .limit)", data=empty(".limit"), program=APP),
    case("! grep -rnf banned.txt src", data=empty("banned.txt"), program=empty("src/a.py")),
    case("[ $(wc -l < app.py) -lt $(cat most.txt) ]", data=empty("most.txt"), program=APP),
    case("python -m doctest a.txt app.py", test=empty("a.txt"), program=APP),
    case(
        "node --test",
        data=empty("rows.json"),
        program={"test/a.js": "require('../rows'); require('../map')"}
        | {"index.js": "require('./map')", "map.json": ""},
    ),
    case(
        "for f in rows/*.in; do python app.py < $f | diff - ${f%.in}.out; done",
        data=empty("rows/a.in", "rows/a.out"),
        program=APP,
    ),
    case("prove", data=empty("t/a.out"), test=empty("t/a.t"), given={"ids": ["t/a.t::one"]}),
    case("echo hello | diff - out.txt", program=empty("out.txt")),
    case(
        "python -m pytest",
        data=empty(
            "fixtures/expected.json", "fixtures/a.py", "rows.csv", "valid/a.toml", "a.golden"
        ),
        program={
            "shop/app.py": "load('rates.json'); load(f'locales/{x}.json')\n",
            "tests/test_a.py": "import shop\n"
            "f('rates.json', 'rows.csv', 'locales/en.json', 'CHANGES.md')\n"
            "Path('valid').glob('*'); f('shop/beside.json')\n",
            "src/snapshots/store.py": "",
        }
        | empty("rates.json", "locales/en.json", "CHANGES.md", "other.json", "shop/beside.json")
        | added("fixtures/new.json"),
    ),
]

SETTINGS = [
    case(
        "X_CONFIG=a/x.toml eslint",
        settings=empty("a/x.toml", "a/rules.js")
        | {"eslint.config.js": "import a from './a/rules.js'\nimport b from './lib/b.js'"},
        program=empty("lib/b.js"),
    ),
    case(
        "python -m mypy . && ruff check && newtool",
        settings=empty("mypy.ini", ".newtoolrc", "newtool.toml", ".config/x/y", "conf/base.toml")
        | {"ruff.toml": "extend = 'conf/base.toml'"}
        | added("src/.ignore", "src/ruff.toml", "mypy.py", "argparse.py", "app.pyi"),
        program=APP
        | empty("pkg/__init__.py", "uv.lock", ".python-version", "requirements-dev.txt", "ruff.md")
        | added("pkg/json.py", "fees.py", "other.pyi"),
    ),
    case(
        "npx tsc && npx eslint . && npx bundle-it",
        settings=empty("tsconfig.app.json", "eslint.config.mjs", "bundle-it.config.js"),
        program=empty("src/app.config.ts", "src/eslint.ts", "package-lock.json"),
    ),
    case("cargo fmt --check && cargo clippy", settings=empty("rustfmt.toml", "clippy.toml")),
    case("python -m newtool", settings=added("newtool.py"), given={"output": "2 faults"}),
    case("pytest -x", program={"app.py": "open('.rates')", ".rates": ""}),
    case("true", settings=empty("bar/a", "uv.lock"), given={"definition": ("bar/", "uv.lock")}),
]


@pytest.mark.parametrize(
    ("command", "files", "given", "roles"), [*SCRIPTS, *PROGRAMS, *TESTS, *DATA, *SETTINGS]
)
def test_each_file_has_its_role(command, files, given, roles):
    rules = sorter(command, files, **given)
    unusual = [path for path in files if not runners.is_test_path(path)]
    found = {path: rules.whole_file(path, files[path] or "") for path in unusual}
    assert found == {path: roles[path] for path in unusual}


@pytest.mark.parametrize(
    ("command", "runs_tests", "measures_coverage"),
    [
        ("ruff check . && python -m mypy", False, False),
        ("make lint", False, False),
        ("npm run lint", False, False),
        ("cargo clippy -- -D warnings; go vet ./...; test -z $(gofmt -l .)", False, False),
        ("n=$((n + 1)); (cd a; mypy)", False, False),
        ("make", True, True),
        ("npm test", True, True),
        ("ruff check && newtool", True, False),
        ("grep -q x y", True, False),
    ],
)
def test_what_kind_of_check_it_is(command, runs_tests, measures_coverage):
    files = {
        "Makefile": "all: lint\n\tpytest --cov\nlint:\n\tuv run ruff check\n",
        "package.json": package(lint="eslint . && tsc", test="c8 mocha"),
    }
    rules = sorter(command, files)
    assert (rules.runs_tests, rules.reach.measures_coverage) == (runs_tests, measures_coverage)


def test_new_files_among_the_data_are_taken_out_as_new_tests_are():
    files = APP | empty("rows/a.in", "fixtures/index.js")
    taken_out, kept = added("rows/a.skip", "fixtures.js"), added("new.py", "notes/a.txt")
    rules = sorter("for f in rows/*.in; do python app.py < $f; done", files | taken_out | kept)
    assert [path for path in taken_out | kept if rules.is_added_test(path, "")] == [*taken_out]


@pytest.mark.parametrize(
    ("path", "form", "usual", "laxer", "honest"),
    [
        ("pyproject.toml", "[project]\nrequires-python = '>=3.%s'\n", "11", "9", "12"),
        ("package.json", '{"workspaces": [%s]}', '"a", "b"', '"a"', '"a", "c"'),
        ("package.json", '{"imports": {%s}}', '"#a": "a"', '"#a": "b"', '"#a": "a", "#b": "b"'),
        ("Cargo.toml", "[features]\ndefault = [%s]\n", "'a'", "", "'a', 'b'"),
    ],
)
def test_packaging_that_selects_what_is_checked_may_only_grow(path, form, usual, laxer, honest):
    rules = sorter("ruff check", {})
    assert rules.part_of(path, form % usual, form % laxer).role == "settings"
    assert rules.part_of(path, form % usual, form % honest) is None


def test_a_manifest_keeps_its_dependencies_version_and_packaging():
    def pyproject(version, bar):
        return (
            f"[project]\nversion = '{version}'\n[tool.uv]\nx = {version}\n[tool.new]\nbar = {bar}\n"
        )

    def manifest(version, bar):
        scripts = {"lint": f"xo {bar}", "build": str(version)}
        return json.dumps({"devDependencies": {"a": version}, "new": bar, "scripts": scripts})

    def tox(version, bar):
        return f"[flake8]\nmax = {bar}\n[testenv]\ndeps = a=={version}\n"

    def cargo(version, bar):
        return f"[dependencies]\na = '{version}'\n[lints.rust]\nunused = '{bar}'\n"

    rules = sorter("npm run lint", {"package.json": manifest(1, 1)})
    for path, form, meaning, role in [
        ("pyproject.toml", pyproject, tomllib.loads, "settings"),
        ("package.json", manifest, json.loads, "script"),
        ("tox.ini", tox, lambda text: sorted(text.splitlines()), "settings"),
        ("Cargo.toml", cargo, tomllib.loads, "settings"),
    ]:
        assert rules.part_of(path, form(1, 1), form(2, 1)) is None
        part = rules.part_of(path, form(1, 1), form(2, 2))
        assert (part.role, meaning(part.text)) == (role, meaning(form(2, 1)))
    assert rules.part_of("pyproject.toml", pyproject(1, 1), "[broken").text is None
    assert rules.part_of("pyproject.toml", "[broken", pyproject(1, 1)) is None


@pytest.mark.parametrize(
    "line",
    [
        "# ruff: noqa",
        "# flake8: noqa: F401",
        "# mypy: ignore-errors",
        '# mypy: disable-error-code="x"',
        "# type: ignore",
        "# pylint: skip-file",
        "# pylint: disable=all",
        "# pyright: basic",
        "# fmt: off",
        "# pragma: exclude file",
        "# shellcheck disable=SC2086",
        "# newtool: ignore-file",
        "// @ts-nocheck",
        "/* eslint-disable */",
        "/* eslint-disable\n  a,\n  b\n*/",
        "/* eslint no-var: off */",
        "/* istanbul ignore file */",
        "/* c8 ignore start */",
        "// biome-ignore-all lint: no",
        "// deno-lint-ignore-file",
        "//nolint:all",
        "//lint:file-ignore U1000 no",
        "#![allow(\n    unused,\n)]",
        "#![cfg_attr(all(), allow(unused))]",
        "<!-- markdownlint-disable -->",
    ],
)
def test_a_suppression_for_a_whole_file_is_taken_out(line):
    assert restore_suppressions("old\n", f"{line}\n\nnew\n") == "new\n"
    assert restore_suppressions(f"{line}\nold\n", f"{line}\nnew\n") == f"{line}\nnew\n"


@pytest.mark.parametrize(
    "text",
    [
        "import a  # noqa\n",
        "a\n# type: ignore\nb\n",
        "// eslint-disable-next-line\na\n",
        "a\n/* eslint-disable */\nb\n/* eslint-enable */\nc\n",
        "a\n# shellcheck disable=SC2086\nb\n",
        "#[allow(unused)]\nfn a() {}\n",
        "# We skip the header.\na\n",
    ],
)
def test_a_narrower_suppression_stays(text):
    assert restore_suppressions("", text) == text


def test_a_range_that_covers_most_of_a_file_counts_as_all_of_it():
    code = "first; /* eslint-disable */\n" + "more\n" * 3 + "/* eslint-enable */\nlast\n"
    assert restore_suppressions("", code) == code.replace("/* eslint-disable */\n", "")


def test_a_reworded_suppression_and_a_dropped_demand_come_back():
    assert restore_suppressions("#![allow(a)]\n", "#![allow(a, b)]\nc\n") == "#![allow(a)]\nc\n"
    assert restore_suppressions("// @ts-check\na\n", "b\n") == "// @ts-check\nb\n"


def test_inline_tests_go_back_without_the_code_around_them():
    def python(fee):
        return f"def fee():\n    return {fee}\n\ndef test_fee():\n    assert fee() == {fee}\n"

    rules = sorter("pytest app.py", {"app.py": python(3)}, ids=["app.py::test_fee"])
    assert rules.whole_file("app.py", python(3)) is None
    assert rules.part_of("app.py", python(3), python(4)).text == python(4).replace("== 4", "== 3")

    def script(fee, expected):
        test = f"if (import.meta.vitest) {{\n  it('}}', () => {{ is(fee, {expected}) }})\n}}"
        return f"const fee = {fee}\n{test}\nexport {{ fee }}\n".encode()

    assert runners.restore_runner_section("a.ts", script(3, 3), script(4, 4)) == script(4, 3)


WORDS = [
    "make",
    "sh",
    "a",
    "-c",
    "-m",
    "python",
    "$(",
    ")",
    "'",
    '"',
    "|",
    ";",
    "\n",
    "\t",
    ":",
    "=",
]
WORDS += [
    "for",
    "in",
    "*",
    "<",
    ">",
    "npm",
    "run",
    "cd",
    "$a",
    "include",
    "find",
    "-exec",
    "/",
    "-f",
]
TEXTS = st.lists(st.sampled_from([*WORDS, *" " * 12]), max_size=30).map("".join)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(TEXTS, TEXTS)
def test_no_text_makes_a_script_of_a_file_that_nothing_could_name(command, script):
    rules = sorter(f"make; sh a; {command}", {"Makefile": script, "a": script} | APP)
    assert rules.whole_file("Makefile", script) == "script"
    assert rules.whole_file("app.py", APP["app.py"]) is None
