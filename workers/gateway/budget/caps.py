"""The most output tokens that a session's requests ask for."""

import attrs

from workers.models import Model


@attrs.frozen
class Cap:
    """A request's output cap, before the ledger has had its say."""

    wanted: int
    least: int  # it waits for other requests to settle, rather than share down to less


# Reasoning counts as output. OpenAI advises room for 25,000 tokens of it, and Anthropic asks
# for 64,000 at its two highest efforts.
_BY_EFFORT = {
    "medium": Cap(32_000, 8000),
    "high": Cap(32_000, 16_000),
    "xhigh": Cap(64_000, 64_000),
    "max": Cap(64_000, 64_000),
}
_REASONING_UNASKED = 32_000
_LEAST_SHARE = 4000
_HIGHEST = 128_000


class OutputCaps:
    """One session's caps on one model. They start from `effort`, and double after a cut."""

    def __init__(self, effort: str | None) -> None:
        self._effort = effort
        self._needed = 0  # what the cuts so far have shown
        self._accepted = 0  # the highest cap that the model has taken
        self._highest = _HIGHEST

    def choose(self, model: Model, asked: int | None, input_tokens: int) -> Cap:
        """Return the cap for a request. `asked` is its own, which is never raised."""
        wanted = asked or self._own_choice(model, input_tokens)
        by_effort = _BY_EFFORT.get(self._effort or "")
        least = max(by_effort.least if by_effort else _LEAST_SHARE, self._needed)
        return Cap(wanted, min(least, wanted))

    def note_reply(self, cap: int, *, was_cut: bool) -> None:
        self._accepted = max(self._accepted, cap)
        if was_cut:
            self._needed = max(self._needed, 2 * cap)

    def note_refusal(self, model: Model, cap: int) -> bool:
        """Return whether the cap may be why a request was refused. If so, it is not used again.

        No table has every model's own output limit, so a refusal is how we learn of it.
        """
        safe = max(self._accepted, model.room_to_answer)
        if cap <= safe:
            return False
        self._highest = safe
        return True

    def _own_choice(self, model: Model, input_tokens: int) -> int:
        wanted = min(max(self._usual(model), self._needed), self._highest)
        if model.context is None:
            return wanted
        # Some servers refuse a cap that does not fit in the window beside the prompt.
        free = model.context - input_tokens * 11 // 10
        return min(wanted, max(free, model.room_to_answer))

    def _usual(self, model: Model) -> int:
        if self._effort in _BY_EFFORT:
            return _BY_EFFORT[self._effort].wanted
        if self._effort is None and model.quirks.thinks:
            return _REASONING_UNASKED
        return model.room_to_answer
