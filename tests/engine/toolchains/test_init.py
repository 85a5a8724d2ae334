"""What `engine init` finds in a project."""

import json
from pathlib import Path

import pytest

from engine.onboarding.draft import draft_mission
from engine.onboarding.project import examine_project
from missions import load_mission, parse_mission
from tests.sandbox.forms import write
from tests.support.missions import FIXED, TEST

PYTEST = "python -m pytest -q"
PIP = ".venv/bin/pip install -q"
VENV = f"python -m venv .venv && {PIP}"
TESTS = {"tests/test_a.py": TEST}
SRC = {**TESTS, "src/a.py": ""}
CASE = "class A(TestCase): ..."


def node(scripts=None, **keys):
    scripts = {"test": "vitest run", **(scripts or {})}
    return {"package.json": json.dumps({"scripts": scripts, "devDependencies": {"a": "3"}, **keys})}


@pytest.fixture
def drafted(tmp_path, monkeypatch):
    """The mission for some files, on a machine that has every tool."""
    for name in ("python", "uv", "poetry", "micromamba", "mvn", "gradle"):
        write(tmp_path / "bin" / name, "", 0o755)
    write(tmp_path / "home/.gradle/caches/a")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "GRADLE_USER_HOME"):
        monkeypatch.delenv(name, raising=False)

    def drafted(files, ignored=()):
        top = tmp_path / "project"
        for name, text in files.items():
            write(top / name, text)
        text = draft_mission("Go.", examine_project(top, top, ignored, ignored), {}, {})
        return parse_mission(text.encode(), Path("mission.yaml"), inputs={})

    return drafted


@pytest.mark.parametrize(
    ("files", "checks", "install", "setup"),
    [
        (
            {**SRC, "pyproject.toml": '\ufeff[project]\noptional-dependencies = {tests = ["x"]}'},
            [PYTEST], f"{VENV} pytest", f"{PIP} -e '.[tests]'",
        ),
        (
            {**SRC, "setup.py": "", "requirements-dev.txt": "mypy", "mypy.ini": ""},
            [PYTEST, "mypy src"], f"{VENV} pytest -r requirements-dev.txt", f"{PIP} -e .",
        ),
        (
            {**SRC, "setup.py": "", "requirements.txt": "-e ."},
            [PYTEST], f"{VENV} pytest", f"{PIP} -e . -r requirements.txt",
        ),
        ({**SRC, "setup.py": "", ".venv/bin/pytest": ""}, [PYTEST], None, None),
        ({"test.py": CASE, ".venv/bin/pytest": ""}, [f"{PYTEST} test.py"], None, None),
        ({"a/tests.py": CASE, "tests/tests.py": TEST, ".venv/bin/pytest": ""},
         [f"{PYTEST} tests/tests.py"], None, None),
        ({**TESTS, "test.py": CASE, ".venv/bin/pytest": ""}, [PYTEST], None, None),
        (
            {
                **TESTS,
                "uv.lock": 'name = "pytest"\nname = "ruff"\n',
                "pyproject.toml": "dependency-groups.lint = ['ruff>1']\n[tool.ruff]",
            },
            [PYTEST, "ruff check --no-fix ."],
            "uv sync -q --frozen --no-install-workspace --all-extras --group lint", None,
        ),
        (
            {**TESTS, "pyproject.toml": "[tool.poetry]\npackage-mode = false\n[a]\npytest = '8'"},
            [f"poetry run {PYTEST}"],
            "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install -n --no-root --no-directory"
            " --all-extras",
            None,
        ),
        (
            {**TESTS, "environment.yaml": "dependencies:\n  - pytest"},
            [PYTEST], "micromamba env create -y -p ./.venv -f environment.yaml", None,
        ),
        (
            {**node({"lint": "eslint", "typecheck": "tsc"}), "package-lock.json": ""},
            ["npm test", "npm run lint", "npm run typecheck"], "npm ci", None,
        ),
        (
            {**node({"lint": "eslint --fix"}), "pnpm-lock.yaml": "", "node_modules/a": ""},
            ["pnpm test"], "pnpm install --frozen-lockfile", None,
        ),
        (
            {**node({"prepare": "tsc", "lint": "a", "pretest": "yarn lint"}),
             "yarn.lock": "__metadata:"},
            ["yarn test"], "yarn install --immutable --mode=skip-build", "yarn install --immutable",
        ),
        (
            {**node(dependencies={"b": "file:b.tgz"}), "package-lock.json": ""},
            ["npm test"], None, "npm ci",
        ),
        (node(), ["npm test"], "npm install --no-package-lock", None),
        ({**node(), "node_modules/a": ""}, ["npm test"], None, None),
        ({"Cargo.toml": "[workspace]"}, ["cargo test --workspace"], None, "cargo fetch"),
        ({"Cargo.toml": "[workspace]\ndefault-members=[]"}, ["cargo test"], None, "cargo fetch"),
        ({"Cargo.toml": "[package]\n[dependencies]\n"}, ["cargo test"], None, None),
        ({"Cargo.toml": "[dependencies]\n# why\na = '1'"}, ["cargo test"], None, "cargo fetch"),
        (
            {**node(), "go.mod": "module a\nrequire b v1", "Makefile": "test:\n\tgo vet"},
            ["npm test", "go test ./...", "go vet ./..."],
            "npm install --no-package-lock && go mod download", None,
        ),
        (
            {"pom.xml": "", "mvnw": ""},
            ["mvn -B -o test"], None, "mvn -B -q test -Dmaven.test.failure.ignore",
        ),
        ({"build.gradle.kts": ""}, ["gradle --offline --continue test"], None, None),
        ({"Makefile": "all:\ncheck: all\nlint:\n"}, ["make check", "make lint"], None, None),
    ],
)  # fmt: skip
def test_the_checks_and_their_dependencies(drafted, files, checks, install, setup):
    mission = drafted(files)
    assert [check.run.text for check in mission.checks] == checks
    assert (mission.dependencies.install and mission.dependencies.install.text) == install
    assert (mission.setup and mission.setup.text) == setup
    assert mission.strict_base


