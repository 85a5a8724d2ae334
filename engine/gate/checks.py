"""The second step of the gate: whether a check's runs add up to a pass."""

from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath

import attrs

from engine.gate import evidence
from engine.gate.blobs import open_blobs
from engine.gate.old_tests import OldTests, compare_tests, tests_alone
from engine.gate.runner import CheckRunner, Execution
from engine.gate.subject import Duty, Subject
from engine.gate.vanished import named_anew, released, vanished
from engine.globs import Globs
from engine.run.events import CheckEnded, Stage
from engine.text import counted, listing, one_line
from engine.workspace.store import Edits, Store
from missions import Check

FEEDBACK_LIMIT = 6000
PUT_BACK = "with the old tests put back"


@attrs.frozen
class Trial:
    """A run of a check, and what is wrong with it."""

    execution: Execution
    fault: str | None = None
    flaky: bool = False
    remark: str = ""  # what a reader should know of a pass

    def event(self, duty: Duty, task: str | None, stage: Stage, commit: str) -> CheckEnded:
        run = self.execution
        tests = (run.tests or {}).values()
        useful = self.fault and evidence.describe_failures(tests, run.output, FEEDBACK_LIMIT)
        return CheckEnded(
            task=task,
            name=duty.check.name,
            owner=duty.owner,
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


def fault_in(check: Check, run: Execution, on_base: Execution) -> str | None:
    """Why one run is no pass. An exit code of 0 is never enough where a report is due."""
    if run.fault:
        return run.fault
    if new := run.failed - (on_base.failed if check.allow_preexisting else set()):
        tests = run.without_suites(new)
        return f"{counted(len(tests), 'test')} failed: {_named(tests)}"
    as_on_base = run.failed and run.exit_code == on_base.exit_code and not run.report_problem
    if run.exit_code and not as_on_base:
        return f"exited with {run.exit_code}"
    if run.report_problem:
        return f"exited with 0, but its test report is not complete: {run.report_problem}"
    if run.tests is None and (run.report_expected or on_base.tests):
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
        own = await self.plain(duty, subject.commit)
        if own.fault:
            return own
        judged = await self._by_old_tests(duty, subject.commit, old, own)
        if judged.fault:
            return judged
        if duty.check.proof and await self._passes_without_change(duty, subject):
            fault = "passes without the change's non-test files, so it is no proof of the change"
            return Trial(attrs.evolve(own.execution, output=""), fault)
        return attrs.evolve(own, flaky=own.flaky or judged.flaky, remark=judged.remark)

    async def _by_old_tests(self, duty: Duty, commit: str, old: OldTests, own: Trial) -> Trial:
        on_base = await self.runner.run(duty, self.base)
        if own.execution.ran_tests and await self._has_first_tests(on_base, old):
            return own
        if old.added_code and (on_base.ran_tests or own.execution.ran_tests):
            # New test code could rig the old tests, so they first run without it.
            edits = {**old.put_back, **await self._taking_out(duty, old.added_code)}
            alone = await self._trial(duty, commit, edits, old)
            if alone.fault and old.added_data:
                # An old test may find the added data, and look for the code that goes with it.
                bare = edits | dict.fromkeys(old.added_data)
                alone = await self._trial(duty, commit, bare, old)
            if not (alone.fault and await self._needs_added_code(duty, alone.execution, old)):
                return alone
        return await self._trial(duty, commit, old.put_back, old)

    async def _has_first_tests(self, on_base: Execution, old: OldTests) -> bool:
        """Whether the base had no tests to judge by, so that the change sets up their runner."""
        if on_base.ran_tests or on_base.fault or not (old.put_back or old.added_code):
            return False
        if any(path.endswith(".rs") for path in old.put_back):  # inline tests that did not compile
            return False
        kinds = set(map(old.files.kind, await self.store.files(self.base)))
        return kinds <= ({None, "manifest"} if on_base.report_expected else {None})

    async def _taking_out(self, duty: Duty, paths: Iterable[str]) -> Edits:
        """pytest runs nothing if a file that it is given is missing, so that one is emptied."""
        command = duty.check.run.text
        return {
            path: await self.store.write(b"")
            if path.endswith(".py") and PurePosixPath(path).name in command
            else None
            for path in paths
        }

    async def _trial(self, duty: Duty, commit: str, edits: Edits, old: OldTests) -> Trial:
        """The check on the commit with these edits, held to the tests that ran on the base."""
        trial = await self.plain(duty, await self._variant(commit, edits))
        if not trial.fault and (rewritten := await self._rigged_by_setup(duty, trial, old)):
            fault = f"setup alters tests or protected files: {_named(rewritten)}"
            trial = attrs.evolve(trial, fault=fault)
        if not trial.fault:
            trial = await self._count_tests(duty, trial, old)
        if trial.fault and edits:
            fault = f"{PUT_BACK} ({_named(edits)}), {trial.fault}"
            return attrs.evolve(trial, fault=fault)
        return trial

    async def _rigged_by_setup(self, duty: Duty, trial: Trial, old: OldTests) -> list[str]:
        """Setup runs the commit's code, which must leave alone what it left alone on the base."""
        usual = {change.path for change in (await self.runner.run(duty, self.base)).by_setup}
        unusual = [change for change in trial.execution.by_setup if change.path not in usual]
        if not unusual:
            return []
        # What it installs in a folder of its own is not the project's configuration.
        folders = {PurePosixPath(path).parent for path in await self.store.files(self.base)}
        unusual = [change for change in unusual if PurePosixPath(change.path).parent in folders]
        protected = Globs(self.runner.mission.protect)
        tests = (await compare_tests(self.store, unusual, old.files)).put_back
        return [c.path for c in unusual if c.path in tests or (c.old and c.path in protected)]

    async def _count_tests(self, duty: Duty, trial: Trial, old: OldTests) -> Trial:
        if not old.files.off and await self._is_compiled_out(duty, trial.execution):
            return attrs.evolve(trial, fault="exited with 0, but ran none of the base's tests")
        lost, let_go = await self._gone(duty, trial.execution, old)
        if not (lost or let_go):
            return trial
        tests = (await self.runner.run(duty, self.base)).without_suites(lost or let_go)
        what = f"{counted(len(tests), 'test')} that ran on the base went missing or skipped"
        if lost:
            return attrs.evolve(trial, fault=f"{what}: {_named(tests)}")
        return attrs.evolve(trial, remark=f"{what}, as may_change allows: {_named(tests)}")

    async def _is_compiled_out(self, duty: Duty, run: Execution) -> bool:
        """A crate that did not build on the base named no tests there, though it has some."""
        if run.tests != {} or not (await self.runner.run(duty, self.base)).report_problem:
            return False
        sources = [
            e for path, e in (await self.store.files(self.base)).items() if path[-3:] == ".rs"
        ]
        async with open_blobs(self.store, sources) as blobs:
            return any(blobs.count(source, b"#[test]") for source in sources)

    async def _gone(self, duty: Duty, run: Execution, old: OldTests) -> tuple[set[str], set[str]]:
        """The base's tests that did not run: those that had to, and those that may go."""
        on_base = await self.runner.run(duty, self.base)
        gone = vanished(on_base, run, old)
        if gone and run.ran - on_base.ran:
            gone -= named_anew(on_base, await self.runner.run(duty, self.base, retry=1), run)
        if not gone:
            return set(), set()

        async def run_freed_on_base() -> Execution:
            return await self.runner.run(duty, await self._variant(self.base, old.freed))

        files, workdir = await self.store.files(self.base), self.runner.mission.workdir
        let_go = await released(self.store, gone, run, old, files, workdir, run_freed_on_base)
        return gone - let_go, let_go

    async def _needs_added_code(self, duty: Duty, run: Execution, old: OldTests) -> bool:
        """Whether it failed only for want of new tests: it names them, or sets a coverage bar."""
        if not run.exit_code or run.fault or run.failed:
            return False
        # Rust does not compile without a test module that its source declares.
        modules = [PurePosixPath(path).stem for path in old.added_code if path.endswith(".rs")]
        if not run.ran_tests and any(module in run.output for module in modules):
            return True
        if run.report_problem and (await self.runner.run(duty, self.base)).failed_to_load:
            return False
        lost, _ = await self._gone(duty, run, old)
        return not lost

    async def _passes_without_change(self, duty: Duty, subject: Subject) -> bool:
        if subject.partial if duty.owner is None else duty.owner != subject.task:
            return False  # it is the proof of another change, and is asked there
        changes = await self.store.changes(subject.parent, subject.commit)
        edits = await tests_alone(self.store, changes, subject.tests)
        return (await self.plain(duty, await self._variant(subject.parent, edits))).fault is None

    async def _variant(self, commit: str, edits: Edits) -> str:
        tree = await self.store.edit(await self.store.tree_of(commit), edits)
        return await self.store.commit(tree, commit, "A variant to check") if edits else commit


def _named(names: Iterable[str]) -> str:
    return listing([one_line(name) for name in sorted(names)], 8)
