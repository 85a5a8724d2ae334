"""Whether a check's runs on one tree add up to a pass."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Literal

import attrs

from engine import runners
from engine.checks.bound import BoundCheck
from engine.checks.run import CheckRun, Variant
from engine.checks.runner import CheckRunner
from engine.journal.events import CheckEnded, Stage
from engine.journal.failures import Failure
from engine.text import Mask, counted, listing, one_line
from engine.workspace.store import Edits, Store
from missions import Check

_LONGEST_OUTPUT = 6000


@attrs.frozen
class CheckResult:
    """A run of a check, and what is wrong with it."""

    run: CheckRun
    failure: Failure | None = None
    excused: bool = False  # it failed before the change too
    flaky: bool = False
    remark: str = ""  # what a reader should know of a pass

    @property
    def status(self) -> Literal["passed", "failed", "excused"]:
        if self.failure is None:
            return "passed"
        return "excused" if self.excused else "failed"

    def failure_of_change(self, bound: BoundCheck) -> Failure | None:
        """Return the failure as the change's own, with all that its worker should hear."""
        if self.failure is None or self.excused:
            return None
        reason = f"check `{bound.label}`: {self.failure.reason}"
        paragraphs = (reason, self.useful_output(), self.failure.feedback)
        feedback = "\n\n".join(filter(None, paragraphs))
        return Failure(self.failure.code, reason, feedback, bound.label, bound.owner)

    def event(self, bound: BoundCheck, task: str | None, stage: Stage, commit: str) -> CheckEnded:
        tests = (self.run.tests or {}).values()
        counts = Counter[str](test.status for test in tests if not test.suite)
        return CheckEnded(
            task=task,
            name=bound.check.name,
            owner=bound.owner,
            stage=stage,
            commit=commit,
            status=self.status,
            code=self.failure.code if self.failure else None,
            reason=self.failure.reason if self.failure else self.remark,
            output=self.useful_output() if self.failure else "",
            exit_code=self.run.exit_code,
            seconds=self.run.seconds,
            tests=dict(counts) or None,
            flaky=self.flaky,
            cached=self.run.source == "cache",
            holdout=bound.check.holdout is not None,
            command="" if bound.check.holdout else bound.check.run.text,
        )

    def useful_output(self) -> str:
        run = self.run
        failed = [test for test in (run.tests or {}).values() if test.status == "failed"]
        masked = (attrs.evolve(test, id=run.mask(test.id)) for test in failed)
        return runners.describe_failures(masked, run.output, _LONGEST_OUTPUT)


async def run_with_retries(
    runner: CheckRunner,
    bound: BoundCheck,
    commit: str,
    on_base: CheckRun,
    *,
    has_old_tests: bool = True,
    only: Collection[str] = (),
) -> CheckResult:
    """With the old tests put back, one that the base marks as a known failure may now pass."""
    may_pass = on_base.expected_to_fail if has_old_tests else set()
    for retry in range(bound.check.retries + 1):
        run = await runner.run(bound, commit, retry, only=only)
        run = run.with_marks_enforced(but_for=may_pass)
        failure = failure_in(bound.check, run, on_base)
        if failure is None:
            return CheckResult(run, flaky=retry > 0 or run.failed_earlier)
    return CheckResult(run, failure)


def failure_in(check: Check, run: CheckRun, on_base: CheckRun) -> Failure | None:
    """Return why one run is no pass. An exit code of 0 is never enough where a report is due."""
    if run.failure:
        return run.failure
    if failed := newly_failed(check, run, on_base):
        return tests_failed(run.without_suites(failed), run.mask)
    exited = f"exited with {'an error' if check.holdout else run.exit_code}"
    if run.exit_code and run.failed and run.report_problem:
        reason = f"its old failures are excused only if all tests run, but {run.report_problem}"
        return Failure("check_failed", f"{exited}; {reason}")
    if run.exit_code and not (run.failed and run.exits_like(on_base)):
        cause = ", and not because of the tests that failed on the base" if run.failed else ""
        return Failure("check_failed", exited + cause)
    if run.report_problem:
        reason = f"exited with 0, but its test report is not complete: {run.report_problem}"
        return Failure("report_incomplete", reason)
    report_is_due = run.report_expected or bool(on_base.tests)
    if run.tests is None and report_is_due:
        return Failure("report_missing", "exited with 0, but wrote no test report")
    return None


def newly_failed(check: Check, run: CheckRun, on_base: CheckRun) -> set[str]:
    """Return what failed, without what `allow_preexisting` excuses."""
    excused = on_base.with_marks_enforced().failed if check.allow_preexisting else set()
    return run.failed - excused


def tests_failed(tests: set[str], mask: Mask) -> Failure:
    return Failure("tests_failed", f"{counted(len(tests), 'test')} failed: {named(tests, mask)}")


async def variant(store: Store, commit: str, edits: Edits) -> str:
    """Return a commit that is this one with the edits, made only to be checked."""
    if not edits:
        return commit
    tree = await store.edit(commit, edits)
    return Variant(await store.commit(tree, commit, "A variant to check"))


def named(names: Iterable[str], mask: Mask) -> str:
    return listing([one_line(mask(name)) for name in sorted(names)], 8)
