"""Failure codes, in `result.json` and in the manual."""

import re
from pathlib import Path
from typing import get_args

import pytest

from engine.journal.failures import Code, Failure

MANUAL = Path(__file__).parents[3] / "docs/results.md"


def test_the_manual_has_every_code_with_its_status():
    section = MANUAL.read_text().partition("## Failure codes")[2].partition("\n## ")[0]
    documented = re.findall(r"^\| `(\w+)` \| `(\w+)` \| \S", section, re.MULTILINE)
    statuses = {code: Failure(code, "").status for code in get_args(Code)}
    statuses["need_not_met"] = "skipped"  # only a task can end so
    assert sorted(documented) == sorted(statuses.items())


@pytest.mark.slow
def test_the_run_the_task_the_step_and_the_check_each_have_a_code(project):
    ran = project.run("touch other", limits={"attempts": 1})
    (check,) = ran.task["checks"]
    holders = (ran.result, ran.task, ran.task["steps"][-1], check)
    assert [each["code"] for each in holders] == ["check_failed"] * 4
