"""The second step of the gate: whether a check's runs add up to a pass."""

import re
from collections import Counter
from pathlib import PurePosixPath

import attrs

from engine.gate import evidence
from engine.gate.old_tests import OldTests, tests_alone
from engine.gate.runner import CheckRunner, Execution
from engine.gate.subject import Duty, Subject
from engine.run.events import CheckEnded, Stage
from engine.text import counted, listing
from engine.workspace.store import Edits, Store
from missions import Check

FEEDBACK_LIMIT = 6000
_RAN = ("passed", "failed")


@attrs.frozen
class Trial:
    """A run of a check, and what is wrong with it."""

    execution: Execution
    fault: str | None = None
    flaky: bool = False

    def event(self, duty: Duty, task: str | None, stage: Stage, commit: str) -> CheckEnded:
        run = self.execution
        failing = {n: t for n, t in (run.tests or {}).items() if t.status == "failed"}
        useful = self.fault and evidence.describe_failures(failing, run.output, FEEDBACK_LIMIT)
        return CheckEnded(
            task=task,
            name=duty.check.name,
            owner=duty.owner,
            stage=stage,
            commit=commit,
            status="failed" if self.fault else "passed",
            reason=self.fault or "",
            output=useful or "",
            exit_code=run.exit_code,
            seconds=run.seconds,
            tests=dict(Counter(t.status for t in (run.tests or {}).values() if not t.suite))
            or None,
            flaky=self.flaky,
        )


def fault_in(check: Check, run: Execution, on_base: Execution | None) -> str | None:
    """Why one run is no pass. An exit code of 0 is never enough where a report is due."""
    if run.fault:
        return run.fault
    failing = run.with_status("failed")
    tolerated = on_base.with_status("failed") if on_base and check.allow_preexisting else set()
    if new := sorted(failing - tolerated):
        new = [name for name in new if run.tests and not run.tests[name].suite] or new
        return f"{counted(len(new), 'test')} failed: {listing(new, 5)}"
    if run.exit_code and (not failing or run.report_problem):
        return f"exited with {run.exit_code}"
    if run.report_problem:
        return f"exited with 0, but its test report is not complete: {run.report_problem}"
    if run.tests is None and (run.report_expected or (on_base and on_base.tests)):
        return "exited with 0, but wrote no test report"
    return None


@attrs.frozen
class Checker:
    store: Store
    runner: CheckRunner
    base: str

    async def plain(self, duty: Duty, commit: str) -> Trial:
        """The check on the commit as it is, with its retries."""
        on_base = await self.runner.run(duty, self.base)
        for retry in range(duty.check.retries + 1):
            run = await self.runner.run(duty, commit, retry)
            if (fault := fault_in(duty.check, run, on_base)) is None:
                break
        return Trial(run, fault, flaky=retry > 0 and fault is None)

    async def full(self, duty: Duty, subject: Subject, old: OldTests) -> Trial:
        """The same, then with the old tests put back, then without the change as its proof."""
        trial = await self.plain(duty, subject.commit)
        if trial.fault:
            return trial
        judged = await self._under_old_tests(duty, subject.commit, old, trial)
        if judged.fault:
            return judged
        if duty.check.proof and await self._passes_without_change(duty, subject):
            fault = "passes without the change's non-test files, so it is no proof of the change"
            return Trial(attrs.evolve(trial.execution, output=""), fault)
        return attrs.evolve(trial, flaky=trial.flaky or judged.flaky)

    async def _under_old_tests(self, duty: Duty, commit: str, old: OldTests, own: Trial) -> Trial:
        on_base = await self.runner.run(duty, self.base)
        if old.added and on_base.with_status(*_RAN):
            # New test code could rig the old tests, so they first run without it.
            edits = {**old.put_back, **old.added}
            alone = await self.plain(duty, await self._variant(commit, edits))
            missing = await self._missing(duty, alone.execution, old)
            if not (alone.fault and _needs_added_files(alone.execution, old, missing)):
                return _explained(attrs.evolve(alone, fault=alone.fault or missing), edits)
        trial = own
        if old.put_back:
            trial = await self.plain(duty, await self._variant(commit, old.put_back))
        fault = trial.fault or await self._missing(duty, trial.execution, old)
        return _explained(attrs.evolve(trial, fault=fault), old.put_back)

    async def _missing(self, duty: Duty, run: Execution, old: OldTests) -> str | None:
        """Names the tests that ran on the base, and now do not."""
        on_base = await self.runner.run(duty, self.base)
        gone = {name for name in on_base.with_status(*_RAN) if not evidence.is_load_error(name)}
        gone -= run.with_status(*_RAN)
        if gone and old.freed:
            gone -= await self._of_freed_files(duty, gone, old)
        if not gone:
            return None
        how = f"{counted(len(gone), 'test')} that ran on the base went missing or skipped"
        return f"{how}: {listing(sorted(gone), 10)}"

    async def _of_freed_files(self, duty: Duty, names: set[str], old: OldTests) -> set[str]:
        """Those of the tests that the freed files alone would take away from the base."""
        run = await self.runner.run(duty, await self._variant(self.base, old.freed))
        taken = names - run.with_status(*_RAN)
        if run.tests and not run.report_problem and not run.failed_to_load:
            return taken
        # The freed tests do not load on the base, so names are all there is to go by.
        before = await self.store.files(self.base)
        sources = await self.store.read_all([before[path] for path in old.freed if path in before])
        text = b"\n".join(sources).decode(errors="replace")
        stems = {PurePosixPath(path).stem for path in old.freed}
        return {n for n in taken if _own_name(n) in text or any(stem in n for stem in stems)}

    async def _passes_without_change(self, duty: Duty, subject: Subject) -> bool:
        if subject.partial if duty.owner is None else duty.owner != subject.task:
            return False  # it is the proof of another change, and is asked there
        changes = await self.store.changes(subject.parent, subject.commit)
        edits = await tests_alone(self.store, changes, subject.tests)
        return (await self.plain(duty, await self._variant(subject.parent, edits))).fault is None

    async def _variant(self, commit: str, edits: Edits) -> str:
        tree = await self.store.edit(await self.store.tree_of(commit), edits)
        return await self.store.commit(tree, commit, "A variant to check") if edits else commit


def _needs_added_files(run: Execution, old: OldTests, missing: str | None) -> bool:
    """Whether it failed only for want of the new tests: it names them, or sets a coverage bar."""
    if not run.exit_code or run.fault or run.with_status("failed"):
        return False
    if run.tests:
        return not (missing or run.report_problem)
    return any(PurePosixPath(path).stem in run.output for path in old.added)


def _own_name(test: str) -> str:
    """A test's name as its source spells it, without its file, class or parameters."""
    return re.split(r"::| > |[./ ](?=\w+$)", test.partition("[")[0])[-1]


def _explained(trial: Trial, edits: Edits) -> Trial:
    if trial.fault is None or not edits:
        return trial
    files = listing(sorted(edits), 5)
    return attrs.evolve(trial, fault=f"with the old tests put back ({files}), {trial.fault}")
