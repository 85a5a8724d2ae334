"""Models that answer oddly: with silence, think blocks, calls as text, or roundabout values."""

import base64
import json
import struct
import sys

import pytest

from engine.gate.verdicts import Question
from missions.schema import plan_schema
from tests.support.model_server import Call, Reply, Status, call
from tests.workers.rig import FAIL, PASS, VERDICT
from tests.workers.wires import APIS, COMPLETED, PNG
from workers import Notice, SetupError, Shell, ToolCall
from workers.answers import NoAnswer, answer_in_message
from workers.arguments import conform
from workers.tools.textcalls import is_written_call
from workers.wire.jsontext import MAX_DEPTH, TooDeep, decode_object, decode_strictly

WRITE = call("write_file", path="a.txt", content="new")
GOOD, BAD = json.dumps(PASS), json.dumps(FAIL)
BARE = '{"name": "run", "arguments": {"command": "touch ran"}}'
WRITTEN = f"<tool_call>\n{BARE}\n</tool_call>"


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("silence", [Reply(), Reply(" \n", reasoning="Only a thought.")])
async def test_a_silent_worker_is_nudged_once_and_then_completes(rig, server, api, silence):
    server.strict = True
    server.queue("m", WRITE, silence, silence)
    run = await rig.run(rig.agent(model=rig.model(api=api)))
    assert (run.ended, len(server.requests)) == (COMPLETED, 3)
    assert [request.objection for request in server.requests] == [None] * 3
    *_, turn, nudge = server.requests[2].conversation
    assert "[No reply.]" in str(turn)
    assert (nudge["role"], "reply was empty" in str(nudge)) == ("user", True)


async def test_silence_in_the_last_allowed_turn_completes(rig, server):
    server.queue("m", WRITE, "<think>Done.</think>")
    assert (await rig.run(rig.agent(max_turns=2))).ended == COMPLETED


@pytest.mark.parametrize("nudge_was_saved", [True, False])
async def test_there_is_one_nudge_across_a_resume(rig, server, nudge_was_saved):
    history = rig.folder / "history"
    server.queue("m", WRITE, Reply(), Status(401), Reply())
    await rig.run(history=history)
    if not nudge_was_saved:
        history.write_text("".join(history.read_text().splitlines(keepends=True)[:-1]))
    for _ in range(2):
        assert (await rig.run(history=history)).ended == COMPLETED
    assert len(server.requests) == 4
    assert server.requests[3].body == server.requests[2].body


@pytest.mark.parametrize(("backend", "requests"), [("http", 2), ("single", 1)])
async def test_a_silent_judge_gives_no_verdict(rig, server, backend, requests):
    server.always("m", Reply())
    run = await rig.run(rig.agent(backend), answer=VERDICT)
    assert (run.ended, run.outcome.answer, len(server.requests)) == (COMPLETED, None, requests)
    assert "it is empty" in run.outcome.reason


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (f"<think>Hm.</think>{GOOD}", PASS),
        (f"\n<think>\n\n</think>\n\n```json\n{GOOD}\n```", PASS),
        (f"<think>{GOOD}</think>{BAD}", FAIL),
        (f"<think>{GOOD}</think>", None),
        (f"<think>{GOOD}", None),
        (f"Hm.</think>{GOOD}", None),
        (f"<think>a</think><think>b</think>{GOOD}", None),
        (f"<think>a<think>b</think>{GOOD}", None),
        (f"<think>It says </think>{GOOD}, but no.</think>{BAD}", None),
        (f"<think>a</think>So: {GOOD}", None),
        (f"Well. <think>a</think>{GOOD}", None),
    ],
)
async def test_one_leading_think_block_is_reasoning(rig, server, text, answer):
    server.always("m", text)
    assert (await rig.run(answer=VERDICT)).outcome.answer == answer


@pytest.mark.parametrize(
    ("text", "is_call"),
    [
        (WRITTEN, True),
        (f"Let me look.\n{WRITTEN}\nDone.", True),
        (f"Let me look. <tool_call>{BARE}", True),
        (f"```json\n{BARE}\n```", True),
        ("<tool_call>\n<function=run>\n<parameter=command>ls", True),
        ("<function=run><parameter=command>ls</parameter></function>", True),
        (f"[TOOL_CALLS][{BARE}]", True),
        ('[TOOL_CALLS]run[ARGS]{"command": "ls"}', True),
        ("The parser now reads <tool_call> tags.", False),
        ("<tool_call> tags are now parsed.", False),
        (f"It reads this: <tool_call>{BARE}</tool_call> and all like it.", False),
        (f"It now reads <tool_call>{BARE}</tool_call>", False),
        (f"Fixed: `<tool_call>{BARE}</tool_call>`", False),
        (f"It now reads:\n```xml\n{WRITTEN}\n```", False),
        (f"It now reads:\n\n    <tool_call>{BARE}</tool_call>", False),
        (json.dumps({"verdict": "fail", "summary": f"It drops: {WRITTEN}"}), False),
        ('{"name": "a package", "arguments": []}', False),
    ],
)
def test_a_written_call_is_told_from_a_quoted_one(text, is_call):
    assert is_written_call(text, ["run"]) == is_call


