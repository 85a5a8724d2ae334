"""Spans, as an OTLP receiver decodes them."""

import os
import sys
from collections import Counter

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from engine.errors import Refusal, Trouble
from engine.journal import events as e
from engine.reports.ci.traces import send_trace
from tests.engine.reports.journals import Journal, crowded_run, hostile_run
from tests.engine.reports.peers import serving
from tests.support.missions import FIX, PASS
from tests.support.model_server import Status


class Receiver:
    def __init__(self):
        self.status, self.spans, self.services, self.raw = 200, [], set(), b""

    def answer(self, method, path, headers, body):
        assert path == "/v1/traces"
        self.raw += body
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.services.add(attributes(batch.resource)["service.name"])
            self.spans += [span for scope in batch.scope_spans for span in scope.spans]
        return self.status, b""


def attributes(holder):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


@pytest.fixture
def receiver(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OTEL_", "TRACE")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    made = Receiver()
    with serving(made.answer) as made.url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", made.url)
        yield made


@pytest.mark.slow
def test_a_run_arrives_as_one_tree_under_the_callers_span(project, server, receiver):
    server.queue("gpt-5", FIX, "A private remark.", PASS)
    project.env |= {
        "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
        "TRACEPARENT": f"00-{'ab' * 16}-{'cd' * 8}-01",
        "OPENAI_BASE_URL": server.url,
        "OPENAI_API_KEY": "made-up-key",
    }
    model = {"model": "openai/gpt-5"}
    ran = project.run(roles={"worker": model, "validator": model, "confirmer": "none"})
    assert ran.code == 0, ran

    spans = receiver.spans
    names = {span.span_id: span.name for span in spans} | {b"\xcd" * 8: "caller"}
    assert {(names[span.parent_span_id], span.name) for span in spans} >= {
        ("caller", "invoke_workflow mission"),
        ("invoke_workflow mission", "task main"),
        ("task main", "invoke_agent worker"),
        ("invoke_agent worker", "chat gpt-5"),
        ("invoke_agent worker", "execute_tool write_file"),
        ("task main", "check grep -q 'a + b' calc.py"),
        ("invoke_agent validator", "chat gpt-5"),
    }
    assert ({span.trace_id for span in spans}, receiver.services) == ({b"\xab" * 16}, {"engine"})
    chats = [attributes(span) for span in spans if span.name == "chat gpt-5"]
    assert {chat["gen_ai.provider.name"] for chat in chats} == {"openai"}
    assert sum(chat["gen_ai.usage.input_tokens"] for chat in chats) == server.billed.input
    (verdict,) = [event for span in spans for event in span.events]
    assert attributes(verdict)["gen_ai.evaluation.score.label"] == "pass"
    assert b"private" not in receiver.raw
    assert b"return a + b" not in receiver.raw


@pytest.mark.slow
def test_a_failed_request_has_its_class_as_the_error_type(project, server, receiver):
    server.queue("worker", FIX, Status(401))
    project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = receiver.url
    assert project.run(models=server, roles={"worker": {"model": "worker"}}).code == 3
    chats = [span for span in receiver.spans if span.name == "chat worker"]
    found = [(span.status.code, attributes(span).get("error.type")) for span in chats]
    assert found == [(0, None), (2, "auth")]


@pytest.mark.slow
def test_no_span_of_a_large_run_is_dropped(tmp_path, receiver):
    send_trace(crowded_run(tmp_path, 300))
    assert len(receiver.spans) > 2048  # the SDK's own queue
    tasks = Counter(s.status.code for s in receiver.spans if s.name.startswith("task move"))
    assert tasks[2] == 6  # errors
    assert sum(tasks.values()) == 300


def test_a_resumed_run_sends_only_what_is_new(tmp_path, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "nightly")
    journal = Journal(tmp_path, ["a", "b"])
    journal.attempt("a")
    limits = journal.end("interrupted").state.limits
    journal.add(e.RunResumed(repo="/repo", sandbox="bwrap", limits=limits))
    journal.attempt("b")
    send_trace(journal.end("unverified"))
    assert [span.name for span in receiver.spans if span.name.startswith("task")] == ["task b"]
    assert receiver.services == {"nightly"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", ""),
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_EXPORTER", "none"),
    ],
)
def test_nothing_is_sent_unasked(tmp_path, receiver, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    monkeypatch.setitem(sys.modules, "engine.reports.ci.spans", None)
    send_trace(hostile_run(tmp_path))
    assert receiver.spans == []


def test_each_reason_for_a_lost_trace_is_named(tmp_path, receiver, monkeypatch):
    history, receiver.status = hostile_run(tmp_path), 400
    with pytest.raises(Trouble, match="did not take it"):
        send_trace(history)
    monkeypatch.setitem(sys.modules, "engine.reports.ci.spans", None)
    with pytest.raises(Refusal, match="extra `otel`"):
        send_trace(history)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    with pytest.raises(Refusal, match="not grpc"):
        send_trace(history)
