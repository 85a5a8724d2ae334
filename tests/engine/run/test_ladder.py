"""A list of workers, of which attempt n uses the nth."""

import json

import pytest

from engine.agents.roles import ResolvedRoles
from engine.errors import Refusal
from engine.journal.events import AttemptEnded, Outline
from engine.journal.recorder import WarningsOnly
from engine.journal.state import Round, TaskState
from engine.preflight.gateway import open_run_gateway
from engine.preflight.prepare import Options
from engine.remote.wire import decode, encode
from engine.run.stuck import way_out
from missions import MissionError, Role, Roles, Task, expand_task, parse_mission
from tests.support.missions import FIX, command
from tests.support.model_server import Reply, Tokens

LOCAL = {"base_url": "http://127.0.0.1:9"}


def mission_with(worker, **keys):
    models = dict.fromkeys("abc", LOCAL)
    data = {"goal": "g", "checks": ["true"], "models": models, "roles": {"worker": worker}, **keys}
    return parse_mission(json.dumps(data, indent=1).encode(), "mission.yaml")


def resolved(mission, *overrides):
    return ResolvedRoles(mission, overrides, lambda path: path)


def test_the_released_names_give_the_first_rung():
    own = [{"model": "b"}, {"model": "${{ item }}"}]
    mission = mission_with(
        [{"model": "a"}, {"model": "b"}], tasks=[{"id": "t", "for_each": ["c"], "worker": own}]
    )
    (task,) = expand_task(mission.tasks[0], ["c"])
    assert (mission.roles.worker.model, task.worker.model) == ("a", "b")
    assert [role.model for role in task.ladder] == ["b", "c"]
    assert decode(json.loads(json.dumps(encode(task))), Task) == task
    assert Roles(worker=Role()).ladder == (Role(),)


@pytest.mark.parametrize(
    ("overrides", "models"), [((), "abb"), (("worker=c",), "ccc"), (("c",), "ccc")]
)
def test_the_rung_of_each_attempt(overrides, models):
    roles = resolved(mission_with([{"model": "a"}, {"model": "b"}]), *overrides)
    assert "".join(roles.worker_for(Task(id="t"), n).model for n in (1, 2, 3)) == models
    assert len(roles.all) == len(set(models))


@pytest.mark.parametrize(
    "second",
    [{"model": "nope"}, {"backend": "single", "model": "a"}, "b", None],
)
def test_a_fault_of_a_later_rung_is_found(second):
    ladder = [{"model": "a"}, second] if second else []
    with pytest.raises(MissionError):
        resolved(mission_with(ladder))


@pytest.mark.parametrize(
    ("attempt", "rungs", "last", "started_over", "expected"),
    [
        (2, 1, 5, False, "end"),
        (2, 3, 3, False, "climb"),
        (2, 3, 2, False, "end"),
        (2, 2, 3, False, "start_over"),
        (3, 2, 3, False, "end"),
        (3, 2, 9, True, "end"),
    ],
)
def test_the_way_out_of_being_stuck(attempt, rungs, last, started_over, expected):
    ended = AttemptEnded(attempt=attempt - 1, status="failed", start_over=started_over)
    rounds = [Round(1, attempt - 1, "onto", "start", ended=ended)]
    task = TaskState(Outline(id="t"), "sole", rounds=rounds, attempts=attempt - 1)
    assert way_out(task, rungs, last) == expected


@pytest.mark.slow
def test_a_stuck_task_climbs_and_starts_over_and_each_rung_has_its_cost(project, server):
    done = Reply(text="Done.", usage=Tokens(1000, 0))
    server.always("cheap", done)
    server.queue("dear", done, Reply(calls=[FIX], usage=Tokens(1000, 0)), done)
    models = {
        name: {"base_url": server.url, "price": {"input": price, "output": price}}
        for name, price in (("cheap", 1), ("dear", 10))
    }
    ladder = [command("echo wrong > dead-end"), *({"model": name} for name in models)]
    ran = project.run(models=models, roles={"worker": ladder}, limits={"attempts": 4})
    assert ran.code == 0, ran
    assert project.changed(ran.branch) == ["calc.py"]
    assert "Attempt 3: " in server.requests_for("dear")[1].body.decode()
    used = [(each["attempts"], each["did_the_work"]) for each in ran.task["rungs"]]
    assert used == [([1], False), ([2], False), ([3, 4], True)]
    assert "dead-end" in project.engine("diff", project.out, "--attempt", "3").stdout
    assert [each["usage"]["cost_usd"] for each in ran.task["rungs"][1:]] == [0.001, 0.03]
    assert "0.0300, did the work" in (ran.folder / "summary.md").read_text()


async def test_each_rung_needs_a_price_under_a_cost_limit():
    models = {"a": LOCAL, "dear": {"base_url": "https://models.invalid"}}
    ladder = [{"model": name} for name in models]
    mission = mission_with(ladder, models=models, limits={"cost": 1})
    with pytest.raises(Refusal, match="dear has no known price"):
        async with open_run_gateway(mission, resolved(mission), Options(), WarningsOnly([])):
            pass
