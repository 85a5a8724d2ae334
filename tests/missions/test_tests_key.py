"""The key `tests`, on the mission and on tasks."""

import pytest

from missions import MissionError, Tests, expand_task, parse_plan
from tests.missions.samples import SMALL, load


def with_tests(missions, tasks="{}"):
    return load(f"{SMALL}\ntests: {missions}\ntasks: [{{id: a, tests: {tasks}}}]\n")


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ("{may_change: true}", Tests(may_change=True, waivers="never", definition=("rules",))),
        (
            "{waivers: approve, definition: more}",
            Tests(waivers="approve", definition=("rules", "more")),
        ),
    ],
)
def test_a_task_inherits_all_but_may_change(own, expected):
    mission = with_tests("{waivers: never, definition: [rules], may_change: [x]}", own)
    assert mission.tasks[0].tests == expected


def test_an_item_in_a_definition_is_no_pattern():
    task = "{id: a, for_each: ['[x]'], tests: {definition: '${{ item }}/rules'}}"
    (written,) = load(f"{SMALL}\ntasks: [{task}]\n").tasks
    (expanded,) = expand_task(written, ["[x]"])
    assert expanded.tests.definition == (r"\[x\]/rules",)


@pytest.mark.parametrize(
    ("missions", "tasks", "remedy"),
    [
        ("{paths: [], waivers: never}", "{may_change: true}", "may_change"),
        ("{paths: []}", "{waivers: judges}", "may_change"),
        ("{waivers: approve}", "{paths: []}", "may_change"),
        *(
            (f"{{waivers: {typed}}}", "{}", "never, judges, approve")
            for typed in ("no", "true", "off", "none", "[judges]", "")
        ),
        ("{waivers: judge}", "{}", "`judges`"),
    ],
)
def test_a_wrong_setting_is_one_fault_with_a_remedy(missions, tasks, remedy):
    with pytest.raises(MissionError) as raised:
        with_tests(missions, tasks)
    (fault,) = raised.value.faults
    assert remedy in fault.message


@pytest.mark.parametrize("tests", [{"waivers": "judges"}, {"definition": ["x"]}])
def test_a_plan_may_not_set_them(tests):
    with pytest.raises(MissionError, match="a plan may not"):
        parse_plan([{"id": "a", "prompt": "p", "tests": tests}], load(SMALL))


@pytest.mark.parametrize(
    "keys",
    [{"tests": {"waivers": "judges"}}, {"tasks": [{"id": "a", "tests": {"waivers": "judges"}}]}],
)
def test_judges_need_a_judge(project, keys):
    ran = project.run("true", **keys)
    assert (ran.code, "roles.validator" in ran.stderr) == (2, True), ran
