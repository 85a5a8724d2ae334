"""Runs one check on one tree, in a clean checkout, and remembers how it went."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Self

import attrs
import trio

from engine import runners
from engine.checks.bound import BoundCheck
from engine.journal.failures import Code, Failure
from engine.recent import Recent
from engine.text import Mask, duration, tail
from engine.workspace.checkout import Checkout
from engine.workspace.start_fault import StartFault
from engine.workspace.store import Change
from engine.workspace.workspace import Workspace
from missions import Check
from sandbox import Completed
from workers import Cutter

_REMEMBERED = 128
_OUTPUT_KEPT = 16_000
_UNEXPECTED_PASS = "It passes, but it is marked as expected to fail. Remove the mark."


@attrs.frozen(kw_only=True)
class CheckRun:
    """What happened when a check ran once. `result.py` says whether that is a pass."""

    exit_code: int | None = None  # None when it never ran
    failure: Failure | None = None  # why it did not run to its end
    output: str = ""  # the tail, masked
    seconds: float = 0.0
    tests: Mapping[str, runners.TestResult] | None = None  # None without a report
    report_problem: str | None = None
    report_expected: bool = False
    unread: Sequence[str] = ()  # test runs within it that gave no report
    by_setup: Sequence[Change] = ()  # how the files differed from the tree when it began
    mask: Mask = attrs.field(default=str, eq=False)  # for tests' names, which are compared unmasked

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


@attrs.define
class _Slot:
    """One run. Whoever asks for it while it goes on waits for the lock."""

    lock: trio.Lock = attrs.Factory(trio.Lock)
    run: CheckRun | None = None


class CheckRunner:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.mission = workspace.policies.mission
        self._slots: Recent[tuple[object, ...], _Slot] = Recent(_REMEMBERED)

    def mask(self, text: str) -> str:
        return self._workspace.policies.cutter.mask(text)

    async def run(self, bound: BoundCheck, commit: str, retry: int = 0) -> CheckRun:
        """Run the check on the commit, or answer from memory if it has run on the same tree.

        Each retry is a run of its own.
        """
        check = bound.check
        tree = await self._workspace.store.tree_of(commit)
        imports = self._workspace.policies.python_path  # preflight may add to it
        how = (check.run, check.timeout, check.junit, check.allow_preexisting)
        key = (tree, check.name, how, bound.setup, imports, retry)
        slot = self._slots.get(key) or _Slot()
        self._slots[key] = slot
        async with slot.lock:
            if slot.run is None:
                async with self._workspace.checkout(commit, bound.setup) as checkout:
                    slot.run = await self._execute(bound, checkout)
            return slot.run

    async def _execute(self, bound: BoundCheck, checkout: Checkout) -> CheckRun:
        if checkout.setup_fault:
            return _not_run("setup_failed", checkout.setup_fault)
        workdir = self.mission.workdir
        cwd = (checkout.folder / workdir).resolve()
        if not cwd.is_dir() or not cwd.is_relative_to(checkout.folder.resolve()):
            fault = StartFault(f"the workdir {workdir} is not a folder of the commit")
            return _not_run("check_not_run", fault)
        return await self._run_in_sandbox(bound.check, checkout, cwd)

    async def _run_in_sandbox(self, check: Check, checkout: Checkout, cwd: Path) -> CheckRun:
        policies = self._workspace.policies
        cutter = policies.cutter
        scratch = checkout.place / "reports"
        scratch.mkdir()
        collector = runners.prepare(
            check.run.text,
            check.junit,
            scratch=scratch,
            shared=self._workspace.temp_dir / "probes",
            cwd=cwd,
            environment=policies.variables(checkout),
        )
        # Failed tests alone then leave the exit code at 0, so that it shows any other failure.
        leniency = {"ENGINE_ALLOW_FAILURES": "1"} if check.allow_preexisting else {}
        output = checkout.place / "output"
        began = trio.current_time()
        policy = policies.policy(
            checkout, read=collector.read, write=[scratch], path=collector.path
        )
        async with policies.open(policy) as (box, service_fault):
            if service_fault:
                return _not_run("check_not_run", service_fault)
            done = await box.run(
                ["sh", "-c", check.run.script],
                cwd=self.mission.workdir,
                env={**check.run.env, **collector.env, **leniency},
                stdout=output,
                merge_stderr=True,
                timeout=check.timeout,
            )
        if done.exit_code:
            self._workspace.ensure_room()  # A full disk is no fault of the change.
        report = await trio.to_thread.run_sync(collector.collect, output, cutter)
        return CheckRun(
            exit_code=done.exit_code,
            failure=_why_stopped(done, check.timeout),
            output=_tail_of(output, cutter),
            seconds=round(trio.current_time() - began, 3),
            tests=report.tests if report else None,
            report_problem=report.problem if report else None,
            report_expected=collector.expected,
            unread=collector.unread(),
            by_setup=await self._workspace.store.changes(checkout.tree, checkout.prepared),
            mask=cutter.mask,
        )


def _not_run(code: Code, fault: StartFault) -> CheckRun:
    failure = Failure(code, f"could not run: {fault.summary}")
    return CheckRun(failure=failure, output=fault.output or "")


def _why_stopped(done: Completed, timeout: float) -> Failure | None:
    if done.timed_out:
        return Failure("check_timeout", f"timed out after {duration(timeout)}")
    if done.exceeded:
        return Failure("sandbox_limit", f"was stopped at the sandbox's limit on {done.exceeded}")
    return None


def _tail_of(path: Path, cutter: Cutter) -> str:
    """Return the end of a file of output, masked."""
    wanted = 2 * _OUTPUT_KEPT  # `tail` makes the last cut, at the start of a line
    with path.open("rb") as file:
        most_bytes = 4 * (wanted + cutter.margin)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - most_bytes))
        end = cutter.tail(file.read().decode(errors="replace"), wanted)
    return tail(cutter.mask(end), _OUTPUT_KEPT)
