"""The run's copy of the mission holds no secret, and the run can be resumed all the same."""

import pytest

from tests.support.missions import MEND

pytestmark = pytest.mark.slow

SECRET = "ACME-made-up-0123456789"


@pytest.mark.parametrize(
    ("encoding", "gateway"),
    [
        ("utf-16", {"mask": ["TOKEN"]}),
        ("utf-32-be", {"mask": ["TOKEN"]}),
        ("utf-8", {"mask": ["TOKEN"], "patterns": ["ACME"]}),
        ("utf-8", {"patterns": [SECRET]}),
    ],
)
def test_whatever_its_encoding_and_its_patterns(project, encoding, gateway):
    project.env["TOKEN"] = SECRET
    tasks = [{"id": "a", "approve": True}]
    file = project.mission(MEND, goal=f"Use {SECRET}.", gateway=gateway, tasks=tasks)
    file.write_text(file.read_text(), encoding)
    assert project.engine("run", file, "--out", project.out).code == 5
    saved = (project.out / "mission.yaml").read_text(encoding)
    assert ("Use [masked:" in saved, "0123456789" in saved) == (True, False), saved
    project.engine("approve", project.out, "a")
    assert project.resume().code == 0
