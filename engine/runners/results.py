"""What became of each test, whichever runner ran it."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Literal

import attrs

from workers import Cutter

Status = Literal["passed", "failed", "skipped"]

MAX_TESTS = 500_000
MAX_DETAIL = 4000
_MAX_DETAILED = 200  # No feedback has room for more.
_MAX_ID = 1000
_GAP = "\n[...]\n"
_LOAD_ERROR = " (could not be loaded)"
_STRAY_ERROR = " (error outside a test)"
_ADDRESS = re.compile(r" at 0x[0-9a-f]{6,}")


@attrs.frozen
class TestResult:
    """One test or, if `suite` is set, a whole file or package of them.

    A file that cannot be loaded hides its tests. Its own entry is what shows, in a later run,
    whether it was mended or merely skipped. Leave such entries out of counts and lists.
    """

    __test__ = False

    id: str
    status: Status
    detail: str = ""
    suite: bool = False
    # Marked as a known failure. It is `skipped` if it did fail. It is `passed` if it did not, and
    # its runner would fail the run for that.
    expected_to_fail: bool = False


@attrs.frozen
class Report:
    """`problem` says why `tests` is not the whole story, and the run cannot count as a pass."""

    tests: Mapping[str, TestResult]
    problem: str | None = None


@attrs.define
class Tally:
    """Gathers results in bounded memory, under ids that are unique and the same in any checkout."""

    checkout: str
    cutter: Cutter
    tests: dict[str, TestResult] = attrs.Factory(dict)
    problem: str | None = None
    _uses: Counter[str] = attrs.Factory(Counter)
    _detailed: int = 0

    def add(
        self,
        name: str,
        status: Status,
        detail: str = "",
        *,
        suite: bool = False,
        expected_to_fail: bool = False,
    ) -> None:
        if len(self.tests) >= MAX_TESTS:
            self.complain(f"there are more than {MAX_TESTS:,} tests, too many to follow")
            return
        name = self._shortened(_ADDRESS.sub("", name.replace(self.checkout, ".")), _MAX_ID)
        unique = name = _valid(name)
        while unique in self.tests:
            self._uses[name] += 1
            unique = f"{name} #{self._uses[name] + 1}"
        if status == "failed":
            self._detailed += 1
        keep = status == "failed" and self._detailed <= _MAX_DETAILED
        detail = self._excerpt(detail, MAX_DETAIL).strip("\n") if keep else ""
        self.tests[unique] = TestResult(unique, status, detail, suite, expected_to_fail)

    def add_load_error(self, name: str, detail: str) -> None:
        self.add(as_load_error(self._shortened(name, _MAX_ID // 2)), "failed", detail)

    def add_stray_error(self, name: str, detail: str) -> None:
        self.add(self._shortened(name, _MAX_ID // 2) + _STRAY_ERROR, "failed", detail)

    def complain(self, problem: str) -> None:
        self.problem = self.problem or self._excerpt(problem, 500)

    def report(self) -> Report:
        return Report(self.tests, self.problem)

    def _shortened(self, name: str, limit: int) -> str:
        return name if len(name) <= limit else self.cutter.head(name, limit)

    def _excerpt(self, text: str, limit: int) -> str:
        """Masked, and clipped. Only its ends are used, since its middle may be missing."""
        if len(text) > 2 * limit:
            text = self.cutter.head(text, limit) + _GAP + self.cutter.tail(text, limit)
        return _valid(clip(self.cutter.mask(text), limit))


def is_load_error(test_id: str) -> bool:
    """Whether this failure stands for tests that never loaded, and so is gone once they do."""
    return re.search(rf"{re.escape(_LOAD_ERROR)}( #\d+)?$", test_id) is not None


def is_stray_error(test_id: str) -> bool:
    """Whether this failure is no test's: a hook's, say. It is gone once it is mended."""
    return re.search(rf"{re.escape(_STRAY_ERROR)}( #\d+)?$", test_id) is not None


def as_load_error(name: str) -> str:
    return name + _LOAD_ERROR


def without_load_error(test_id: str) -> str:
    """Return the name of the file or package that such a failure is about."""
    return test_id.partition(_LOAD_ERROR)[0]


def clip(text: str, limit: int) -> str:
    """The start of masked text, where a message is, and its end, where a cause is."""
    if len(text) <= limit:
        return text
    if limit <= len(_GAP):
        return text[: max(limit, 0)]
    head = (limit - len(_GAP)) // 3
    return text[:head] + _GAP + text[len(text) - (limit - len(_GAP) - head) :]


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()
