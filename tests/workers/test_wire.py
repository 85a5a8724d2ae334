"""The pure parts of reading a reply."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model_server.replies import sse
from workers.wire.failures import Failure, classify
from workers.wire.lines import LineSplitter
from workers.wire.registry import WIRES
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


@pytest.mark.parametrize("piece", [b"x" * 30, b"data: " + b"x" * 30 + b"\n"])
def test_an_endless_event_is_refused(piece):
    with pytest.raises(Failure, match="oversized"):
        SSEDecoder(limit=100).feed(piece * 10)


KEYS = "choices delta message content tool_calls function index id name arguments finish_reason"
KEYS += " usage prompt_tokens type content_block input stop_reason error"
documents = st.recursive(
    st.sampled_from([None, True, -1, 0, 10**30, "", "stop", "tool_use", "message_delta"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
)


@given(st.sampled_from(list(WIRES)), st.lists(documents, max_size=3))
def test_any_json_gives_a_reply_or_a_failure(api, events):
    reader = WIRES[api].reader()
    with suppress(Failure):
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
    with pytest.raises(Failure, match="broken"):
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
