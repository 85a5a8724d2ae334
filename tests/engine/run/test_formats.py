"""A run's folder from each released format opens, whole, and goes on.

Never write a sample again. A new format gets a new one, beside the old.
"""

import json
import shutil
from pathlib import Path

import pytest

from engine.journal.events import FORMAT

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_sample_is_read_and_resumed(project, version):
    """It is of a plain folder: one task passed on its second attempt, and one is held."""
    project.out = shutil.copytree(SAMPLES / f"format-{version}", project.root / "sample")
    then = json.loads((project.out / "result.json").read_text())
    now = json.loads(project.engine("status", project.out, "--json").stdout)
    for key in ("run", "status", "exit_code", "base", "head", "usage"):
        assert now[key] == then[key]
    for old, new in zip(then["tasks"], now["tasks"], strict=True):
        assert old.items() <= new.items()
    assert len(project.engine("verdicts", project.out).stdout.splitlines()) == 3
    assert "+++ b/first" in project.engine("diff", project.out).stdout

    (project.root / "folder").mkdir()
    assert project.engine("approve", project.out, "second").code == 0
    resumed = project.resume("--repo", project.root / "folder")
    assert resumed.code == 0, resumed
    assert "+++ b/second" in (project.out / "change.patch").read_text()


def test_a_later_format_and_a_damaged_line_are_refused_by_name(project):
    folder = shutil.copytree(SAMPLES / "format-1", project.root / "sample")
    journal = (folder / "events.jsonl").read_text()
    for text, cause in [
        (journal.replace('"format":1', f'"format":{FORMAT + 1}'), "later release"),
        (journal.replace('{"seq":5,', '{"seq":5'), "events.jsonl:5"),
    ]:
        (folder / "events.jsonl").write_text(text)
        ran = project.engine("status", folder)
        assert ran.code == 2, ran
        assert cause in ran.stderr
