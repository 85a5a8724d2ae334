"""The pure parts of reading a reply."""

import json
import random
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model_server.replies import sse
from workers import Text, resolve_model
from workers.wire.failures import SendFailure, classify
from workers.wire.jsontext import decode_object
from workers.wire.lines import LineSplitter
from workers.wire.messages import Call, Result, Setting, User
from workers.wire.registry import WIRES
from workers.wire.schemas import portable
from workers.wire.sse import SSEDecoder

FRAGMENTS = [b"data:", b"data: x", b"\r", b"\n", b"\r\n", b": note", b"event: e", "\u2028".encode()]
streams = st.lists(st.sampled_from(FRAGMENTS), max_size=40).map(b"".join)
cuts = st.lists(st.integers(0, 200)).map(sorted)


def fed(decoder, data, places):
    chunks = [data[a:b] for a, b in zip([0, *places], [*places, len(data)], strict=True)]
    return [item for chunk in chunks for item in decoder.feed(chunk)]


@given(streams, cuts)
def test_events_do_not_depend_on_how_bytes_are_split(data, places):
    assert fed(SSEDecoder(), data, places) == SSEDecoder().feed(data)


@given(streams, cuts)
def test_long_lines_are_marked_however_bytes_are_split(data, places):
    data += b"\n"
    expected = [line if len(line) <= 10 else None for line in data.splitlines()]
    assert fed(LineSplitter(10), data, places) == expected


def test_data_lines_join_and_comments_vanish():
    assert SSEDecoder().feed(b": hi\n\ndata: a\r\ndata:b\r\rdata: unended") == [b"a\nb"]


@given(st.lists(st.sampled_from(["{", "}", '"a":', "1", "[]", " ", "\n", "\f", "x"]), max_size=7))
def test_an_object_is_read_just_as_the_standard_library_reads_it(pieces):
    for text in ("".join(pieces), "{}" + "".join(pieces), "".join(pieces) + "{}"):
        expected = None
        with suppress(ValueError):
            expected = json.loads(text)
        assert decode_object(text.encode()) == (expected if isinstance(expected, dict) else None)


def test_the_text_of_one_chunk_is_joined_but_never_with_reasoning():
    deltas = [{"reasoning": "a"}, {"reasoning": "b"}, {"content": "c"}, {"content": "d"}]
    chunk = b"".join(sse({"choices": [{"delta": delta}]}) for delta in deltas)
    assert WIRES["chat"].reader().feed(chunk) == [Text("ab", reasoning=True), Text("cd")]


@pytest.mark.parametrize("piece", [b"x" * 30, b"data: " + b"x" * 30 + b"\n"])
def test_an_endless_event_is_refused(piece):
    with pytest.raises(SendFailure, match="oversized"):
        SSEDecoder(limit=100).feed(piece * 10)


KEYS = "choices delta message content tool_calls function index id name arguments finish_reason"
KEYS += " usage prompt_tokens type content_block input stop_reason error"
KEYS += " candidates parts text functionCall finishReason response item output status"
documents = st.recursive(
    st.sampled_from(
        [None, True, -1, 0, 10**30, "", "stop", "tool_use", "message_delta", "response.completed"]
    ),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
)


@given(st.sampled_from(list(WIRES)), st.lists(documents, max_size=3))
def test_any_json_gives_a_reply_or_a_failure(api, events):
    reader = WIRES[api].reader()
    with suppress(SendFailure):
        reader.feed(b"".join(map(sse, events)))
        assert isinstance(reader.reply().message.text, str)


def read_calls(*pieces):
    reader = WIRES["chat"].reader()
    for piece in pieces:
        reader.feed(sse({"choices": [{"delta": {"tool_calls": [piece]}}]}))
    reader.feed(sse({"choices": [{"delta": {}, "finish_reason": "stop"}]}))
    return [(call.name, call.arguments) for call in reader.reply().message.calls]


def test_calls_that_share_an_index_are_told_apart_by_id():
    assert read_calls(
        {"index": 0, "id": "a", "function": {"name": "run", "arguments": "{"}},
        {"index": 0, "id": "a", "function": {"name": "run", "arguments": "}"}},
        {"index": 0, "id": "b", "function": {"name": "run", "arguments": {"x": 1}}},
    ) == [("run", "{}"), ("run", '{"x":1}')]


@pytest.mark.parametrize("index", [-1, 10**9, "0"])
def test_an_absurd_index_is_a_failure(index):
    with pytest.raises(SendFailure, match="broken"):
        read_calls({"index": index, "function": {"name": "run"}})


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (429, {"code": "insufficient_quota"}, "quota"),
        (429, {"details": [{"quotaId": "RequestsPerDayPerProject"}]}, "quota"),
        (429, {"message": "You exceeded your quota of requests a minute"}, "rate"),
        (400, {"type": "exceed_context_size_error"}, "context"),
        (400, {"message": "prompt is too long: 9 tokens > 8 maximum"}, "context"),
        (400, "This model's maximum context length is 8 tokens", "context"),
        (400, {"message": "no such field"}, "request"),
        (401, {}, "auth"),
        (503, {}, "capacity"),
        (200, {"type": "overloaded_error"}, "capacity"),
        (200, {"code": 402}, "quota"),
    ],
)
def test_errors_are_classed_by_their_fields(status, error, kind):
    assert classify(status, json.dumps({"error": error}).encode()).kind == kind


