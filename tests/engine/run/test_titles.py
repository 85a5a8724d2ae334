"""A commit's subject, and the worker's own account."""

import json

import pytest

from engine.journal.events import AttemptEnded, Outline
from engine.journal.state import Round, TaskState
from engine.text import title_of_prompt
from tests.support.missions import MEND, command, says


@pytest.mark.parametrize(
    ("prompt", "title"),
    [
        ("Make add add.", "Make add add."),
        ("Mend calc.py for v1.2. It subtracts.", "Mend calc.py for v1.2."),
        ("Keep accents, e.g. in names. Then test.", "Keep accents, e.g. in names."),
        ("Make the\r\n  parser strict. More.", "Make the parser strict."),
        ("\n# Crash on start\nIt dies.", "Crash on start"),
        ("1. Add a flag. 2. Test it.", "Add a flag."),
        ("Do these:\n- one\n- two", "Do these:"),
        ("Fix it\n\nand more", "Fix it"),
        ("修复加法。然后测试。", "修复加法。"),
        ("seven77, " * 20, ("seven77, " * 8)[:-2] + "…"),
        ("x" * 71 + " y", "x" * 71 + "…"),
        ("x" * 100, "x" * 71 + "…"),
        ("\x1b[31mRed\x1b[0m", "Red"),
    ],
)
def test_the_default_title(prompt, title):
    assert title_of_prompt(prompt) == title


def test_the_account_is_of_the_work_that_stands():
    ends = {"wrong": "failed", "a caveat": "passed", "resolved": "passed"}
    rounds = [
        Round(
            1,
            1,
            "",
            "",
            commit="c",
            last_message=text,
            ended=AttemptEnded(attempt=1, status=status),
        )
        for text, status in ends.items()
    ]
    assert TaskState(Outline(id="t"), "plain", rounds=rounds).account == "a caveat\n\nresolved"


@pytest.mark.slow
def test_the_account_reaches_people_and_no_judge(project):
    worker = f"{MEND}; echo 'I could not update the lock file'"
    judge = command(f"(cat; git log) | grep -q 'lock f[i]le' && exit 1; {says('pass')}")
    ran = project.run(worker, title="Mend\nthe sum", roles={"validator": judge})
    assert ran.code == 0, ran
    assert project.git("log", "-1", "--format=%s", ran.branch) == "Mend the sum\n"
    assert ran.task["account"] == "I could not update the lock file"
    assert ran.stdout.index("unverified") < ran.stdout.index("lock file")


@pytest.mark.slow
def test_a_planner_gives_titles(project):
    tasks = [
        {"id": "a", "prompt": "Do it.", "title": "Add ${{ item }}", "for_each": ["x"]},
        {"id": "b", "prompt": "Mend it. Be brief.", "title": "", "needs": ["a"]},
    ]
    planner = command(f"cat {project.path.name}.json")
    project.commit({f"{project.path.name}.json": json.dumps({"tasks": tasks})})
    ran = project.run(f"{MEND}; echo >> log", title="The whole", roles={"planner": planner})
    assert ran.code == 0, ran
    assert project.git("log", "-2", "--format=%s", ran.branch) == "Mend it.\nAdd x\n"
