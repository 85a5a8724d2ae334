"""How far a grant reaches, and what a task's `may_change` frees for later gates."""

import pytest

from tests.engine.gate.kit import ONCE
from tests.engine.waivers.kit import FILES, HONEST, judged

pytestmark = pytest.mark.slow


def in_a_row(**scripts):
    """A worker with a script for each task, and tasks that each need the one before."""
    arms = "".join(f"{name}) {script};;\n" for name, script in scripts.items())
    names = list(scripts)
    tasks = [{"id": name, "needs": names[:number][-1:]} for number, name in enumerate(names)]
    return f"case $ENGINE_TASK in\n{arms}esac", tasks


def asked_about(ran):
    """The tests that each gate's judge was asked about."""
    names = {
        (found.get("task"), waiver["id"]): waiver["name"].partition("::")[2]
        for found in ran.events("waivers.found")
        for waiver in found["waivers"]
    }
    return {
        verdict.get("task"): [names[verdict.get("task"), each["id"]] for each in verdict["waivers"]]
        for verdict in ran.events("verdict")
    }


def test_a_grant_is_for_that_test_and_that_text(project):
    project.commit({"calc.py": None, "tests/test_calc.py": None, **FILES})
    worker, tasks = in_a_row(
        fee=HONEST,
        comment="echo '# The end.' >> tests/test_fee.py",
        neighbour="sed -i 's/ 7/ 8/' shop.py tests/test_fee.py",
        again="sed -i 's/ 4/ 5/' shop.py tests/test_fee.py",
    )
    ran = project.run(worker, tasks=tasks, limits=ONCE, **judged())
    assert ran.code == 0, ran
    assert asked_about(ran) == {
        "fee": ["test_flat"],
        "comment": [],
        "neighbour": ["test_tax"],
        "again": ["test_flat"],
        None: [],
    }


def test_a_script_that_one_task_was_free_to_change_is_the_old_form_for_the_rest(project):
    project.commit({"ci/limit.sh": "test -e done && test $(wc -l < calc.py) -le 2\n"})
    worker, tasks = in_a_row(
        loosen="sed -i 's/-le 2/-le 3/' ci/limit.sh; echo >> calc.py",  # the check is still excused
        finish="touch done",
        further="sed -i 's/-le 3/-le 4/' ci/limit.sh; echo >> calc.py",
    )
    tasks[0]["tests"] = {"may_change": ["ci/limit.sh"]}
    tasks[2]["optional"] = True
    keys = {"checks": ["sh ci/limit.sh"], "tests": {"waivers": "never"}, "limits": ONCE}
    ran = project.run(worker, tasks=tasks, **keys)
    assert (ran.code, ran.tasks["further"]["code"]) == (0, "waiver_needed"), ran
