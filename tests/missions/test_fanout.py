from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pathspec import GitIgnoreSpec

from missions import MissionError, expand_task
from tests.missions.samples import load

FAN = """\
goal: g
inputs: {v: x}
checks: test all
tasks:
  - id: fan
    for_each: {run: ls}
    prompt: ${{ inputs.v }}|${{ item }}
    criteria: ["${{ item }} builds."]
    lock: l-${{ item }}
    setup: install ${{ item }}
    checks: test ${{ item }}
    paths: ${{ item }}/**
    tests: {may_change: "${{ item }}/test_*.py"}
    worker: {backend: script, script: "turns/${{ item }}.yaml", instructions: "${{ item }}"}
"""


def expand(items):
    return expand_task(load(FAN).tasks[0], items)


def test_an_item_fills_every_part():
    one, two = expand(["./a b/", "c", "c"])
    assert (one.id, one.group, one.item, one.for_each) == ("fan[./a b/]", "fan", "./a b/", None)
    assert (one.paths, one.tests.may_change) == (("./a b/**",), ("./a b/test_*.py",))
    assert (two.prompt, two.lock, two.setup.text) == ("x|c", "l-c", "install c")
    assert (two.checks[0].name, list(two.checks[0].run.env.values())) == ("test c", ["c"])
    assert two.worker.script == Path("/work dir/ci/turns/c.yaml")
    assert two.worker.instructions == "c"
    assert two.criteria == ("c builds.",)


def test_an_item_cannot_take_the_name_of_a_mission_check():
    assert expand(["all"])[0].checks[0].name == "test all (2)"


_MARKISH = st.lists(st.sampled_from(["$", "{", "}", "'", " ", "${{", "${{ item }}", "a"])).map(
    "".join
)


@given(_MARKISH, _MARKISH)
def test_a_value_is_never_expanded_again(value, item):
    [task] = expand_task(load(FAN, inputs={"v": value}).tasks[0], [f"i{item}"])
    assert task.prompt == f"{value}|i{item}"
    assert list(task.setup.env.values()) == [f"i{item}"]


@pytest.mark.parametrize("item", ["[id]", "*", "a?", "!a", "#a", "a\\b", "**"])
def test_an_item_is_literal_in_a_glob(item):
    spec = GitIgnoreSpec.from_lines(expand([item])[0].paths)
    assert spec.match_file(f"{item}/file")
    assert not any(spec.match_file(f"{other}/file") for other in ("i", "a", "ab"))


@pytest.mark.parametrize("item", ["../up", "/etc", "", "a\0b"])
def test_unusable_items(item):
    with pytest.raises(MissionError, match="task fan: for the item"):
        expand([item])


@pytest.mark.parametrize(
    ("items", "ids"),
    [
        ("[{v: 1.10, name: a}, {v: 2, name: b}]", ["t[a]", "t[b]"]),
        ("[{v: 1.10, os: x}, {v: 2, os: x}]", ["t[1.10]", "t[2]"]),
        ("[{v: 1.10, os: x}, {v: 1.10, os: y}]", ["t[1.10,x]", "t[1.10,y]"]),
    ],
)
def test_mappings_as_items(items, ids):
    text = "goal: g\nchecks: x\ntasks: {id: t, prompt: '${{ item.v }}', for_each: " + items + "}"
    [task] = load(text).tasks
    tasks = expand_task(task, task.for_each.items)
    assert [each.id for each in tasks] == ids
    assert tasks[0].prompt == "1.10"
    assert tasks[0].item.startswith('{"v": "1.10", ')