def fragment(name=None, arguments=None, **fields):
    return {**fields, "function": {"name": name, "arguments": arguments}}


A, B = '{"x":1}', '{"x":2}'


@pytest.mark.parametrize(
    ("pieces", "calls"),
    [
        ([fragment("f", A, id=""), fragment("f", B, id="")], [A, B]),
        ([fragment("f", "{}", id="a"), fragment(None, A)], [A]),
        ([fragment("f", A[:3], id="a"), fragment(None, A[3:]), fragment("f", A, id="a")], [A]),
        ([fragment("f", A[:3], id="a", index=0), fragment(None, A[3:], id="b", index=0)], [A]),
        ([fragment("f", id="a"), fragment("f", B, id="b"), fragment(None, A, id="a")], [A, B]),
        ([fragment(None, A, index=3), fragment("f", index=3, id="a")], [A]),
        ([fragment("f", A, id="a"), fragment(None, B)], [A + B]),  # ambiguous, so left broken
    ],
)
def test_bent_calls_are_read_where_they_have_one_meaning(pieces, calls):
    assert read_calls(*pieces) == [("f", arguments) for arguments in calls]


def read(api, *events):
    reader = WIRES[api].reader()
    reader.feed(b"".join(map(sse, events)))
    return reader.reply().message


def ended(status, **fields):
    return {"type": f"response.{status}", "response": {"status": status, **fields}}


SAID = {"type": "response.output_text.delta", "output_index": 0, "delta": "Hi"}


@pytest.mark.parametrize(
    ("api", "events"),
    [
        ("responses", [SAID, ended("failed", error={"code": "server_error"})]),
        ("responses", [SAID, ended("incomplete", incomplete_details={"reason": "other"})]),
        ("responses", [SAID | {"output_index": 10**9}, ended("completed")]),
        ("responses", [SAID, ended("completed", usage={"input_tokens": -1})]),
        ("gemini", [{"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}]),
        ("anthropic", [{"type": "content_block_delta", "index": 7, "delta": {"text": "Hi"}}]),
        ("anthropic", [{"type": "message_stop"}]),
        ("chat", [{"choices": [{"delta": {"content": "Hi"}, "finish_reason": "error"}]}]),
    ],
)
def test_what_is_not_a_whole_reply_fails_closed(api, events):
    with pytest.raises(SendFailure):
        read(api, *events)


def test_responses_that_come_only_in_the_last_event_are_read_once():
    item = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "f", "arguments": A}
    text = {"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": "Hi"}]}
    turn = read("responses", SAID, ended("completed", output=[text, item]))
    assert (turn.text, turn.calls) == ("Hi", (Call("c", "f", A),))


def replayed(label, turn):
    composer = WIRES["chat"].composer(resolve_model(label, {}), Setting(system=""))
    for message in (User("Go."), turn, *(Result(c.id, c.name, "") for c in turn.calls)):
        composer.add(message)
    return json.loads(composer.request().render(None))["messages"][1]


def test_signatures_on_chat_completions_go_back_where_they_came():
    detail = {"type": "reasoning.text", "index": 0}
    extra = {"google": {"thought_signature": "c2ln"}}
    deltas = [
        {"reasoning_details": [detail | {"text": "One, "}]},
        {"reasoning_details": [detail | {"text": "two.", "signature": "sig"}]},
        {"tool_calls": [fragment("f", A, id="a", extra_content=extra)]},
    ]
    events = [{"choices": [{"delta": delta}]} for delta in deltas]
    turn = read("chat", *events, {"choices": [{"delta": {}, "finish_reason": "stop"}]})
    message = replayed("openrouter/a/b", turn)
    assert message["reasoning_details"] == [detail | {"text": "One, two.", "signature": "sig"}]
    assert message["tool_calls"][0]["extra_content"] == extra


@pytest.mark.parametrize("label", ["openai/gpt-5", "xai/grok-4"])
def test_a_provider_is_told_not_to_store(label):
    model = resolve_model(label, {})
    request = WIRES[model.api].composer(model, Setting(system="")).request()
    assert (request.path, json.loads(request.render(None)).get("store")) == ("/responses", False)


def test_a_schema_is_reduced_to_one_type_a_field_however_it_refers_to_itself():
    node = {"type": ["object", "null"], "properties": {"next": {"$ref": "#/$defs/node"}}}
    fields = {"type": {"enum": [1, 2]}, "tree": {"$ref": "#/$defs/node"}, "loop": {"$ref": "#"}}
    reduced = portable({"properties": fields, "$defs": {"node": node}, "required": ["type", "x"]})
    assert reduced["properties"]["type"] == {"type": "integer", "enum": [1, 2]}
    assert (reduced["properties"]["tree"]["type"], reduced["required"]) == ("object", ["type"])
    assert "$ref" not in json.dumps(reduced)


def test_fuzz_leaves_the_decoder_in_bounded_memory():
    chance, decoder = random.Random(0), SSEDecoder(limit=4096)
    alphabets = [FRAGMENTS, [b"x"], [b"data: x\n"], [b": x\n"], [bytes([n]) for n in range(256)]]
    chunks = [b"".join(chance.choices(chance.choice(alphabets), k=500)) for _ in range(100)]
    tracemalloc.start()
    for chunk in chance.choices(chunks, k=600) + [b"data: " + b"x" * 999 + b"\n"] * 2000:
        try:
            decoder.feed(chunk)
        except SendFailure:
            decoder = SSEDecoder(limit=4096)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 500_000
