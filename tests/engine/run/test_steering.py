"""Messages that come before the run has listed its tasks."""

import pytest

from tests.support.missions import FIX
from tests.support.model_server import call


@pytest.mark.slow
def test_an_early_say_reaches_its_task_and_a_mistyped_one_draws_a_warning(project, server):
    server.always("planner", "I have no plan.")
    roles = {"planner": {"model": "planner"}, "worker": {"model": "worker"}}
    assert project.run(models=server, roles=roles, limits={"attempts": 1}).code == 3
    for task in ("mend", "mnd"):
        assert project.engine("say", project.out, task, f"A word for {task}.").code == 0

    server.queue("planner", call("plan", tasks=[{"id": "mend", "prompt": "Mend it."}]))
    server.queue("worker", FIX, call("run", command="sleep 1"), "Done.")
    ran = project.resume()
    assert ran.code == 0, ran
    assert [event["task"] for event in ran.events("message")] == ["mend"]
    assert any("no task 'mnd'" in event["text"] for event in ran.events("run.warning"))
