"""Runs one check in a checkout's sandbox, and reads what it left."""

import itertools
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

import attrs
import trio

from engine import runners
from engine.checks.isolation import Watch
from engine.checks.leftovers import Disk
from engine.checks.run import CheckRun
from engine.journal.failures import Code, Failure
from engine.text import as_last_drawn, duration, one_line, tail
from engine.workspace.checkout import Checkout
from engine.workspace.start_fault import StartFault
from engine.workspace.workspace import Workspace
from missions import Check
from sandbox import Completed, open_helpers
from workers import Cutter

_OUTPUT_KEPT = 16_000
_PROGRESS_EVERY = 15  # seconds

# Takes a check's name, for how many seconds it has run, and the last line that it printed.
OnProgress = Callable[[str, float, str], None]


@attrs.frozen
class Focus:
    """What a check's runners are told of its test files."""

    only: Collection[str] = ()  # the files to run, if not all
    watch: Watch = attrs.Factory(dict)

    def variables(self, top: Path) -> dict[str, str]:
        watched = (f"{top / path}::{name}" for path, names in self.watch.items() for name in names)
        variables = {
            "ENGINE_ONLY": "\n".join(str(top / path) for path in self.only),
            "ENGINE_WATCH": "\n".join(watched),
            "ENGINE_TOP": str(top) if self.watch else "",
        }
        return {name: value for name, value in variables.items() if value}


async def execute(
    workspace: Workspace,
    check: Check,
    checkout: Checkout,
    focus: Focus,
    on_progress: OnProgress | None = None,
) -> CheckRun:
    if checkout.setup_fault:
        return not_run("setup_failed", checkout.setup_fault)
    workdir = workspace.policies.mission.workdir
    cwd = (checkout.folder / workdir).resolve()
    if not cwd.is_dir() or not cwd.is_relative_to(checkout.folder.resolve()):
        fault = StartFault(f"the workdir {workdir} is not a folder of the commit")
        return not_run("check_not_run", fault)
    async with open_helpers() as helpers:
        if on_progress:
            report = partial(on_progress, check.name)
            helpers.start_soon(_keep_reporting, checkout, workspace.policies.cutter, report)
        return await _run_in_sandbox(workspace, check, checkout, cwd, focus)


async def _keep_reporting(
    checkout: Checkout, cutter: Cutter, report: Callable[[float, str], None]
) -> None:
    for turn in itertools.count(1):
        await trio.sleep(_PROGRESS_EVERY)
        with suppress(OSError):  # A service may still be starting.
            # The line in progress is left out, since it may end in half of a secret.
            *ended, _ = as_last_drawn(_tail_of(checkout.place / "output", cutter)).split("\n")
            last = next((line for line in reversed(ended) if line.strip()), "")
            report(turn * _PROGRESS_EVERY, one_line(cutter.mask(runners.without_colours(last))))


async def _run_in_sandbox(
    workspace: Workspace, check: Check, checkout: Checkout, cwd: Path, focus: Focus
) -> CheckRun:
    policies = workspace.policies
    cutter, variables = policies.cutter, policies.variables(checkout)
    scratch, output = checkout.place / "reports", checkout.place / "output"
    scratch.mkdir()
    # Failed tests alone then leave the exit code at 0, so that it shows any other failure.
    leniency = {"ENGINE_ALLOW_FAILURES": "1"} if check.allow_preexisting else {}
    collector = runners.prepare(
        check.run.text,
        check.junit,
        scratch=scratch,
        shared=(checkout.place if check.holdout else workspace.temp_dir) / "probes",
        cwd=cwd,
        environment=variables | leniency,
        has_program=policies.sandbox.find_program if policies.sandbox.image else None,
    )
    env = {
        "CI": variables.get("CI", "true"),  # Without it some runners watch for changes for ever.
        **check.run.env,
        **collector.env,
        **leniency,
        **focus.variables(policies.root(checkout)),
    }
    policy = policies.policy(checkout, read=collector.read, write=[scratch], path=collector.path)
    if check.holdout:
        policy = policies.isolated(policy)

    began = trio.current_time()
    async with policies.open(policy) as (box, service_fault):
        if service_fault and check.holdout:  # Its summary has the service's exit code.
            service_fault = StartFault("a service did not start", str(service_fault))
        if service_fault:
            return not_run("check_not_run", service_fault)
        disk = await Disk.read(checkout, box) if focus.watch else None
        done = await box.run(
            ["sh", "-c", check.run.script],
            cwd=policies.mission.workdir,
            env=env,
            stdout=output,
            merge_stderr=True,
            timeout=check.timeout,
        )
        why_stopped = _why_stopped(done, check.timeout)
        left_nothing = disk and not why_stopped and disk.is_kept_in(await Disk.read(checkout, box))
    if done.exit_code:
        workspace.ensure_room()  # A full disk is no fault of the change.
    report = await trio.to_thread.run_sync(collector.collect, output, cutter)
    can_select = not check.holdout and collector.has_mark("selects")
    is_isolated = can_select and left_nothing and collector.has_mark("isolated")
    return CheckRun(
        exit_code=done.exit_code,
        failure=why_stopped,
        output=_tail_of(output, cutter),
        seconds=round(trio.current_time() - began, 3),
        tests=report.tests if report else None,
        report_problem=report.problem if report else None,
        report_expected=collector.expected,
        unread=collector.unread(),
        by_setup=await workspace.store.changes(checkout.tree, checkout.prepared),
        can_select=can_select,
        isolated=frozenset(focus.watch if is_isolated else ()),
        mask=cutter.mask,
    )


def not_run(code: Code, fault: StartFault) -> CheckRun:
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
