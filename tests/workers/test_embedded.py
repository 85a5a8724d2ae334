"""Embedded models: the grammar that holds them, and the life of their process."""

import json

import attrs
import jsonschema
import psutil
import pytest
import trio

import workers
from tests.support.parts import need_part
from tests.workers.gateway.door import open_door
from tests.workers.rig import PASS, VERDICT, finish
from workers.embedded.jobs import job_for, message_for
from workers.models import Model
from workers.wire.messages import Assistant, Call, Result, Setting, ToolSpec, User
from workers.wire.registry import WIRES

LOOK = ToolSpec("look", "Look.", {"properties": {"at": {"type": "string"}}, "required": ["at"]})
JUDGE = Setting(system="Judge.", tools=(LOOK, VERDICT.tool), answer=VERDICT.tool)


def request(setting, looks=0):
    composer = WIRES["embedded"].composer(Model(label="m", base_url="", name="m"), setting)
    composer.add(User("Go."))
    for number in range(looks):
        composer.add(Assistant(calls=(Call(f"c{number}", "look", '{"at":"x"}'),)))
        composer.add(Result(f"c{number}", "look", "Nothing."))
    return json.loads(composer.request().render(None))


def may_call(body, tool, **arguments):
    grammar = jsonschema.Draft202012Validator(job_for(body)["schema"])
    return grammar.is_valid({"tool": tool, "arguments": arguments})


def test_a_judge_can_only_make_valid_calls_and_must_answer_once_it_repeats_itself():
    fresh, lost = request(JUDGE, looks=1), request(JUDGE, looks=2)
    assert may_call(fresh, "look", at="y")
    assert not may_call(fresh, "look")
    assert not may_call(fresh, "verdict", verdict="maybe")
    assert not may_call(fresh, "finish", message="Looks fine.")
    assert not may_call(lost, "look", at="y")
    assert may_call(lost, "verdict", verdict=PASS["verdict"])


def test_a_judge_whose_call_never_ended_must_answer():
    body = request(JUDGE)
    body["messages"].append({"role": "assistant", **message_for(body, '{"tool":"look","argu')})
    assert not may_call(body, "look", at="y")


def test_a_worker_ends_by_a_call_that_becomes_its_last_message():
    body = request(Setting(system="Work.", tools=(LOOK,)))
    assert may_call(body, "finish", message="Done.")
    said = message_for(body, '{"tool":"finish","arguments":{"message":"Done."}}')
    assert said == {"content": "Done."}


def test_a_client_may_send_text_in_parts_and_gets_calls_in_the_apis_own_form():
    parts = [{"type": "text", "text": "Go "}, {"type": "text", "text": "on."}]
    body = {
        "messages": [{"role": "user", "content": parts}],
        "tools": [{"type": "function", "function": {"name": "look"}}],
        "response_format": None,
    }
    assert job_for(body)["messages"][-1] == {"role": "user", "content": "Go on."}
    [call] = message_for(body, '{"tool":"look","arguments":{}}')["tool_calls"]
    assert call.pop("id")
    assert call == {"index": 0, "type": "function", "function": {"name": "look", "arguments": "{}"}}


@pytest.mark.parametrize(
    "messages", [[{}], "Go.", [{"role": "user", "content": [{"type": "image_url"}]}]]
)
async def test_a_request_that_it_cannot_take_is_refused_before_it_loads(rig, messages):
    async with open_door(rig) as door:
        model = attrs.evolve(door.grant.models[0], api="embedded", name=str(rig.folder))
        await door.service.set_policy([attrs.evolve(door.grant, models=(model,))])
        body = {"model": "m", "messages": messages}
        response = await door.client.post("/v1/chat/completions", json=body)
        assert (response.status_code, hosts()) == (400, [])


def hosts():
    return [child for child in psutil.Process().children() if "host.py" in str(child.cmdline())]


@pytest.mark.slow
async def test_sessions_share_one_process_which_ends_with_them(rig):
    pytest.importorskip("mistralrs")
    file = need_part("llama/model.gguf")
    model = workers.resolve_model("m", {}, {"api": "embedded", "name": file.name}, file.parent)
    agent = rig.agent("single", model=model)
    async with rig.session(agent, prompt="Count to 1000.") as one, rig.session(agent) as two:
        while not rig.entries and one.outcome is None:  # until it has loaded, and is asked
            await trio.sleep(0.05)
        assert len(hosts()) == 1
        for session in (one, two):
            session.abort()
        assert [(await finish(session)).ended for session in (one, two)] == [("aborted", None)] * 2
    assert hosts() == []


@pytest.mark.slow
async def test_a_model_that_cannot_be_loaded_says_so(rig):
    pytest.importorskip("mistralrs")
    (rig.folder / "config.json").write_text("{}")
    model = workers.resolve_model(f"embedded/{rig.folder}", {})
    run = await rig.run(rig.agent("single", model=model))
    assert run.ended == ("failed", "provider")
    assert "could not be loaded" in run.outcome.reason
    assert hosts() == []
