"""One session's dealings with the ledger: how large its requests are, and what it may reserve."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from workers.events import Event, Notice
from workers.gateway.budget.account import Prompt
from workers.gateway.budget.caps import Cap, OutputCaps
from workers.gateway.budget.gauge import TEMPLATE_TOKENS, Size
from workers.gateway.budget.ledger import Hold, Ledger, Spender
from workers.models import Model
from workers.wire.base import Request
from workers.wire.failures import SendFailure
from workers.wire.messages import Reply

_NEARLY = 0.9
_WORTH_COUNTING = 20_000  # tokens


class SessionBudget:
    def __init__(
        self, ledger: Ledger, spender: Spender, effort: str | None, emit: Callable[[Event], None]
    ) -> None:
        self._spender = spender
        self._ledger = ledger
        self._emit = emit
        self._caps: defaultdict[str, OutputCaps] = defaultdict(lambda: OutputCaps(effort))
        self._has_waited = False

    def limits(self, model: Model) -> bool:
        """Return whether any limit rests on what the session sends to this model."""
        return self._ledger.binds(self._spender, model)

    def cap_for(self, model: Model, request: Request, size: Size) -> Cap | None:
        """Return the request's output cap, or None if neither a limit nor the API needs one."""
        needs_one = request.max_output or request.needs_cap or self.limits(model)
        if not needs_one:
            return None
        return self._caps[model.label].choose(model, request.max_output, size.estimate)

    def wants_count(self, model: Model, size: Size, cap: Cap | None) -> bool:
        """Return whether a loose bound on the input is about to hold the request back."""
        is_loose = size.bound - TEMPLATE_TOKENS > max(2 * size.estimate, _WORTH_COUNTING)
        if cap is None or not is_loose:
            return False
        return self._ledger.is_tight(self._spender, Prompt(model, size.bound, size.cached), cap)

    def reserve(
        self, model: Model, size: Size, cap: Cap | None
    ) -> AbstractAsyncContextManager[Hold]:
        if cap is None and self.limits(model):  # a new policy has set a limit since
            cap = self._caps[model.label].choose(model, None, size.estimate)
        prompt = Prompt(model, size.bound, size.cached)
        return self._ledger.reserve(self._spender, prompt, cap, self._say_once)

    def raises_cap(
        self, model: Model, request: Request, size: Size, cap: int | None, reply: Reply
    ) -> bool:
        """Learn from a reply, and return whether to ask for it again with a higher cap."""
        if cap is None:
            return False
        caps, was_cut = self._caps[model.label], reply.finish == "length"
        caps.note_reply(cap, was_cut=was_cut)
        if not was_cut:
            return False
        # A reply can also be cut by the end of the model's window, which no cap would mend.
        filled_the_cap = reply.counts is not None and reply.counts.output >= cap * _NEARLY
        only_thought = not reply.message.text.strip() and not reply.message.calls
        can_rise = caps.choose(model, request.max_output, size.estimate).wanted > cap
        return can_rise and (filled_the_cap or only_thought)

    def lowers_cap(
        self, model: Model, request: Request, cap: int | None, failure: SendFailure
    ) -> bool:
        """Learn from a refusal, and return whether to ask again with a lower cap."""
        is_our_cap = request.max_output is None
        if cap is None or not is_our_cap or failure.kind != "request":
            return False
        return self._caps[model.label].note_refusal(model, cap)

    def _say_once(self, why_it_waits: str) -> None:
        if not self._has_waited:
            self._has_waited = True
            self._emit(Notice(why_it_waits))
