"""The bridge under scripts/, with a test in the model's seat."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.missions import FIXED, MEND

BRIDGE = [sys.executable, str(Path(__file__).parents[1] / "scripts/bridge.py")]


@pytest.fixture
def seats(tmp_path):
    folder = tmp_path / "seats"
    with subprocess.Popen([*BRIDGE, "serve", folder], stdout=subprocess.PIPE, text=True) as server:
        yield folder, server.stdout.readline().strip()
        server.kill()


def bridge(*arguments, reply=""):
    return subprocess.run([*BRIDGE, *arguments], input=reply, capture_output=True, text=True)


@pytest.mark.slow
def test_requests_become_files_and_files_become_replies(project, seats):
    folder, url = seats
    running = project.start_run(models={"me": {"base_url": url}}, roles={"worker": {"model": "me"}})
    first = bridge("next", folder / "me").stdout
    assert "Make add add." in first
    assert '"name": "edit_file"' in first

    mistyped = bridge("reply", folder / "me", reply="{tool: run}")
    assert (mistyped.returncode, mistyped.stderr[:16]) == (1, "Nothing was sent")

    turn = f'calls:\n- tool: run\n  arguments: {{command: "{MEND} && echo mended"}}'
    second = bridge("reply", folder / "me", reply=turn).stdout
    assert "mended" in second
    assert "Make add add." not in second

    bridge("reply", folder / "me", "--wait", "0", reply="text: Done.")
    ran = project.finish(running)
    assert ran.code == 0, ran
    assert project.git("show", f"{ran.branch}:calc.py") == FIXED
