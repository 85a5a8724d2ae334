"""Running some test files alone. Paths are from the repository's top."""

from engine.runners import table
from engine.runners.runner import Selection


def selection_of(path: str) -> Selection | None:
    """Return how the file can be run alone, if it is a test file of a runner that can do that."""
    found = (runner.selection for runner in table.RUNNERS)
    return next((each for each in found if each and path in each.files), None)


def part_of(test_id: str) -> str:
    """Return the file, package or test program that a test's id begins with."""
    return test_id.partition("::")[0]
