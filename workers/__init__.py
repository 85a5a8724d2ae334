"""One agent session on any backend, and the gateway that all model traffic goes through.

Each name is imported when it is first used, so that reading a run's events costs no gateway.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workers.agent import Agent, context_limit
    from workers.answers import Answer
    from workers.attachments import Attachment
    from workers.backends.base import Backend, Capabilities
    from workers.backends.programs.line import open_line
    from workers.backends.registry import (
        agent_hidden,
        agent_hosts,
        agent_programs,
        backend_for,
        backend_names,
        check_metering,
        prepare_agent,
        probe_agent,
    )
    from workers.backends.room import spare_tokens
    from workers.errors import SessionFailed, SetupError, SteeringRefused
    from workers.events import (
        Cause,
        Event,
        Init,
        Notice,
        Outcome,
        Reset,
        Spent,
        Text,
        ToolCall,
        ToolResult,
        Usage,
    )
    from workers.gateway.budget.ledger import Ledger, Reserved, Settled
    from workers.gateway.client.lookup import look_up
    from workers.gateway.core import Gateway, open_gateway
    from workers.gateway.secrets.cutting import Cutter
    from workers.gateway.secrets.keys import could_be_key
    from workers.gateway.server.service import Grant, Service, open_service
    from workers.gateway.shared.receipts import Receipt
    from workers.makers import MAKERS, default_label
    from workers.models import Model, resolve_model
    from workers.prices import Price
    from workers.session import Ending, Progress, Session, SessionSpec
    from workers.shell import Shell
    from workers.tokens import estimate_tokens

__all__ = [
    "MAKERS",
    "Agent",
    "Answer",
    "Attachment",
    "Backend",
    "Capabilities",
    "Cause",
    "Cutter",
    "Ending",
    "Event",
    "Gateway",
    "Grant",
    "Init",
    "Ledger",
    "Model",
    "Notice",
    "Outcome",
    "Price",
    "Progress",
    "Receipt",
    "Reserved",
    "Reset",
    "Service",
    "Session",
    "SessionFailed",
    "SessionSpec",
    "Settled",
    "SetupError",
    "Shell",
    "Spent",
    "SteeringRefused",
    "Text",
    "ToolCall",
    "ToolResult",
    "Usage",
    "agent_hidden",
    "agent_hosts",
    "agent_programs",
    "backend_for",
    "backend_names",
    "check_metering",
    "context_limit",
    "could_be_key",
    "default_label",
    "estimate_tokens",
    "look_up",
    "open_gateway",
    "open_line",
    "open_service",
    "prepare_agent",
    "probe_agent",
    "resolve_model",
    "spare_tokens",
]

_NAMES_IN = {
    "agent": ("Agent", "context_limit"),
    "answers": ("Answer",),
    "attachments": ("Attachment",),
    "backends.base": ("Backend", "Capabilities"),
    "backends.programs.line": ("open_line",),
    "backends.registry": (
        "agent_hidden",
        "agent_hosts",
        "agent_programs",
        "backend_for",
        "backend_names",
        "check_metering",
        "prepare_agent",
        "probe_agent",
    ),
    "backends.room": ("spare_tokens",),
    "errors": ("SessionFailed", "SetupError", "SteeringRefused"),
    "events": (
        "Cause",
        "Event",
        "Init",
        "Notice",
        "Outcome",
        "Reset",
        "Spent",
        "Text",
        "ToolCall",
        "ToolResult",
        "Usage",
    ),
    "gateway.core": ("Gateway", "open_gateway"),
    "gateway.secrets.cutting": ("Cutter",),
    "gateway.secrets.keys": ("could_be_key",),
    "gateway.budget.ledger": ("Ledger", "Reserved", "Settled"),
    "gateway.client.lookup": ("look_up",),
    "gateway.shared.receipts": ("Receipt",),
    "gateway.server.service": ("Grant", "Service", "open_service"),
    "makers": ("MAKERS", "default_label"),
    "models": ("Model", "resolve_model"),
    "prices": ("Price",),
    "session": ("Ending", "Progress", "Session", "SessionSpec"),
    "shell": ("Shell",),
    "tokens": ("estimate_tokens",),
}
_HOMES = {name: module for module, names in _NAMES_IN.items() for name in names}

if not TYPE_CHECKING:  # or a misspelt name would pass the type checker

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'workers' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"workers.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return list(__all__)
