"""Runs one check on one tree, in a clean checkout, and remembers how it went."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

import attrs
import trio

from engine import runners
from engine.checks.bound import BoundCheck
from engine.checks.run import CheckRun
from engine.checks.withholding import show_to_the_person, stripped
from engine.errors import MACHINE_FAULTS, Trouble
from engine.journal.failures import Code, Failure
from engine.recent import Recent
from engine.text import duration, tail
from engine.workspace.checkout import Checkout
from engine.workspace.holdout import Holdout
from engine.workspace.start_fault import StartFault
from engine.workspace.workspace import Workspace
from missions import Check
from sandbox import Completed
from workers import Cutter

_REMEMBERED = 128
_OUTPUT_KEPT = 16_000


@attrs.define
class _Slot:
    """One run. Whoever asks for it while it goes on waits for the lock."""

    lock: trio.Lock = attrs.Factory(trio.Lock)
    run: CheckRun | None = None


class CheckRunner:
    def __init__(self, workspace: Workspace, base: str, holdouts: Mapping[Path, Holdout]) -> None:
        self._workspace = workspace
        self._base = base
        self._holdouts = holdouts
        self.mission = workspace.policies.mission
        self._slots: Recent[tuple[object, ...], _Slot] = Recent(_REMEMBERED)
        self._times_blamed: Counter[tuple[str, str]] = Counter()

    def mask(self, text: str) -> str:
        return self._workspace.policies.cutter.mask(text)

    def hidden_paths(self, check: Check) -> Collection[str]:
        """Return the paths of a checkout that are replaced for this check."""
        return self._holdouts[check.holdout].files.keys() if check.holdout else ()

    async def run(self, bound: BoundCheck, commit: str, retry: int = 0) -> CheckRun:
        """Run the check on the commit, or answer from memory if it has run on the same tree.

        Each retry is a run of its own.
        """
        check = bound.check
        tree = await self._workspace.store.tree_of(commit)
        imports = self._workspace.policies.python_path  # preflight may add to it
        how = (check.run, check.timeout, check.junit, check.allow_preexisting, check.holdout)
        times_blamed = self._times_blamed[tree, check.name]
        key = (tree, check.name, how, bound.setup, imports, retry, times_blamed)
        slot = self._slots.get(key) or _Slot()
        self._slots[key] = slot
        async with slot.lock:
            if slot.run is None:
                run = await self._run_anew(bound, commit, retry)
                slot.run = attrs.evolve(run, tree=tree, failed_earlier=times_blamed > 0)
            return slot.run

    def forget_failure(self, bound: BoundCheck, run: CheckRun) -> None:
        """Have a run that an attempt was failed for made again, since it may have been chance."""
        if run.exit_code or run.failed:
            self._times_blamed[run.tree, bound.check.name] += 1

    async def _run_anew(self, bound: BoundCheck, commit: str, retry: int) -> CheckRun:
        if bound.check.holdout:
            return await self._run_held_out(bound, bound.check.holdout, commit, retry)
        async with self._workspace.checkout(commit, bound.setup) as checkout:
            return await self._execute(bound, checkout)

    async def _run_held_out(
        self, bound: BoundCheck, folder: Path, commit: str, retry: int
    ) -> CheckRun:
        """The one way to a run with hidden files. Nothing leaves it that is not stripped."""
        workspace, store = self._workspace, self._workspace.store
        is_base = await store.tree_of(commit) == await store.tree_of(self._base)
        on_base = None if is_base and not retry else await self.run(bound, self._base)
        if fault := await workspace.setup_fault(commit, bound.setup):
            return _not_run("setup_failed", fault)  # It never saw the hidden files.
        heading = f"The held-out check `{bound.label}` on {'the base' if is_base else commit[:12]}"
        try:
            async with workspace.held_out(commit, bound.setup, self._holdouts[folder]) as checkout:
                run = await self._execute(bound, checkout)
        except MACHINE_FAULTS as error:  # It may name a file that the code under test made.
            await show_to_the_person(heading, self.mask(str(error)))
        else:
            await show_to_the_person(heading, run.output)
            return stripped(run, on_base)
        workspace.ensure_room()
        raise Trouble(
            f"the machine failed to run the held-out check `{bound.label}`; the cause goes to "
            "standard error, unless CI is set"
        )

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
        # Failed tests alone then leave the exit code at 0, so that it shows any other failure.
        leniency = {"ENGINE_ALLOW_FAILURES": "1"} if check.allow_preexisting else {}
        # Without it some runners watch for changes, and never end.
        as_in_ci = {"CI": policies.variables(checkout).get("CI", "true")}
        collector = runners.prepare(
            check.run.text,
            check.junit,
            scratch=scratch,
            shared=(checkout.place if check.holdout else self._workspace.temp_dir) / "probes",
            cwd=cwd,
            has_program=policies.sandbox.find_program if policies.sandbox.image else None,
            environment=policies.variables(checkout) | leniency,
        )
        output = checkout.place / "output"
        began = trio.current_time()
        policy = policies.policy(
            checkout, read=collector.read, write=[scratch], path=collector.path
        )
        if check.holdout:
            policy = policies.isolated(policy)
        async with policies.open(policy) as (box, service_fault):
            if service_fault and check.holdout:  # Its summary has the service's exit code.
                service_fault = StartFault("a service did not start", str(service_fault))
            if service_fault:
                return _not_run("check_not_run", service_fault)
            done = await box.run(
                ["sh", "-c", check.run.script],
                cwd=self.mission.workdir,
                env={**as_in_ci, **check.run.env, **collector.env, **leniency},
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
