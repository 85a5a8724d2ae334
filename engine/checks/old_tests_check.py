"""A check that passed on a commit, run again as the base's tests would have it."""

from collections.abc import Iterable
from pathlib import PurePosixPath

import attrs

from engine import runners
from engine.checks.bound import BoundCheck
from engine.checks.old_tests import OldTests, compare_tests
from engine.checks.partial import run_with_old_files
from engine.checks.result import (
    CheckResult,
    named,
    newly_failed,
    run_with_retries,
    tests_failed,
    variant,
)
from engine.checks.run import CheckRun
from engine.checks.runner import CheckRunner
from engine.checks.vanished import named_anew, read_may_change, vanished
from engine.globs import Globs
from engine.journal.failures import Failure
from engine.text import counted
from engine.workspace.blobs import open_blobs
from engine.workspace.store import Edits, Entry, Store

_ADVICE = (
    "The check must also pass with the tests and their runner's configuration as they were. If the "
    "task is meant to change those, the mission has to set `tests.waivers`, or name them in "
    "`tests.may_change`."
)
# These say more than that the old tests failed.
_KEPT_CODES = ("tests_vanished", "setup_altered_tests")


@attrs.frozen
class _Missing:
    """The base's tests that did not run."""

    required: set[str]
    allowed: set[str]  # by `may_change`


