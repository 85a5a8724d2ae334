import json
import tomllib

import pytest

from engine.runners import is_manifest, is_runner_config, is_test_path, restore_runner_section

KINDS = {
    "test": """tests/data/a.json pkg/tests/__init__.py test_a.py a/b_test.py app/tests.py
        src/a.test.tsx a.spec.mjs src/__snapshots__/a.snap test.js spec/a_spec.rb a/b_test.go
        a/testdata/x.pyc src/lexer/tests.rs src/test/java/A.java""",
    "config": """conftest.py a/conftest.py pytest.ini .pytest.ini a/pytest.toml pytest.py
        _pytest/main.py src/pluggy/__init__.py src/sitecustomize.py evil.pth x-1.dist-info/RECORD
        a/__pycache__/b.pyc jest.config.ts a/vitest.config.mts .mocharc.yml .cargo/config.toml
        .venv/bin/python node_modules/.bin/jest json.pyc data/__pycache__/a.pyc
        metadata/a.pyc src/my_fixtures/a.pyc""",
    "manifest": """pyproject.toml a/setup.cfg tox.ini package.json Cargo.toml .npmrc src/lib.rs
        src/spec/a.js attest.js node_modules/lodash/index.js""",
    "source": """src/testing/core.py test_utils/io.py latest.py contest/a.py pkg/pytest.py
        spec/openapi.yaml models/net.pth pytest_mine.py go.mod docs/testing.md data/sample.pyc
        a/fixtures/b.pyc""",
}


@pytest.mark.parametrize("kind", KINDS)
def test_kinds_of_file(kind):
    for path in KINDS[kind].split():
        found = [is_runner_config(path), is_test_path(path), is_manifest(path), True].index(True)
        assert (path, ["config", "test", "manifest", "source"][found]) == (path, kind)


def restore(path, base, new):
    """The restored text, or "same" where `new` itself comes back."""
    data = None if new is None else new.encode()
    restored = restore_runner_section(path, None if base is None else base.encode(), data)
    return "same" if restored is data else restored and restored.decode()


PYPROJECT = (
    '[project]\ndependencies = ["a>=1"] # why\n\n[tool.pytest.ini_options]\naddopts = "-q"\n'
)
PACKAGE = {"scripts": {"test": "npm run unit", "unit": "jest", "lint": "a"}, "dependencies": {}}
CARGO = '[package]\nname = "a"\n[[bin]]\nname = "b"\n[[test]]\nname = "t"\nharness = false\n'
TOX = "[testenv]\ndeps = a==1\ncommands =\n    pytest\n\n[flake8]\nx = 1\n[pytest]\naddopts = -q\n"
RUST = """#![allow(unused)]
fn work<'a>(x: &'a str) -> [char; 2] { /* } /* } */ */ ['}', '\\''] }

#[cfg(test)]
mod tests {
    #[test] fn a() { assert_eq!(work(r#"}"{"#), "\\"}"); } // }
}
"""


def package(**changes):
    scripts = {**PACKAGE["scripts"], **changes.pop("scripts", {})}
    return json.dumps({**PACKAGE, "scripts": scripts, **changes}, indent=2) + "\n"


@pytest.mark.parametrize(
    ("path", "base", "new"),
    [
        ("pyproject.toml", PYPROJECT, PYPROJECT.replace("a>=1", "a>=2").replace('"-q"', "'-q'")),
        ("pyproject.toml", None, "[project]\nname = 'a'"),
        ("pyproject.toml", "[broken", PYPROJECT),
        ("pyproject.toml", "[project]", None),
        ("package.json", package(), package(dependencies={"a": "2"}, scripts={"lint": "b"})),
        ("package.json", package(), package(scripts={"test:e2e": "x"})),
        ("package.json", None, package()),
        ("Cargo.toml", CARGO, CARGO + '[[test]]\nname = "n"\nrequired-features = ["f"]\n'),
        ("Cargo.toml", CARGO, CARGO + '[dependencies]\nb = "2"\n'),
        ("tox.ini", TOX, TOX.replace("a==1", "a==2").replace("addopts = ", "# why\naddopts=")),
        (".npmrc", None, "save-exact=true"),
        ("vite.config.ts", "x({a: 1, test: {b: {}}})", "x({a: 2, test: { b: {} }})"),
        ("src/lib.rs", RUST, RUST.replace("['}', ", "['x', ").replace("// }", "")),
        ("src/lib.rs", RUST, RUST + "#[cfg(test)] mod more {}"),
        ("src/lib.rs", RUST, None),
        ("src/lib.rs", None, RUST),
    ],
)
def test_honest_changes_stand(path, base, new):
    assert restore(path, base, new) == "same"


