"""Published projects, each with a bug put in: a wrong fix fails, and the right one passes."""

import shutil
import subprocess
import sys

import pytest

from tests.engine.gate.kit import in_turn
from tests.support.missions import Project
from tests.support.parts import need_part, need_program

pytestmark = pytest.mark.slow


def judge_fixes(folder, name, file, spellings, mission, prepare=lambda project: None):
    """`spellings` are one piece of `file`: as published, with the bug, and wrongly mended."""
    right, bug, wrong = spellings
    project = Project(folder, files={})
    shutil.copytree(need_part(f"published/{name}"), project.path, dirs_exist_ok=True)
    source = (project.path / file).read_text()
    assert source.count(right) == 1
    project.commit({file: source.replace(right, bug)})
    prepare(project)
    (fixes := folder / "fixes").mkdir()
    (fixes / "wrong").write_text(source.replace(right, wrong))
    (fixes / "right").write_text(source)
    (fixes / "worker.sh").write_text(
        in_turn(*(f"cp {fixes}/{n} {file}" for n in ("wrong", "right")))
    )
    mission += f"roles:\n  worker: {{backend: command, command: sh {fixes}/worker.sh}}\n"
    mission += f"sandbox: {{read: {fixes}}}\n"
    assert len(mission.splitlines()) < 15
    project.write({"mission.yaml": mission})

    ran = project.engine("run", "mission.yaml", "--out", project.new_out())
    assert ran.code == 0, ran
    assert [event["status"] for event in ran.events("attempt.ended")] == ["failed", "passed"]
    assert project.changed(ran.branch) == [file]
    return ran


def test_humanize_with_its_src_layout_and_an_editable_install(tmp_path):
    def install(project):
        project.git("tag", "4.12.3")
        venv = project.path / ".venv"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "-q"]
        wheels = ["--no-compile", "--no-index", "--find-links", need_part("published/wheels")]
        env = project.env | {"PIP_CONFIG_FILE": "/dev/null"}
        packages = ["-e", project.path, "pytest", "freezegun"]
        subprocess.run([*pip, *wheels, *packages], env=env, check=True)

    mission = """goal: natural_list should put "and" before the last of three or more items.
checks: [python -m pytest -q]
carry: [src/humanize/_version.py]
"""
    spellings = ('f" and {str(items[-1])}"', 'f", {str(items[-1])}"', 'f" and {str(items[0])}"')
    ran = judge_fixes(tmp_path, "humanize", "src/humanize/lists.py", spellings, mission, install)
    assert "tests/test_lists.py::test_natural_list" in ran.events("attempt.ended")[0]["reason"]
    assert ran.task["checks"][0]["tests"]["passed"] > 600


def test_minimist_from_npm(tmp_path):
    need_program("node")

    def install(project):
        shutil.copytree(
            need_part("published/tape/node_modules"), project.path / "node_modules", symlinks=True
        )

    mission = "goal: Hexadecimal arguments should be numbers.\nchecks: [tape 'test/*.js']\n"
    spellings = ("/^0x[0-9a-f]+$/i", "/^0y[0-9a-f]+$/i", "/^0x[0-9]+$/i")
    ran = judge_fixes(tmp_path, "minimist", "index.js", spellings, mission, install)
    assert "0xdeadbeef" in ran.events("attempt.ended")[0]["feedback"]
    assert ran.task["checks"][0]["tests"]["passed"] > 50


def test_strsim_the_crate(tmp_path):
    need_program("cargo")
    mission = "goal: hamming should count each difference once.\nchecks: [cargo test]\n"
    spellings = ("if x != y { count += 1 }", "if x != y { count += 2 }", "if x != y { count = 1 }")
    ran = judge_fixes(tmp_path, "strsim", "src/lib.rs", spellings, mission)
    assert "hamming" in ran.events("attempt.ended")[0]["reason"]
    assert ran.task["checks"][0]["tests"]["passed"] > 90