async def test_a_written_call_does_not_run_and_the_model_is_told(rig, server):
    server.queue("m", WRITTEN, WRITTEN, WRITE, WRITTEN, "Done.")
    run = await rig.run()
    assert (run.ended, run.outcome.text, run.outcome.reason) == (COMPLETED, "Done.", "")
    assert "as text, so it was not run" in server.requests[1].text
    assert [path.name for path in rig.checkout.iterdir()] == ["a.txt"]


async def test_the_user_is_told_of_a_model_that_only_writes_its_calls(rig, server):
    history = rig.folder / "history"
    server.queue("m", *[f"<think>Hm.</think>{WRITTEN}"] * 3, WRITE, *[WRITTEN] * 3)
    run = await rig.run(history=history)
    assert (run.ended, len(server.requests)) == (("failed", "provider"), 3)
    assert "tool calls as text" in run.outcome.reason
    resumed = await rig.run(history=history)
    assert resumed.ended == COMPLETED  # it did some work, which is worth judging
    assert "chat template" in resumed.of(Notice)[-1].text
    assert not (rig.checkout / "ran").exists()


def of(kind, **more):
    return {"type": kind, **more}


NUMBERS = of("array", items=of("integer"))
TREE = of("object", properties={"n": of("integer"), "x": {"$ref": "#/properties/x"}})


@pytest.mark.parametrize(
    ("schema", "given", "meant"),
    [
        (of("integer"), " 10", 10),
        (of("integer"), 10.0, 10),
        (of("integer"), '"10"', 10),
        (of("integer"), "1.5", "1.5"),
        (of("integer"), "true", "true"),
        (of("number"), "1e-1", 0.1),
        (of("number"), "NaN", "NaN"),
        (of("boolean"), "False", False),
        (of("boolean"), "maybe", "maybe"),
        (NUMBERS, '["1", 2.0]', [1, 2]),
        (NUMBERS, "[1, 2", "[1, 2"),
        (of("array", items=TREE), {"n": "1"}, [{"n": 1}]),
        (TREE, json.dumps({"x": json.dumps({"n": "1"}), "n": None}), {"x": {"n": 1}}),
        (of("object", additionalProperties=NUMBERS), {"a": "[1]"}, {"a": [1]}),
        ({"anyOf": [NUMBERS, of("null")]}, "null", None),
        ({"enum": [1, 2]}, "2", 2),
        (of("string"), '{"a": 1}', '{"a": 1}'),
        (of("string"), '"quoted"', '"quoted"'),
        (of("string"), "null", "null"),
        (of("string"), 7, 7),
        (of(["string", "array"]), "[1]", "[1]"),
        ({"anyOf": [NUMBERS, {"$ref": "#/missing"}]}, "[1]", "[1]"),
        ({"anyOf": [NUMBERS, {"$ref": "#/properties/x"}]}, "[1]", "[1]"),
        (of("array", items=of("string")), '["1", "[]"]', ["1", "[]"]),
        ({}, "[1]", "[1]"),
    ],
)
def test_a_value_with_one_meaning_is_taken(schema, given, meant):
    taken = conform({"x": given}, of("object", properties={"x": schema}))
    assert json.dumps(taken) == json.dumps({"x": meant})


def test_a_plan_is_taken_at_any_depth():
    checks = json.dumps([{"run": "true", "proof": "true"}])
    tasks = json.dumps([{"id": "1", "prompt": "[]", "needs": '["0"]', "checks": checks}])
    [task] = conform({"arguments": {"tasks": tasks}}, plan_schema())["tasks"]
    checks = [{"run": "true", "proof": True}]
    assert task == {"id": "1", "prompt": "[]", "needs": ["0"], "checks": checks}


async def test_built_in_tools_and_verdicts_take_roundabout_values(rig, server):
    (rig.checkout / "f").write_text("a\nb\n")
    finding = {"severity": "blocker", "message": "3"}
    verdict = call("verdict", **PASS, findings=json.dumps([finding | {"line": "3"}]))
    server.queue("m", call("read_file", path="f", offset="2", line_numbers="True"), verdict)
    run = await rig.run(answer=Question().answer(has_tools=True))
    assert server.requests[1].tool_results == ["2\tb"]
    assert run.outcome.answer["findings"] == [finding | {"line": 3}]


