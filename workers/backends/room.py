"""How much of a model's context may go to text that helps, but that a session can do without."""

from collections.abc import Sequence
from contextlib import suppress

import trio

from workers.agent import Agent, context_limit
from workers.attachments import Attachment, with_text_attachments
from workers.backends.registry import backend_for
from workers.errors import SessionFailed
from workers.gateway.core import Gateway
from workers.session import Progress
from workers.tokens import estimate_tokens

_WITHOUT_A_LIMIT = 16_000
_ASSUMED_EMBEDDED = 4096  # its real window is known only once it is loaded
_FOR_TOOLS = 1200
_SHARE_OF_CONTEXT = 1 / 8
_SHARE_OF_FREE = 1 / 4


def room_beside(needed: str, attachments: Sequence[Attachment], limit: int | None) -> int:
    """The tokens that optional text may take, beside what is needed, in a context of `limit`."""
    if limit is None:
        return _WITHOUT_A_LIMIT
    free = limit - _FOR_TOOLS - estimate_tokens(with_text_attachments(needed, attachments))
    return max(0, int(min(limit * _SHARE_OF_CONTEXT, free * _SHARE_OF_FREE)))


async def spare_tokens(
    agent: Agent, gateway: Gateway, needed: str, attachments: Sequence[Attachment]
) -> int:
    """The same before a session starts, in the smallest context of the agent's models."""
    limits = [context_limit(agent, model) for model in agent.models]
    limits.append(await _served_limit(agent, gateway))
    return room_beside(needed, attachments, min(filter(None, limits), default=None))


async def _served_limit(agent: Agent, gateway: Gateway) -> int | None:
    """What a local server says of its window. The session gets the same answer from memory."""
    from workers.backends.window import as_served

    if not backend_for(agent.backend).capabilities.tool_loop or agent.model is None:
        return None
    if agent.model.api == "embedded":
        return context_limit(agent) or _ASSUMED_EMBEDDED
    # The session meets any fault again, and reports it.
    with suppress(SessionFailed), trio.move_on_after(agent.timeout):
        async with as_served(agent.model, gateway, Progress(), with_tools=False) as served:
            return context_limit(agent, served)
    return None