@pytest.mark.parametrize(
    "files",
    [
        {"package.json": '{"scripts": {"test": "echo no test specified"}}'},
        {"package.json": "[", "pyproject.toml": "= broken", "Makefile": "test := 1"},
        {"test.py": "print(model.accuracy())"},
    ],
)
def test_a_project_with_no_tests_gets_a_check_that_stops_a_run(drafted, files):
    [check] = drafted(files).checks
    assert check.run.text.endswith("exit 127")


def test_generated_source_is_carried_and_compiled_output_is_not(drafted):
    files = {"a/_version.py": "", "a/b.py": "# Generated by c", "a/d.js": "", "own.py": ""}
    files |= {".python-version": "3", ".env": "", **node()}
    mission = drafted(files, [*list(files)[:-1], "dist/", "a/generated/"])
    assert mission.carry == ("./a/_version.py", "./a/b.py", "./.python-version", "./a/generated")
    assert ".python-version" in mission.dependencies.files


@pytest.mark.parametrize(
    ("more", "carry"),
    [
        ({"venv/bin/pytest": ""}, ("./venv",)),
        ({"venv/bin/pytest": "", ".venv/bin/pytest": ""}, ()),
        ({"venv/bin/pytest": "", ".venv/bin/python": ""}, ()),  # which would come first on PATH
        ({}, ()),
    ],
)
def test_a_venv_is_carried_if_it_serves(drafted, more, carry):
    mission = drafted({**SRC, "setup.py": "", "venv/pyvenv.cfg": "", **more})
    assert mission.carry == carry
    assert not (carry and mission.setup)


@pytest.mark.parametrize(
    ("files", "options"),
    [
        (["test.py"], "-s ."),
        (["tests/test_a.py"], "-s tests"),
        (["tests/test_a.py", "tests/__init__.py"], "-s tests -t ."),
        (["a/tests/test_a.py", "a/tests/__init__.py", "a/__init__.py"], "-s a/tests -t ."),
        (["a/tests/test_a.py", "a/tests/__init__.py"], "-s a/tests -t a"),
    ],
)
def test_unittest_imports_tests_as_part_of_their_package(drafted, files, options):
    [check] = drafted(dict.fromkeys(files, CASE)).checks
    assert check.run.text == f"python -m unittest discover {options}"


@pytest.mark.parametrize(("installed", "serves"), [("My_calc-1", True), ("other-1", False)])
def test_an_activated_environment_serves_its_own_project(
    drafted, tmp_path, monkeypatch, installed, serves
):
    write(tmp_path / "env/bin/pytest")
    write(tmp_path / f"env/lib/python3.12/site-packages/{installed}.dist-info/RECORD")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    mission = drafted({**SRC, "pyproject.toml": "project.name = 'my-calc'"})
    assert (mission.setup is None) == serves


@pytest.mark.parametrize(("installed", "setup"), [("node_modules/a", None), ("a", "npm install")])
def test_a_lock_file_that_is_not_committed_is_not_relied_on(drafted, installed, setup):
    mission = drafted({**node(), "package-lock.json": "", installed: ""}, ["package-lock.json"])
    assert (mission.dependencies.install, mission.setup and mission.setup.text) == (None, setup)


def test_a_devcontainers_image_is_noticed(tmp_path):
    text = '{\n// "image": "old",\n"name": "a", "image": "team.test/dev:1", // why\n}'
    write(tmp_path / ".devcontainer/devcontainer.json", text)
    draft = draft_mission("Go.", examine_project(tmp_path, tmp_path, ()), {}, {})
    assert 'sandbox: {image: "team.test/dev:1"}' in draft


@pytest.mark.slow
def test_your_own_python_serves_if_it_has_the_packages(project, monkeypatch):
    def found():
        [suite] = examine_project(project.path, project.path, ()).suites
        return suite.test, suite.install is not None

    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.setenv("PATH", project.env["PATH"])
    project.write({"requirements.txt": "attrs>=1  # is here\n"})
    assert found() == (PYTEST, False)
    project.write({"requirements.txt": "not-installed-here\n"})
    assert found() == (PYTEST, True)

    write(project.root / "bin/python3", "#!/bin/sh\nexit 1", 0o755)
    monkeypatch.setenv("PATH", str(project.root / "bin"))
    project.write({"requirements.txt": None, "tests/test_calc.py": "class A(TestCase): ..."})
    assert found() == ("python3 -m unittest discover -s tests", False)
    project.write({"tests/test_more.py": TEST})  # unittest would miss it
    assert found() == (PYTEST, True)


@pytest.mark.slow
def test_trying_the_checks_sets_a_failing_lint_aside(project):
    recipes = "test:\n\tpython -c 'import calc'\nlint:\n\tfalse\ntypecheck:\n"
    project.commit({"tests/test_calc.py": None, "calc.py": FIXED, "Makefile": recipes})
    assert project.engine("init", "--try").code == 0
    checks = load_mission(project.path / "mission.yaml").checks
    assert [check.run.text for check in checks] == ["make test", "make typecheck"]