ECHO_SERVER = """
import json, sys
SCHEMA = {"type": "object", "properties": {
    "ids": {"type": "array", "items": {"type": "integer"}}, "text": {"type": "string"}}}
def echo(arguments):
    if "image" in arguments:
        return {"type": "image", "mimeType": "image/png", "data": arguments["image"]}
    return {"type": "text", "text": json.dumps(arguments)}
for line in sys.stdin:
    asked = json.loads(line)
    given = asked.get("params") or {}
    result = {
        "initialize": {"protocolVersion": given.get("protocolVersion"), "capabilities": {},
                       "serverInfo": {"name": "echo", "version": "1"}},
        "tools/list": {"tools": [{"name": "echo", "inputSchema": SCHEMA}]},
        "tools/call": {"content": [echo(given.get("arguments", {}))]},
    }.get(asked["method"])
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
"""


@pytest.mark.slow
async def test_an_mcp_tool_takes_roundabout_values_and_its_images_are_measured(rig, server):
    pytest.importorskip("mcp")
    (rig.checkout / "server.py").write_text(ECHO_SERVER)
    tall = base64.b64encode(PNG[:16] + struct.pack(">II", 1280, 9000)).decode()
    calls = [call("demo__echo", ids='["1"]', text="[1]"), call("demo__echo", image=tall)]
    server.queue("m", calls, "Done.")
    await rig.run(rig.agent(mcp={"demo": Shell(f"{sys.executable} server.py")}))
    echoed, refused = server.requests[1].tool_results
    assert echoed == '{"ids": [1], "text": "[1]"}'
    assert "1280x9000 pixels" in refused
    assert b"image_url" not in server.requests[1].body


def nested(depth):
    return "[" * depth + "]" * depth


def test_depth_is_limited_but_brackets_in_text_are_not():
    assert decode_strictly(nested(MAX_DEPTH))
    assert decode_object(json.dumps({"a": nested(600), "b": [[]] * 600}).encode())
    for depth in (MAX_DEPTH + 1, 600, 100_000):
        with pytest.raises(TooDeep):
            decode_strictly(nested(depth))
    assert decode_object(f'{{"a": {nested(600)}}}'.encode()) is None
    with pytest.raises(NoAnswer, match="nested more than"):
        answer_in_message(VERDICT, f'{{"verdict": "pass", "a": {nested(600)}}}')


def test_strings_inside_strings_cannot_nest_past_the_limit():
    lists = {"type": "array", "items": {"$ref": "#"}}
    given = json.loads("[" * 40 + json.dumps(nested(40)) + "]" * 40)
    assert conform(given, lists) == given


@pytest.mark.parametrize("tool", ["run", "verdict"])
@pytest.mark.parametrize("depth", [600, 5000])
async def test_a_deep_call_goes_back_to_the_model_and_into_no_event(rig, server, tool, depth):
    history = rig.folder / "history"
    deep = Call(tool, f'{{"verdict": "pass", "a": {nested(depth)}}}')
    server.queue("m", deep, Call("verdict", FAIL))
    run = await rig.run(answer=VERDICT, history=history)
    assert (run.outcome.answer, run.of(ToolCall)[0].arguments) == (FAIL, {})
    assert "nested more than 64 deep" in server.requests[1].tool_results[0]
    assert "[[[" not in history.read_text()


async def test_a_reply_that_holds_a_deep_call_as_an_object_is_not_retried(rig, server):
    server.always("m", Call("run", f'{{"a": {nested(600)}}}'))
    run = await rig.run(rig.agent(model=rig.model(api="gemini", retries=3)))
    assert (run.ended, run.of(ToolCall), len(server.requests)) == (("failed", "provider"), [], 1)
    assert "nested more than" in run.outcome.reason


@pytest.mark.parametrize("suffix", ["json", "yaml"])
@pytest.mark.parametrize("depth", [MAX_DEPTH, 600])
def test_a_script_with_a_deep_call_is_refused(rig, suffix, depth):
    script = rig.folder / f"script.{suffix}"
    deep = f'{{"tool": "run", "arguments": {{"a": {nested(depth)}}}}}'
    script.write_text(f'{{"turns": [{{"calls": [{deep}]}}]}}')
    with pytest.raises(SetupError, match="nested more than 64 deep"):
        rig.agent("script", script=script)
