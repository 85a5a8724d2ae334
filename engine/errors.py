"""The failures that the engine explains in place of a traceback."""

from collections.abc import Iterator

from sandbox import SandboxError


class Refusal(Exception):
    """The mission, the arguments or the machine are at fault. The text names the remedy."""


class Trouble(Exception):
    """The machine failed part of the way through, so the work could not be judged."""


MACHINE_FAULTS = (Trouble, SandboxError, OSError)


def chain_of(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and then those that led to it."""
    while error is not None:
        yield error
        error = error.__context__


def notes_of(error: BaseException) -> list[str]:
    """What else failed at the same time, as a nursery noted it on the error or on its causes."""
    notes = (note for each in chain_of(error) for note in getattr(each, "__notes__", ()))
    return list(dict.fromkeys(notes))
