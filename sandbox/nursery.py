"""Nurseries whose failures look like those of ordinary code."""

import traceback
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

import trio

# What Python raises for a mistake in a program. Failures that we expect have classes of their own.
_BUGS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    ImportError,
    LookupError,
    NameError,
    RuntimeError,
    TypeError,
    ValueError,
)


@asynccontextmanager
async def open_nursery() -> AsyncIterator[trio.Nursery]:
    """Like trio's, but it raises one failure itself, so that a plain `except` works.

    A bug goes before a failure that a caller would handle. The others become its notes.
    """
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
    except BaseExceptionGroup as group:
        # A cancellation that is dropped here comes again at the next checkpoint.
        failure, *others = sorted(_leaves(group.split(trio.Cancelled)[1] or group), key=_rank)
    else:
        return
    for other in others:
        _attach(other, failure)
    raise failure


@asynccontextmanager
async def open_helpers() -> AsyncIterator[trio.Nursery]:
    """The same, for tasks that are cancelled when the block ends."""
    async with open_nursery() as nursery:
        yield nursery
        nursery.cancel_scope.cancel()


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _leaves(inner)
    else:
        yield error


def _rank(error: BaseException) -> int:
    if not isinstance(error, Exception):  # such as KeyboardInterrupt
        return 0
    return 1 if isinstance(error, _BUGS) else 2


def _attach(other: BaseException, failure: BaseException) -> None:
    """Note the other error on the failure, unless it says the same. A bug keeps its traceback."""
    text = f"{type(other).__name__}: {other}"
    is_repeat = text == f"{type(failure).__name__}: {failure}"
    if isinstance(other, _BUGS):
        text = "".join(traceback.format_exception(other)).rstrip()
    notes = [] if is_repeat else [f"At the same time: {text}"]
    for note in (*notes, *getattr(other, "__notes__", ())):
        if note not in getattr(failure, "__notes__", ()):
            failure.add_note(note)
