import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from missions import mission_schema, parse_plan, plan_schema
from missions.reader import read_tree
from missions.tree import to_data
from tests.missions.samples import FULL, SMALL, load

MANUAL = Path(__file__).parents[2] / "docs/mission-file.md"


def is_valid(text):
    data = to_data(read_tree(text.encode(), "f")[0])
    return Draft202012Validator(mission_schema()).is_valid(data)


def all_properties():
    schema = mission_schema()
    return [
        pair for each in (schema, *schema["$defs"].values()) for pair in each["properties"].items()
    ]


def test_the_schema_accepts_what_the_loader_does():
    Draft202012Validator.check_schema(json.loads(json.dumps(mission_schema())))
    assert is_valid(FULL)
    assert is_valid(SMALL + "x-anchors: [1]")


@pytest.mark.parametrize(
    "line", ["cheks: x", "limits: {time: soon}", "roles: {worker: {backend: x}}", "tasks: [{}]"]
)
def test_the_schema_refuses_mistakes(line):
    assert not is_valid(SMALL + line)


def test_every_key_is_described_and_in_the_manual():
    manual = MANUAL.read_text()
    for key, schema in all_properties():
        assert schema["description"]
        assert re.search(rf"[`{{ ]{key}[`:,}}]", manual), key


def test_the_missions_in_the_manual_load():
    examples = re.findall(r"```yaml\n(goal:.*?)```", MANUAL.read_text(), re.S)
    assert examples
    assert all(load(text).goal and is_valid(text) for text in examples)


def test_the_plan_schema_is_plain_and_leads_to_valid_plans():
    schema = plan_schema()
    assert not re.search(r'anyOf|oneOf|\$ref|"type": \[', json.dumps(schema))
    task = {"id": "a", "prompt": "p", "needs": [], "paths": ["src"], "lock": "l", "for_each": ["x"]}
    task |= {"checks": [{"run": "x", "name": "n", "proof": True}], "criteria": ["It is so."]}
    task |= {"title": "T"}
    assert task.keys() == schema["properties"]["tasks"]["items"]["properties"].keys()
    Draft202012Validator(schema).validate({"tasks": [task]})
    assert parse_plan([task], load(SMALL))[0].checks[0].proof


def test_a_plan_may_fill_unused_fields_with_blanks():
    task = {
        "id": "a",
        "prompt": "p",
        "lock": "",
        "for_each": [],
        "checks": [{"run": "x", "name": ""}],
    }
    [parsed] = parse_plan([task], load(SMALL))
    assert (parsed.lock, parsed.for_each, parsed.checks[0].name) == (None, None, "x")
