"""Real uv and npm: a project with a lock file gains a dependency."""

import json
import subprocess

import pytest

from tests.engine.dependencies.index import BACKEND, LOGIN, PASSWORD, open_index
from tests.support.parts import need_part, need_program

pytestmark = pytest.mark.slow

PYPROJECT = """
[project]
name = "app"
version = "1.0"
requires-python = ">=3.9"
dependencies = ["tryout"]

[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
# The program of a dependency, which has the environment's path in its first line.
TRYOUT = "def main():\n    import app\n    assert app.VALUE == 2\n"
ADD_TWO = """
sed -i 's/"tryout"/"tryout", "two"/' pyproject.toml
echo 'from two import VALUE' > src/app.py
"""


@pytest.fixture
def index():
    with open_index() as running:
        yield running


@pytest.fixture
def uv_project(project, index):
    uv = need_part("uv/env/bin/uv")
    index.add_wheel("tryout", TRYOUT)
    project.env["PATH"] += f":{uv.parent}"
    project.env["UV_DEFAULT_INDEX"] = f"http://me:{PASSWORD}@{index.place}/simple"
    project.write({"pyproject.toml": PYPROJECT, "backend.py": BACKEND, "src/app.py": "VALUE = 1\n"})
    subprocess.run([uv, "lock", "-q"], cwd=project.path, env=project.env, check=True)
    project.commit({})
    return project


@pytest.mark.parametrize("kind", ["bwrap", "landlock"])
def test_uv(uv_project, index, kind):
    digest = index.add_wheel("two", "VALUE = 2\n")
    ran = uv_project.run(
        f"{ADD_TWO} ! tryout && engine-update-dependencies && tryout",
        dependencies={
            "files": ["pyproject.toml", "uv.lock"],
            "install": "uv sync --frozen --no-install-workspace",
            "update": "uv sync",
        },
        setup="uv sync --frozen",
        checks=["tryout"],
        sandbox={"kind": kind},
        limits={"attempts": 1},
    )
    assert ran.code == 0, ran.stdout + ran.stderr
    assert uv_project.changed(ran.branch) == ["pyproject.toml", "src/app.py", "uv.lock"]
    assert f"sha256:{digest}" in uv_project.git("show", f"{ran.branch}:uv.lock")
    assert len(list(uv_project.root.glob("home/.cache/mission-engine/kept/*"))) == 2


def test_without_update_the_failure_names_it(uv_project):
    ran = uv_project.run(
        ADD_TWO, setup="uv sync --frozen", checks=["tryout"], limits={"attempts": 1}
    )
    assert ran.code == 1, ran
    assert "dependencies.update" in ran.stdout
    assert any("dependencies.update" in warning for warning in ran.result["warnings"])


def test_npm(project, index):
    need_program("npm")
    one = index.add_npm_package("one", "module.exports = 1")
    two = index.add_npm_package("two", "module.exports = 2")
    (project.root / "home/.npmrc").write_text(
        f"registry=http://{index.place}/\n//{index.place}/:_auth={LOGIN}\n"
        "audit=false\nfund=false\nupdate-notifier=false\n"
    )
    manifest = {"name": "app", "dependencies": {"one": "1.0.0"}}
    lock = {
        "name": "app",
        "lockfileVersion": 3,
        "packages": {"": manifest, "node_modules/one": one},
    }
    project.commit({"package.json": json.dumps(manifest), "package-lock.json": json.dumps(lock)})
    check = """node -e 'process.exit(require("one") + require("two") - 3)'"""
    mission = {
        "dependencies": {
            "files": ["package.json", "package-lock.json"],
            "install": "npm ci",
            "update": "npm install",
        },
        "checks": [check],
        "limits": {"attempts": 1},
    }
    add = """sed -i 's/"one"/"two": "1.0.0", "one"/' package.json"""
    ran = project.run(f"{add} && engine-update-dependencies && {check}", **mission)
    assert ran.code == 0, ran.stdout + ran.stderr
    assert project.changed(ran.branch) == ["package-lock.json", "package.json"]
    locked = json.loads(project.git("show", f"{ran.branch}:package-lock.json"))["packages"]
    assert locked["node_modules/two"] == two

    project.git("checkout", "-q", ran.branch)
    index.asked.clear()
    review = project.engine(
        "review", project.mission(**mission), "--base", "main", "--out", project.new_out()
    )
    assert (review.code, review.events("setup.started"), index.asked) == (0, [], []), review
