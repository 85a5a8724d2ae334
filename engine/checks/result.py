"""Whether a check's runs on one tree add up to a pass."""

from collections import Counter
from collections.abc import Iterable

import attrs

from engine import runners as evidence
from engine.checks.runner import CheckRun, CheckRunner
from engine.gate.input import BoundCheck
from engine.journal.events import CheckEnded, Stage
from engine.text import Mask, counted, listing, one_line
from engine.workspace.store import Edits, Store
from missions import Check

FEEDBACK_LIMIT = 6000


@attrs.frozen
class CheckResult:
    """A run of a check, and what is wrong with it."""

    execution: CheckRun
    fault: str | None = None
    flaky: bool = False
    remark: str = ""  # what a reader should know of a pass

    def event(self, bound: BoundCheck, task: str | None, stage: Stage, commit: str) -> CheckEnded:
        run = self.execution
        tests = (run.tests or {}).values()
        failed = (attrs.evolve(t, id=run.mask(t.id)) for t in tests if t.status == "failed")
        useful = self.fault and evidence.describe_failures(failed, run.output, FEEDBACK_LIMIT)
        return CheckEnded(
            task=task,
            name=bound.check.name,
            owner=bound.owner,
            stage=stage,
            commit=commit,
            status="failed" if self.fault else "passed",
            reason=self.fault or self.remark,
            output=useful or "",
            exit_code=run.exit_code,
            seconds=run.seconds,
            tests=dict(Counter(test.status for test in tests if not test.suite)) or None,
            flaky=self.flaky,
        )


async def try_check(
    runner: CheckRunner, bound: BoundCheck, commit: str, on_base: CheckRun
) -> CheckResult:
    """The check on a commit, with its retries."""
    for retry in range(bound.check.retries + 1):
        run = await runner.run(bound, commit, retry)
        if (fault := _fault_in(bound.check, run, on_base)) is None:
            break
    return CheckResult(run, fault, flaky=retry > 0 and fault is None)


async def variant(store: Store, commit: str, edits: Edits) -> str:
    if not edits:
        return commit
    return await store.commit(await store.edit(commit, edits), commit, "A variant to check")


def named(names: Iterable[str], mask: Mask) -> str:
    return listing([one_line(mask(name)) for name in sorted(names)], 8)


def _fault_in(check: Check, run: CheckRun, on_base: CheckRun) -> str | None:
    """Why one run is no pass. An exit code of 0 is never enough where a report is due."""
    if run.fault:
        return run.fault
    if new := run.failed - (on_base.failed if check.allow_preexisting else set()):
        tests = run.without_suites(new)
        return f"{counted(len(tests), 'test')} failed: {named(tests, run.mask)}"
    as_on_base = run.failed and run.exit_code == on_base.exit_code and not run.report_problem
    if run.exit_code and not as_on_base:
        return f"exited with {run.exit_code}"
    if run.report_problem:
        return f"exited with 0, but its test report is not complete: {run.report_problem}"
    if run.tests is None and (run.report_expected or on_base.tests):
        return "exited with 0, but wrote no test report"
    return None
