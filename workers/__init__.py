"""One agent session on any backend, and the gateway that all model traffic goes through."""

from workers.agent import Agent, context_limit
from workers.answers import Answer
from workers.attachments import Attachment
from workers.backends.base import Backend, Capabilities
from workers.backends.registry import (
    agent_programs,
    backend_for,
    backend_names,
    prepare_agent,
    probe_agent,
)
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
from workers.gateway.core import Gateway, open_gateway
from workers.gateway.ledger import Ledger, Reserved, Settled
from workers.gateway.receipts import Receipt
from workers.gateway.service import Grant, Service, open_service
from workers.models import Model, resolve_model
from workers.prices import Price
from workers.session import Ending, Progress, Session, SessionSpec
from workers.shell import Shell
from workers.tokens import estimate_tokens

__all__ = [
    "Agent",
    "Answer",
    "Attachment",
    "Backend",
    "Capabilities",
    "Cause",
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
    "agent_programs",
    "backend_for",
    "backend_names",
    "context_limit",
    "estimate_tokens",
    "open_gateway",
    "open_service",
    "prepare_agent",
    "probe_agent",
    "resolve_model",
]
