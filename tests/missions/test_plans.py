import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from missions import MissionError, load_mission, parse_mission, parse_plan, render_plan
from tests.missions.samples import FULL, SMALL, load

PLAN = [
    {"id": "a", "prompt": "One: do it.\n  Then stop.\n", "needs": [], "lock": None, "paths": []},
    {"id": "1", "prompt": "true", "needs": ["a"], "checks": [{"run": "! grep x", "proof": True}]},
    {"id": "fan", "prompt": "${{ item }}", "for_each": ["x", "null"], "optional": False},
]


def refusals(tasks, mission=SMALL):
    with pytest.raises(MissionError) as caught:
        parse_plan(tasks, load(mission))
    return [str(fault) for fault in caught.value.faults]


def test_faults_name_the_task_and_key():
    assert refusals([{"id": "a", "prompt": "p", "need": "b"}, {"prompt": "p", "needs": ["z"]}]) == [
        "plan: tasks[a].need: unknown key `need`; did you mean `needs`?",
        "plan: tasks[1]: the key `id` is missing",
        "plan: tasks[1].needs[0]: unknown task `z`; expected one of a",
    ]


@pytest.mark.parametrize(
    ("extra", "where"),
    [
        ({"worker": {"backend": "command", "command": "x"}}, "a].worker"),
        ({"tests": {"may_change": True}}, "a].tests"),
        ({"tests": {"paths": []}}, "a].tests"),
        ({"optional": True}, "a].optional"),
        ({"setup": "rm -r tests"}, "a].setup"),
        ({"checks": {"name": "make test", "run": "true"}}, "a].checks.name"),
        ({"checks": [{"run": "x", "allow_preexisting": True}]}, "a].checks[0].allow_preexisting"),
        ({"id": "repair"}, "repair].id"),
        ({"sandbox": {"kind": "none"}}, "a].sandbox"),
        ({"prompt": ""}, "a].prompt"),
        ({"prompt": "\ud800"}, "a].prompt"),
        ({"paths": "../x"}, "a].paths"),
    ],
)
def test_a_plan_cannot_loosen_the_mission(extra, where):
    assert refusals([{"id": "a", "prompt": "p", **extra}])[0].startswith(f"plan: tasks[{where}: ")


def test_a_plan_may_set_up_its_own_checks():
    mission = load("goal: g\nroles: {validator: {}}")
    [task] = parse_plan([{"id": "a", "prompt": "p", "setup": "npm ci", "tests": {}}], mission)
    assert (task.setup.script, task.tests) == ("npm ci", None)


@pytest.mark.parametrize("tasks", [None, [], "[]", {"id": "a"}])
def test_a_plan_is_a_list(tasks):
    assert "a list of at least one task" in refusals(tasks)[0]


def test_a_rendered_plan_is_the_same_mission_from_anywhere():
    mission = load(FULL, inputs={"version": "${{ odd }}"})
    saved = parse_mission(render_plan(mission, PLAN).encode(), "/elsewhere/plan.yaml")
    roles = attrs.evolve(mission.roles, planner=None)
    assert saved == attrs.evolve(mission, roles=roles, tasks=parse_plan(PLAN, mission))
    assert mission.fault(("roles", "planner"), "").line == FULL.split("planner")[0].count("\n") + 1


def test_a_rendered_plan_names_its_repository(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "ci").mkdir()
    (tmp_path / "ci/m.yaml").write_text(SMALL)
    text = render_plan(load_mission(tmp_path / "ci/m.yaml"), PLAN)
    assert load(text).repo == tmp_path.resolve()


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0$") | st.just("\n")))
def test_any_prompt_survives_rendering(prompt):
    tasks = [{"id": "a", "prompt": prompt + "x" + prompt}]
    assert load(render_plan(load(SMALL), tasks).encode()).tasks == parse_plan(tasks, load(SMALL))
