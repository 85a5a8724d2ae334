"""A journal as spans, named by OpenTelemetry's conventions for generative AI.

They hold names, times, statuses and counts, and nothing that a model read or wrote.
"""

import os
from collections.abc import Hashable, Iterator

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from engine.errors import Trouble
from engine.journal.codec import Record, read_records, time_of
from engine.journal.folder import RunFolder
from engine.reports.history import check_key
from engine.text import one_line

Attributes = dict[str, str | int | float | None]

_BATCH = 512
_RUN = "run"
_FINE = (None, "passed", "completed", "excused", "paused", "skipped")
_PROVIDERS = {"gemini": "gcp.gemini", "xai": "x_ai"}


def export(folder: RunFolder) -> None:
    named = Resource({SERVICE_NAME: "engine"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=Resource.create(named.attributes), shutdown_on_exit=False)
    provider.add_span_processor(sender := _Sender())
    builder = _SpanBuilder(provider.get_tracer("engine"))
    for record in _of_this_engine(folder):
        builder.take(record)
    sender.send()


def _of_this_engine(folder: RunFolder) -> Iterator[Record]:
    """What came before the last resume was the earlier engine's to send."""
    openings = [
        r for r in read_records(folder.events) if r["type"] in ("run.started", "run.resumed")
    ]
    yield openings[0] | {"at": openings[-1]["at"]}
    yield from (r for r in read_records(folder.events) if r["seq"] > openings[-1]["seq"])


class _Sender(SpanProcessor):
    """The SDK's own batching drops spans that come this fast, and hides a failure."""

    def __init__(self) -> None:
        self._exporter = OTLPSpanExporter()
        self._batch: list[ReadableSpan] = []

    def on_end(self, span: ReadableSpan) -> None:
        self._batch.append(span)
        if len(self._batch) == _BATCH:
            self.send()

    def send(self) -> None:
        batch, self._batch = self._batch, []
        if batch and self._exporter.export(batch) is not SpanExportResult.SUCCESS:
            raise Trouble("the collector did not take it")


class _SpanBuilder:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._open: dict[Hashable, Span] = {}
        self._record: Record = {}

    def take(self, record: Record) -> None:
        self._record = record
        task, session = ("task", record.get("task")), record.get("session")
        match record["type"]:
            case "run.started":
                about: Attributes = {"gen_ai.workflow.name": "mission", "engine.run": record["run"]}
                self._begin_operation(_RUN, "invoke_workflow", "mission", about)
            case "task.started":
                self._begin(task, f"task {record['task']}", {"engine.task": record["task"]})
            case "session.started":
                about = {
                    "gen_ai.agent.name": record["name"],
                    "gen_ai.conversation.id": session,
                    "engine.backend": record["backend"],
                    "engine.attempt": record["attempt"],
                    **_model(record["model"]),
                }
                self._begin_operation(session, "invoke_agent", record["name"], about)
            case "budget.reserved":
                about = _model(record["model"])
                name = str(about["gen_ai.request.model"])
                self._begin_operation(("request", record["id"]), "chat", name, about)
            case "session.tool":
                about = {"gen_ai.tool.name": record["name"], "gen_ai.tool.call.id": record["call"]}
                self._begin_operation(
                    (session, record["call"]), "execute_tool", record["name"], about
                )
            case "check.started":
                about = {"engine.stage": record["stage"]}
                self._begin(check_key(record), f"check {record['name']}", about)
            case "check.ended":
                self._end(check_key(record), record["status"])
            case "session.tool_result":
                self._end((session, record["call"]), "failed" if record["failed"] else None)
            case "budget.settled":
                self._end(("request", record["id"]), "failed" if record.get("failure") else None)
            case "session.ended":
                self._end(session, record["status"])
            case "verdict":
                result = {
                    "gen_ai.evaluation.name": record["judge"],
                    "gen_ai.evaluation.score.label": record["verdict"],
                }
                span = self._open.get(task) or self._open[_RUN]
                span.add_event("gen_ai.evaluation.result", result, self._now)
            case "task.ended":
                self._end(task, record["status"])
            case "run.ended":
                for key in reversed(list(self._open)):
                    self._end(key, record["status"] if key == _RUN else None)

    @property
    def _now(self) -> int:
        return round(time_of(self._record) * 1000) * 1_000_000

    def _begin_operation(self, key: Hashable, operation: str, name: str, about: Attributes) -> None:
        kind = SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL
        self._begin(key, f"{operation} {name}", about | {"gen_ai.operation.name": operation}, kind)

    def _begin(
        self, key: Hashable, name: str, about: Attributes, kind: SpanKind = SpanKind.INTERNAL
    ) -> None:
        self._end(key, None)
        self._open[key] = self._tracer.start_span(
            one_line(name, 120), self._parent(), kind, _given(about), start_time=self._now
        )

    def _parent(self) -> Context:
        for key in (self._record.get("session"), ("task", self._record.get("task")), _RUN):
            if key in self._open:
                return set_span_in_context(self._open[key])
        carrier = {name: os.environ.get(name.upper(), "") for name in ("traceparent", "tracestate")}
        return TraceContextTextMapPropagator().extract(carrier)

    def _end(self, key: Hashable, status: str | None) -> None:
        if (span := self._open.pop(key, None)) is None:
            return
        about: Attributes = {"engine.status": status}
        if usage := self._record.get("usage"):
            about |= {
                "gen_ai.usage.input_tokens": usage["input_tokens"],
                "gen_ai.usage.cache_read.input_tokens": usage["cached_tokens"],
                "gen_ai.usage.output_tokens": usage["output_tokens"],
                "engine.cost_usd": usage["cost_usd"],
            }
        if status not in _FINE:
            about["error.type"] = self._record.get("failure") or self._record.get("cause") or status
            span.set_status(StatusCode.ERROR)
        span.set_attributes(_given(about))
        span.end(self._now)


def _model(label: str | None) -> Attributes:
    """A label is PROVIDER/MODEL, or an entry of `models`, whose provider is not known."""
    provider, found, name = (label or "").partition("/")
    return {
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider) if found else None,
        "gen_ai.request.model": name or label,
    }


def _given(about: Attributes) -> dict[str, str | int | float]:
    return {
        name: one_line(value) if isinstance(value, str) else value
        for name, value in about.items()
        if value is not None
    }
