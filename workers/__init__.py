"""One agent session on any backend, and the gateway that all model traffic goes through."""

from workers.agent import Agent, context_limit
from workers.answers import Answer
from workers.backends.base import Backend, Capabilities
from workers.backends.registry import agent_programs, backend_for, prepare_agent, probe_agent
from workers.errors import SetupError, SteeringRefused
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
from workers.models import Model, resolve_model
from workers.prices import Price
from workers.session import Session, SessionSpec
from workers.tokens import estimate_tokens

__all__ = [
    "Agent",
    "Answer",
    "Backend",
    "Capabilities",
    "Cause",
    "Event",
    "Gateway",
    "Init",
    "Ledger",
    "Model",
    "Notice",
    "Outcome",
    "Price",
    "Receipt",
    "Reserved",
    "Reset",
    "Session",
    "SessionSpec",
    "Settled",
    "SetupError",
    "Spent",
    "SteeringRefused",
    "Text",
    "ToolCall",
    "ToolResult",
    "Usage",
    "agent_programs",
    "backend_for",
    "context_limit",
    "estimate_tokens",
    "open_gateway",
    "prepare_agent",
    "probe_agent",
    "resolve_model",
]
