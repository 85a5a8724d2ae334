"""Waivers that a person rules on: `tests.waivers: approve`."""

import json

import pytest

from tests.support.missions import command, says

pytestmark = pytest.mark.slow
# A script is quicker than a test runner, and is ruled on in the same way.
FILES = {"shop.py": "FEE = 3\n", "ci/limit.sh": "test $(wc -l < shop.py) -le 1\n"}
GROW = "echo >> shop.py; sed -i 's/-le 1/-le 2/' ci/limit.sh"
BY_A_PERSON = {"checks": ["sh ci/limit.sh"], "tests": {"waivers": "approve"}}


@pytest.fixture
def shop(project):
    project.commit(FILES)
    return project


def approve(project, task):
    return project.engine("approve", project.out, task)


def test_an_early_approval_grants_nothing_and_one_that_saw_the_waiver_serves_for_both(shop):
    go = shop.root / "shared/go"
    go.parent.mkdir()
    process = shop.start_run(
        f"until [ -e {go} ]; do sleep 0.1; done; {GROW}",
        tasks=[{"id": "fee", "approve": True}],
        sandbox={"read": [str(go.parent)]},
        **BY_A_PERSON,
    )
    shop.wait_for("attempt.started")
    assert approve(shop, "fee").code == 0
    shop.wait_for("message")
    go.touch()
    ran = shop.finish(process)
    assert (ran.code, ran.task["code"], ran.branch) == (5, "awaiting_approval", None), ran
    assert "script ci/limit.sh" in shop.engine("status", shop.out).stdout
    assert shop.resume().code == 5

    assert "script ci/limit.sh" in approve(shop, "fee").stdout
    ran = shop.resume()
    assert (ran.code, len(ran.events("attempt.started"))) == (0, 1), ran
    assert shop.changed(ran.branch) == ["ci/limit.sh", "shop.py"]


def test_a_live_approval_holds_for_a_later_task_and_the_final_gate(shop):
    go = shop.root / "shared/go"
    go.parent.mkdir()
    worker = f"""case $ENGINE_TASK in
        fee) {GROW};;
        slow) until [ -e {go} ]; do sleep 0.1; done; touch slow;;
        later) touch later;;
    esac"""
    tasks = [{"id": "fee"}, {"id": "slow"}, {"id": "later", "needs": ["fee"]}]
    process = shop.start_run(worker, tasks=tasks, sandbox={"read": [str(go.parent)]}, **BY_A_PERSON)
    shop.wait_for("approval.requested", task="fee")
    assert approve(shop, "slow").code == 2
    assert approve(shop, "fee").code == 0
    shop.wait_for("merge.ended")
    go.touch()
    ran = shop.finish(process)
    assert (ran.code, list(ran.tasks)) == (0, ["fee", "slow", "later"]), ran
    assert len(ran.events("approval.requested")) == 1


def test_a_review_is_held_as_main(shop):
    file = shop.mission(file=shop.path / "mission.yaml", repo=None, **BY_A_PERSON)
    shop.commit({})
    shop.git("checkout", "-qb", "fee")
    shop.commit({"shop.py": "FEE = 3\n\n", "ci/limit.sh": FILES["ci/limit.sh"].replace("1", "2")})

    for answer, code, why in (("approve", 0, None), ("reject", 1, "rejected")):
        ran = shop.engine("review", file, "--base", "main", "--out", shop.new_out())
        assert (ran.code, ran.statuses) == (5, {"main": "paused"}), ran
        assert shop.engine(answer, shop.out, "main").code == 0
        ran = shop.resume()
        assert (ran.code, ran.result["code"]) == (code, why), ran
    ran = shop.resume("--retry-failed")
    assert (ran.code, ran.result["code"]) == (1, "rejected"), ran


def only_at_the_final_gate(shop, *more_tasks):
    """The task that loosens the limit does not run the check that reads it."""
    base = shop.git("rev-parse", "HEAD").strip()
    worker = f"""case $ENGINE_TASK in
        grow) {GROW};;
        own) touch own;;
        repair) grep -q 'Keep it short' && git checkout -q {base} -- ci shop.py;;
        *) exit 1;;
    esac"""
    tasks = [{"id": "own", "checks": ["sh ci/limit.sh"]}, {"id": "grow", "needs": ["own"]}]
    ran = shop.run(
        worker,
        checks=["true"],
        tasks=[*tasks, *more_tasks],
        tests={"waivers": "approve"},
        roles={"validator": command(says("pass"))},
        limits={"attempts": 1},
    )
    assert (ran.code, ran.statuses["repair"]) == (5, "paused"), ran
    assert "ci/limit.sh" in ran.tasks["repair"]["reason"]
    return ran


def test_a_waiver_of_the_final_gate_alone_is_held_with_no_worker_and_no_second_verdict(shop):
    held = only_at_the_final_gate(shop, {"id": "extra", "optional": True})
    sessions, head = len(held.events("session.started")), held.result["head"]
    assert "ci/limit.sh" in approve(shop, "repair").stdout
    ran = shop.resume("--retry-failed")
    assert (ran.code, ran.result["head"], ran.statuses["extra"]) == (0, head, "failed"), ran
    assert len(ran.events("session.started")) == sessions
    assert json.loads(shop.engine("status", shop.out, "--json").stdout)["status"] == "passed"


def test_a_rejection_fails_it_and_a_retry_tells_the_worker_why(shop):
    only_at_the_final_gate(shop)
    assert shop.engine("reject", shop.out, "repair", "Keep it short").code == 0
    ran = shop.resume()
    assert (ran.code, ran.result["code"]) == (1, "rejected"), ran
    ran = shop.resume("--retry-failed")
    assert (ran.code, shop.changed(ran.branch)) == (0, ["own"]), ran
