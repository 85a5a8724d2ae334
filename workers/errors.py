"""What can go wrong before a session, and what ends one."""

from workers.events import Cause


class SetupError(Exception):
    """The mission or the machine is at fault. `key` names the role or model key to mend."""

    def __init__(self, message: str, *, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


class SteeringRefused(Exception):
    """The session cannot take a message: its backend has no way to, or it has ended."""


class SessionFailed(Exception):
    """Ends a session from any depth. Callers only ever see it as an `Outcome`."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause: Cause = cause
        self.reason = reason


def out_of_turns(turns: int) -> SessionFailed:
    return SessionFailed("turns", f"the session used all its {turns} turns; `max_turns` sets that")
