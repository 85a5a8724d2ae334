"""Attempts on other machines, through Temporal and a shared store: the extra `temporal`."""

from collections.abc import Iterator
from contextlib import contextmanager

from engine.errors import Refusal


@contextmanager
def needing_extra() -> Iterator[None]:
    """Around an import of this package's modules."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Refusal(
            f"--on needs the package {error.name}. Install engine with its extra: "
            "pip install '.[temporal]'"
        ) from None
