"""A check that passed on a commit, tried again as the base's tests would have it."""

from collections.abc import Iterable
from functools import partial
from pathlib import PurePosixPath

import attrs

from engine.checks.bound import BoundCheck
from engine.checks.old_tests import OldTests, compare_tests
from engine.checks.result import CheckResult, named, run_with_retries, tests_failed, variant
from engine.checks.runner import CheckRun, CheckRunner
from engine.checks.vanished import named_anew, released, vanished
from engine.globs import Globs
from engine.journal.failures import Failure
from engine.text import counted
from engine.workspace.blobs import open_blobs
from engine.workspace.store import Edits, Store

_ADVICE = (
    "The check must also pass with the tests and their runner's configuration as they were. If the "
    "task is meant to change those, the mission has to name them in `tests.may_change`."
)
# These say more than that the old tests failed.
_KEPT_CODES = ("tests_vanished", "setup_altered_tests")


@attrs.frozen
class OldTestsCheck:
    store: Store
    runner: CheckRunner
    bound: BoundCheck
    base: str
    on_base: CheckRun
    old: OldTests

    async def run(self, commit: str, own: CheckResult) -> CheckResult:
        result = await self._with_old_tests(commit, own)
        if result.failure or not (own.run.ran_tests and self.old.configuration):
            return result
        return await self._hidden_by_configuration(commit, own) or result

    async def _with_old_tests(self, commit: str, own: CheckResult) -> CheckResult:
        old = self.old
        if old.added_code and (self.on_base.ran_tests or own.run.ran_tests):
            # New test code could rig the old tests, so they first run without it.
            edits = {**old.put_back, **await self._without_added_code()}
            alone = await self._try(commit, edits)
            if alone.failure and old.added_data:
                # An old test may find the added data, and look for the code that goes with it.
                alone = await self._try(commit, edits | dict.fromkeys(old.added_data))
            if not (alone.failure and await self._needs_added_code(alone.run)):
                return alone
        return await self._try(commit, old.put_back)

    async def _hidden_by_configuration(self, commit: str, own: CheckResult) -> CheckResult | None:
        """New tests may need the new configuration to start, but not to turn a failure."""
        edits = self.old.configuration
        edited = await variant(self.store, commit, edits)
        run = (await run_with_retries(self.runner, self.bound, edited, self.on_base)).run
        failure = run.failure
        if turned := run.ran_and_failed - own.run.failed:
            failure = tests_failed(turned, self.runner.mask)
        elif failure is None and run.report_problem and not run.failed_to_load:
            failure = Failure("report_incomplete", run.report_problem)
        return CheckResult(run, self._with_put_back(failure, edits)) if failure else None

    async def _without_added_code(self) -> Edits:
        """pytest runs nothing if a file that it is given is missing, so that one is emptied."""
        paths, command = self.old.added_code, self.bound.check.run.text
        given = [p for p in paths if p.endswith(".py") and PurePosixPath(p).name in command]
        return dict.fromkeys(paths) | {path: await self.store.write(b"") for path in given}

    async def _needs_added_code(self, run: CheckRun) -> bool:
        """Whether it failed only for want of new tests: it names them, or sets a coverage bar."""
        if not run.exit_code or run.failure or run.failed:
            return False
        # Rust does not compile without a test module that its source declares.
        modules = [PurePosixPath(p).stem for p in self.old.added_code if p.endswith(".rs")]
        if not run.ran_tests and any(module in run.output for module in modules):
            return True
        if run.report_problem and self.on_base.failed_to_load:
            return False
        lost, _ = await self._gone(run)
        return not lost

    async def _try(self, commit: str, edits: Edits) -> CheckResult:
        """The check on the commit with these edits, held to the tests that ran on the base."""
        edited = await variant(self.store, commit, edits)
        result = await run_with_retries(self.runner, self.bound, edited, self.on_base)
        if not result.failure:
            result = await self._held_to_the_base(result)
        if result.failure and edits:
            return attrs.evolve(result, failure=self._with_put_back(result.failure, edits))
        return result

    async def _held_to_the_base(self, result: CheckResult) -> CheckResult:
        run = result.run
        if rigged := await self._rigged_by_setup(run):
            reason = f"setup alters tests or protected files: {self._named(rigged)}"
            return attrs.evolve(result, failure=Failure("setup_altered_tests", reason))
        if await self._is_compiled_out(run):
            reason = "exited with 0, but ran none of the base's tests"
            return attrs.evolve(result, failure=Failure("tests_vanished", reason))
        lost, let_go = await self._gone(run)
        if not (tests := self.on_base.without_suites(lost or let_go)):
            return result
        what = f"{counted(len(tests), 'test')} that ran on the base went missing or skipped"
        if lost:
            failure = Failure("tests_vanished", f"{what}: {self._named(tests)}")
            return attrs.evolve(result, failure=failure)
        return attrs.evolve(result, remark=f"{what}, as may_change allows: {self._named(tests)}")

    async def _rigged_by_setup(self, run: CheckRun) -> list[str]:
        """Setup runs the commit's code, which must leave alone what it left alone on the base."""
        usual = {change.path for change in self.on_base.by_setup}
        if not (unusual := [change for change in run.by_setup if change.path not in usual]):
            return []
        # What it installs in a folder of its own is not the project's configuration.
        folders = {PurePosixPath(path).parent for path in await self.store.files(self.base)}
        unusual = [change for change in unusual if PurePosixPath(change.path).parent in folders]
        protected = Globs(self.runner.mission.protect)
        tests = (await compare_tests(self.store, unusual, self.old.files)).put_back
        return [c.path for c in unusual if c.path in tests or (c.old and c.path in protected)]

    async def _is_compiled_out(self, run: CheckRun) -> bool:
        """A crate that did not build on the base named no tests there, though it has some."""
        if run.tests != {} or not self.on_base.report_problem or self.old.files.off:
            return False
        files = await self.store.files(self.base)
        sources = [entry for path, entry in files.items() if path.endswith(".rs")]
        async with open_blobs(self.store, sources) as blobs:
            return any(blobs.count(source, b"#[test]") for source in sources)

    async def _gone(self, run: CheckRun) -> tuple[set[str], set[str]]:
        """The base's tests that did not run: those that had to, and those that may go."""
        on_base, old = self.on_base, self.old
        gone = vanished(on_base, run, old)
        if gone and run.ran - on_base.ran:
            gone -= named_anew(on_base, await self.runner.run(self.bound, self.base, retry=1), run)
        if not gone:
            return set(), set()
        freed_on_base = await variant(self.store, self.base, old.freed)
        run_freed = partial(self.runner.run, self.bound, freed_on_base)
        files, workdir = await self.store.files(self.base), self.runner.mission.workdir
        let_go = await released(self.store, gone, run, old, files, workdir, run_freed)
        return gone - let_go, let_go

    def _with_put_back(self, failure: Failure, edits: Edits) -> Failure:
        code = failure.code if failure.code in _KEPT_CODES else "old_tests_failed"
        reason = f"with the old tests put back ({self._named(edits)}), {failure.reason}"
        return Failure(code, reason, _ADVICE)

    def _named(self, names: Iterable[str]) -> str:
        return named(names, self.runner.mask)
