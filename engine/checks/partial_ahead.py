"""Starts the partial runs that a gate will probably ask for, beside the check's whole run.

It decides nothing. The gate finds a run only by asking for just that one, so a wrong guess only
wastes that run.
"""

from collections.abc import Collection
from contextlib import suppress

import trio

from engine.checks.ahead import has_idle_core, may_run_ahead
from engine.checks.bound import BoundCheck
from engine.checks.checker import Checker
from engine.checks.isolation import files_to_watch
from engine.checks.old_tests import OldTests
from engine.checks.partial import files_to_run_again
from engine.checks.result import CheckResult, variant
from engine.errors import MACHINE_FAULTS
from sandbox import open_nursery

_HEAD_START = 2  # seconds. A whole run that is shorter would gain nothing.
_PATIENCE = 0.25  # seconds between looks for an idle core

_Run = tuple[str, Collection[str]]  # a commit, and the test files to run


async def run_with_partial_runs_ahead(
    checker: Checker, bound: BoundCheck, commit: str, old: OldTests, *, for_evidence: bool
) -> CheckResult:
    """Run the check on the commit. If it passes, the partial run under way goes on to its end."""
    runner, ended = checker.runner, trio.Event()

    async def wait_for_the_end(seconds: float) -> None:
        with trio.move_on_after(seconds):
            await ended.wait()

    async def work() -> None:
        await wait_for_the_end(_HEAD_START)
        if ended.is_set():
            return
        with suppress(*MACHINE_FAULTS):  # A fault comes again when the gate asks.
            for edited, only in await _likely_runs(checker, bound, commit, old, for_evidence):
                while not ended.is_set() and not has_idle_core(runner):
                    await wait_for_the_end(_PATIENCE)
                if not ended.is_set():
                    await runner.run(bound, edited, only=only)

    async with open_nursery() as nursery:
        nursery.start_soon(work)
        own = await checker.run(bound, commit)
        ended.set()
        if own.failure:
            nursery.cancel_scope.cancel()
    return own


async def _likely_runs(
    checker: Checker, bound: BoundCheck, commit: str, old: OldTests, for_evidence: bool
) -> list[_Run]:
    """Guess for the usual case: a base that passes, and a change whose test files can run alone."""
    store, base = checker.store, checker.base
    if not may_run_ahead(checker.runner, bound) or checker.runner.mission.services:
        return []
    on_base = await checker.on_base(bound)
    if not on_base.is_clean_pass or not on_base.can_select or old.added_data:
        return []
    old_forms = {**old.put_back, **dict.fromkeys(old.added_code)}
    if not old_forms or not old_forms.keys() <= set(await files_to_watch(store, base, commit)):
        return []

    runs: list[_Run] = []
    if restored := files_to_run_again(old_forms):
        runs.append((await variant(store, commit, old_forms), restored))
    if for_evidence:
        files = await store.files(commit)
        new_forms = {path: files[path] for path in old_forms}
        runs += [(await variant(store, base, new_forms), new_forms), (commit, new_forms)]
    return runs
