"""Sends a run to an OpenTelemetry collector, when the standard variables name one."""

import os

from engine.errors import Refusal
from engine.reports.history import History


def send_trace(history: History) -> None:
    if not _setting("ENDPOINT") or _is_turned_off():
        return
    if (protocol := _setting("PROTOCOL")) not in (None, "http/protobuf"):
        raise Refusal(f"only the OTLP protocol http/protobuf is spoken, and not {protocol}")
    try:
        from engine.reports.ci.spans import export
    except ImportError:
        raise Refusal("it needs the engine installed with its extra `otel`") from None
    export(history.folder)


def _setting(name: str) -> str | None:
    names = (f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}")
    return next(filter(None, map(os.environ.get, names)), None)


def _is_turned_off() -> bool:
    exporters = os.environ.get("OTEL_TRACES_EXPORTER") or "otlp"
    return "otlp" not in exporters or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
