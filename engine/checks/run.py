"""What happened when a check ran once."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Literal, Self

import attrs

from engine import runners
from engine.journal.failures import Failure
from engine.text import Mask
from engine.workspace.store import Change

_UNEXPECTED_PASS = "It passes, but it is marked as expected to fail. Remove the mark."


class Variant(str):
    """A commit made only to be checked: the change or the base, with files of the other."""

    __slots__ = ()


@attrs.frozen(kw_only=True)
class CheckRun:
    """What happened when a check ran once. `result.py` says whether that is a pass."""

    tree: str = ""  # what it ran on
    # Whether it ran in this process, before a resume, or in another run.
    source: Literal["now", "resume", "cache"] = "now"
    exit_code: int | None = None  # None when it never ran
    failure: Failure | None = None  # why it did not run to its end
    output: str = ""  # the tail, masked
    seconds: float = 0.0
    tests: Mapping[str, runners.TestResult] | None = None  # None without a report
    report_problem: str | None = None
    report_expected: bool = False
    unread: Sequence[str] = ()  # test runs within it that gave no report
    by_setup: Sequence[Change] = ()  # how the files differed from the tree when it began
    can_select: bool = False  # its runners can be asked for some test files alone
    isolated: frozenset[str] = frozenset()  # changed test files that affected no other test
    failed_earlier: bool = False  # on this tree, at the gate of an earlier attempt
    mask: Mask = attrs.field(default=str, eq=False)  # for tests' names, which are compared unmasked

    @property
    def is_clean_pass(self) -> bool:
        lacks_its_report = self.report_expected and self.tests is None
        faults = (self.failure, self.failed, self.report_problem, lacks_its_report)
        return self.exit_code == 0 and not any(faults)

    @property
    def ran(self) -> set[str]:
        return self._names(lambda test: test.status != "skipped")

    @property
    def ran_tests(self) -> bool:
        """Whether any test ran, not counting the entries for whole files."""
        return bool(self._names(lambda test: test.status != "skipped" and not test.suite))

    @property
    def failed(self) -> set[str]:
        return self._names(lambda test: test.status == "failed")

    @property
    def passed(self) -> set[str]:
        """The single tests that passed."""
        return self._names(lambda test: test.status == "passed" and not test.suite)

    @property
    def expected_to_fail(self) -> set[str]:
        """The tests that are marked as known failures, whatever became of them."""
        return self._names(lambda test: test.expected_to_fail)

    @property
    def ran_and_failed(self) -> set[str]:
        """The failed tests, without those that could not start."""
        return self._names(runners.ran_and_failed)

    @property
    def unloaded(self) -> set[str]:
        """The entries for whole files of tests that could not be imported or compiled."""
        return self._names(_failed_to_load)

    @property
    def failed_to_load(self) -> bool:
        return bool(self.unloaded)

    def with_marks_enforced(self, but_for: Collection[str] = ()) -> Self:
        """Return the run with each unexpected pass as a failure, which is how its runner counts."""
        tests = self.tests or {}
        failed = {
            name: attrs.evolve(tests[name], status="failed", detail=_UNEXPECTED_PASS)
            for name in (self.expected_to_fail & self.passed).difference(but_for)
        }
        return attrs.evolve(self, tests={**tests, **failed}) if failed else self

    def exits_like(self, other: Self) -> bool:
        """Some runners, such as mocha, exit with the number of failures."""
        both = (self, other)
        counts_failures = all(run.exit_code == len(run.without_suites(run.failed)) for run in both)
        return self.exit_code == other.exit_code or counts_failures

    def without_suites(self, names: set[str]) -> set[str]:
        """Return the tests among these names. If there are none, return the files and packages."""
        tests = names & self._names(lambda test: not test.suite)
        return tests or names

    def _names(self, wanted: Callable[[runners.TestResult], bool]) -> set[str]:
        return {name for name, test in (self.tests or {}).items() if wanted(test)}


def _failed_to_load(test: runners.TestResult) -> bool:
    if test.status != "failed":
        return False
    has_error_of_its_own = test.suite and bool(test.detail)
    return has_error_of_its_own or runners.is_load_error(test.id)
