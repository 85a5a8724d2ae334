"""The engine as a user gets it: built, and installed outside this checkout.

Its dependencies are borrowed from this environment, so no registry is needed.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.missions import MEND, Project

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[3]
PACKAGES = ("engine", "missions", "sandbox", "workers")
OFFLINE = ("-q", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check")


def run(*words, **settings):
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(params=["wheel", "git"])
def installed(request, tmp_path):
    """The folder of programs of a fresh environment that has the engine."""
    source = Project(tmp_path / "source", files={})
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source.path)
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source.path / name, ignore=lambda *_: ["__pycache__"])
    source.commit({})

    programs = tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    (packages,) = programs.parent.glob("lib/*/site-packages")
    # A folder that a .pth file names has its own .pth files ignored, so this checkout is not seen.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip, wanted = (programs / "python", "-m", "pip"), f"git+{source.path.as_uri()}"
    if request.param == "wheel":
        run(*pip, "wheel", *OFFLINE, "-w", tmp_path / "dist", source.path, cwd=tmp_path)
        (wanted,) = (tmp_path / "dist").iterdir()
    run(*pip, "install", *OFFLINE, "--ignore-installed", "--no-compile", wanted, cwd=tmp_path)
    shutil.rmtree(source.path)
    return programs


def test_an_installed_copy_works_even_among_folders_with_its_own_names(installed, project):
    shadow = "raise SystemExit('the project was imported in place of the engine')"
    project.commit({f"{name}/__init__.py": shadow for name in PACKAGES})
    place = {
        "cwd": project.path,
        "env": project.env | {"PATH": f"{installed}:{os.environ['PATH']}"},
    }
    where = "import missions; print(missions.__path__[0])"
    examples = Path(run("python", "-P", "-c", where, **place).strip(), "examples")
    assert examples.is_relative_to(installed.parent)

    assert "PASSED" in run("engine", "run", examples / "slugify/mission.yaml", **place)
    assert "unicodedata" in run("engine", "diff", **place)
    assert "PASSED" in run("engine", "run", project.mission(MEND), **place)
    assert Path(run("engine", "report", **place).strip()).stat().st_size
    assert run("engine", "--version", **place).startswith("engine ")