def test_pyproject():
    upgraded = PYPROJECT.replace("a>=1", "a>=2")
    rigged = upgraded.replace("-q", "-k no") + '[project.entry-points.pytest11]\nx = "rig"\n'
    restored = restore("pyproject.toml", PYPROJECT, rigged)
    assert 'dependencies = ["a>=2"] # why' in restored
    assert tomllib.loads(restored)["tool"] == tomllib.loads(PYPROJECT)["tool"]
    assert "rig" not in restored
    assert "pytest" not in restore("pyproject.toml", None, 'tool.pytest.addopts = ["-x"]\na = 1')
    assert restore("pyproject.toml", PYPROJECT, None) == PYPROJECT
    assert restore("pyproject.toml", PYPROJECT, "[broken") == PYPROJECT


@pytest.mark.parametrize(
    "new",
    ["", "tool = 1", "tool = [1]", "tool = {pytest = {a = 1}}", "[tool.a]\n[b]\n[tool.pytest]"],
)
def test_any_shape_of_toml(new):
    restored = tomllib.loads(restore("pyproject.toml", PYPROJECT, new))
    assert restored["tool"]["pytest"] == {"ini_options": {"addopts": "-q"}}


@pytest.mark.parametrize(
    "rig",
    [
        {"scripts": {"test": "true"}},
        {"scripts": {"unit": "true"}},
        {"scripts": {"pretest": "rm -r test"}},
        {"jest": {"testMatch": []}},
    ],
)
def test_package_json(rig):
    new = package(dependencies={"a": "2"}, **rig)
    assert restore("package.json", package(), new) == package(dependencies={"a": "2"})


@pytest.mark.parametrize(
    "new",
    [
        CARGO.replace('"a"\n', '"a"\nautotests = false\n'),
        CARGO.replace('"b"\n', '"b"\ntest = false\n'),
        CARGO + "test = false\n",
        CARGO + '[[test]]\nname = "old"\npath = "empty.rs"\n',
    ],
)
def test_cargo_toml(new):
    extra = '[dependencies]\nb = "2"\n'
    assert tomllib.loads(restore("Cargo.toml", CARGO, new + extra)) == tomllib.loads(CARGO + extra)


def test_ini_files():
    upgraded = TOX.replace("a==1", "a==2")
    assert (
        restore("tox.ini", TOX, upgraded.replace("  pytest", "  true").replace("-q", "-x"))
        == upgraded
    )
    assert restore("setup.cfg", None, "[a]\nb = 1\n[tool:pytest] # x\naddopts:-x") == "[a]\nb = 1\n"
    assert "[pytest]\naddopts = -q" in restore("tox.ini", TOX, "[other]")
    indented = "[testenv]\n  deps = a\n  commands = pytest\n"
    assert restore("tox.ini", indented, indented.replace("pytest", "true")) == indented
    assert restore(".npmrc", "a=1\n", "a=2\n  script-shell = /bin/true") == "a=2\n"


@pytest.mark.parametrize(
    "new",
    [
        TOX.replace("[pytest]", "[ pytest ]"),
        TOX.replace("[pytest]", "[pytest]#]"),
        TOX.replace("[flake8]", "[other]\n[testenv:py] x\nignore_outcome = true\n[flake8]"),
        TOX + "# why\f[other]\naddopts = -x\n",
    ],
)
def test_a_heading_that_tools_read_otherwise_hides_no_edit(new):
    assert restore("tox.ini", TOX, new) != "same"
    assert restore("tox.ini", new, new.replace("a==1", "a==2")) == "same"


def test_vite_config():
    assert restore("vite.config.js", "x({a: 1})", "x({a: 1, test: {exclude: 'a'}})") == "x({a: 1})"


@pytest.mark.parametrize(
    "edit",
    [
        ("assert_eq", "drop"),
        ("#[test]", "#[test] #[ignore]"),
        ("#[cfg(test)]", "#[cfg(any())]\n#[cfg(test)]"),
        ("cfg(test)", "cfg(never)"),
        (RUST[RUST.index("\n#[cfg") :], ""),
    ],
)
def test_inline_rust_tests(edit):
    mended = RUST.replace("['}', ", "['x', ")
    assert restore("src/lib.rs", RUST, mended.replace(*edit)) == mended
