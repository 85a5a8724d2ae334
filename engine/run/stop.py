"""A request to stop a run: from a signal, a person, a limit or a full disk."""

import trio

from engine.journal.failures import Failure


class Stop:
    """Owns the two cancel scopes of a run. Whatever lies outside both outlasts a stop."""

    def __init__(self) -> None:
        self.failure: Failure | None = None  # why the run was stopped
        self.exit_code: int | None = None  # for a signal: 128 plus its number
        self.starting = trio.CancelScope()  # before the journal opens: a stop leaves nothing
        self.working = trio.CancelScope()  # the phases: a stop is followed by winding up

    def request(self, failure: Failure, exit_code: int | None = None) -> None:
        """Cancel both scopes, whether or not they have been entered. The first reason counts."""
        if self.failure is None:
            self.failure = failure
            self.exit_code = exit_code
        self.starting.cancel()
        self.working.cancel()

    def cancel(self) -> None:
        """Stop the run because a person, or the program that runs it, asked for that."""
        self.request(Failure("cancelled", "the run was cancelled"))