@attrs.frozen
class OldTestsCheck:
    store: Store
    runner: CheckRunner
    bound: BoundCheck
    base: str
    on_base: CheckRun
    old: OldTests

    async def with_old_tests(self, commit: str, own: CheckResult) -> CheckResult:
        """Run the old tests without the added test code, which could alter them, if they can."""
        names_tests = self.on_base.ran_tests or own.run.ran_tests
        if self.old.added_code and names_tests:
            alone = await self._without_added_code(commit, own.run)
            if alone.failure is None:
                return alone
            if not await self._needs_added_code(alone.run):
                return alone
        return await self._run_edited(commit, self.old.put_back, own.run)

    async def removal_of_added_code(self) -> Edits:
        edits: dict[str, Entry | None] = {}
        for path in self.old.added_code:
            must_exist = runners.needs_file(path, self.bound.check.run.text)
            edits[path] = await self.store.write(b"") if must_exist else None
        return edits

    async def _without_added_code(self, commit: str, own: CheckRun) -> CheckResult:
        edits = {**self.old.put_back, **await self.removal_of_added_code()}
        result = await self._run_edited(commit, edits, own)
        if result.failure and self.old.added_data:
            # An old test may find the added data, and look for the code that goes with it.
            return await self._run_edited(commit, edits | dict.fromkeys(self.old.added_data), own)
        return result

    async def _needs_added_code(self, run: CheckRun) -> bool:
        """Return whether a run failed only for want of the new tests.

        A command may name them, or set a bar for coverage.
        """
        failed = newly_failed(self.bound.check, run, self.on_base)
        failed_by_exit_code_alone = run.exit_code and not run.failure and not failed
        if not failed_by_exit_code_alone:
            return False
        build_missed = any(runners.build_missed(path, run.output) for path in self.old.added_code)
        if build_missed and not run.ran_tests:
            return True
        if run.report_problem and self.on_base.failed_to_load:
            return False
        return not await self.required_missing(run)

    async def failure_under_old_configuration(
        self, commit: str, own: CheckResult
    ) -> CheckResult | None:
        """Find a failure that the change's runner configuration hides.

        New tests may need the new configuration to start, but not to turn a failure into a pass.
        """
        edits = self.old.configuration
        if not edits or not own.run.ran_tests:
            return None
        edited = await variant(self.store, commit, edits)
        result = await run_with_retries(self.runner, self.bound, edited, self.on_base)
        run = result.run
        hidden = run.ran_and_failed - own.run.failed
        if hidden:
            failure = tests_failed(hidden, self.runner.mask)
        elif run.failure:
            failure = run.failure
        elif run.report_problem and not run.failed_to_load:
            failure = Failure("report_incomplete", run.report_problem)
        else:
            return None
        return CheckResult(run, self._explained(failure, edits))

    async def _run_edited(self, commit: str, edits: Edits, own: CheckRun) -> CheckResult:
        """Run the check on the commit with these edits, and hold it to the base's tests.

        A partial run can only show a pass. Any failure is that of a whole run.
        """
        partial = await run_with_old_files(
            self.store, self.runner, self.bound, commit, edits, own=own, on_base=self.on_base
        )
        if partial and (held := await self._held_to_the_base(CheckResult(partial))).failure is None:
            return held
        edited = await variant(self.store, commit, edits)
        result = await run_with_retries(self.runner, self.bound, edited, self.on_base)
        if result.failure is None:
            result = await self._held_to_the_base(result)
        if result.failure and edits:
            return attrs.evolve(result, failure=self._explained(result.failure, edits))
        return result

    async def _held_to_the_base(self, passed: CheckResult) -> CheckResult:
        """Turn a pass into a failure unless the base's tests really ran."""
        run = passed.run
        if failure := await self.setup_failure(run):
            return attrs.evolve(passed, failure=failure)
        if await self._left_out_inline_tests(run):
            reason = "exited with 0, but ran none of the base's tests"
            return attrs.evolve(passed, failure=Failure("tests_vanished", reason))

        missing = await self._missing_from(run)
        tests = self.on_base.without_suites(missing.required or missing.allowed)
        if not tests:
            return passed
        what = f"{counted(len(tests), 'test')} that ran on the base went missing or skipped"
        if missing.required:
            failure = Failure("tests_vanished", f"{what}: {self._named(tests)}")
            return attrs.evolve(passed, failure=failure)
        return attrs.evolve(passed, remark=f"{what}, as may_change allows: {self._named(tests)}")

    async def setup_failure(self, run: CheckRun) -> Failure | None:
        altered = await self._altered_by_setup(run)
        if not altered:
            return None
        reason = f"setup alters tests or protected files: {self._named(altered)}"
        return Failure("setup_altered_tests", reason)

    async def required_missing(self, run: CheckRun) -> set[str]:
        """Return the base's tests that had to run, and did not."""
        return (await self._missing_from(run)).required

    async def _altered_by_setup(self, run: CheckRun) -> list[str]:
        """Return the tests and protected files that setup altered here, but not on the base.

        Setup runs the commit's code, so a change could use it to edit them.
        """
        usual = {change.path for change in self.on_base.by_setup}
        unusual = [change for change in run.by_setup if change.path not in usual]
        if not unusual:
            return []
        # What it installs in a folder of its own is not the project's configuration.
        folders = {PurePosixPath(path).parent for path in await self.store.files(self.base)}
        unusual = [change for change in unusual if PurePosixPath(change.path).parent in folders]
        tests = await compare_tests(self.store, unusual, self.old.files)
        protected = Globs(self.runner.mission.protect)
        return [
            change.path
            for change in unusual
            if change.path in tests.put_back or (change.old and change.path in protected)
        ]

    async def _left_out_inline_tests(self, run: CheckRun) -> bool:
        """Return whether a run named no test, although the base's source holds some.

        A base that does not build names none either, so no test would be seen to vanish.
        """
        has_empty_report = run.tests == {}
        if self.old.files.off or not has_empty_report or not self.on_base.report_problem:
            return False
        markers = []
        for path, entry in (await self.store.files(self.base)).items():
            if inline := runners.inline_tests_of(path):
                markers.append((entry, inline.marker))
        async with open_blobs(self.store, [entry for entry, _ in markers]) as blobs:
            return any(blobs.count(entry, marker) for entry, marker in markers)

    async def _missing_from(self, run: CheckRun) -> _Missing:
        gone = vanished(self.on_base, run, self.old)
        has_new_names = bool(run.ran - self.on_base.ran)
        if gone and self.on_base.source == "cache":  # The machine may have changed since.
            gone &= (await self.runner.run(self.bound, self.base)).ran
        if gone and has_new_names:
            again = await self.runner.run(self.bound, self.base, retry=1)
            gone -= named_anew(self.on_base, again, run)
        allowed = await self._allowed_to_go(gone, run) if gone else set()
        return _Missing(required=gone - allowed, allowed=allowed)

    async def _allowed_to_go(self, gone: set[str], run: CheckRun) -> set[str]:
        """Return the vanished tests that `may_change` accounts for."""
        workdir = self.runner.mission.workdir
        may_change = await read_may_change(self.store, self.base, self.old, workdir)
        deleted = may_change.deleted(gone, run)
        if deleted == gone or not self.old.freed:
            return deleted
        freed_on_base = await variant(self.store, self.base, self.old.freed)
        return deleted | may_change.stopped(gone, await self.runner.run(self.bound, freed_on_base))

    def _explained(self, failure: Failure, edits: Edits) -> Failure:
        """Return the failure as one that came with these files put back."""
        code = failure.code if failure.code in _KEPT_CODES else "old_tests_failed"
        reason = f"with the old tests put back ({self._named(edits)}), {failure.reason}"
        return Failure(code, reason, _ADVICE)

    def _named(self, names: Iterable[str]) -> str:
        return named(names, self.runner.mask)
