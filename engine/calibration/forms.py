"""Makes a past commit's forms, and runs the checks to see which of them are kept."""

import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import attrs
import trio

from engine.calibration.commits import PastCommit, with_tests_of
from engine.calibration.folder import FORMS, FormName, Found
from engine.calibration.parts import partial_trees
from engine.checks.bound import bind_checks
from engine.files import publish
from engine.gate.context import JobContext
from engine.gate.rules import files_adding
from engine.journal.recorder import WarningsOnly
from engine.preflight.baseline import try_the_base
from engine.preflight.form import pack_of
from engine.preflight.job_context import make_context
from engine.preflight.lookup import look_up_models
from engine.preflight.prepare import Options
from engine.preflight.scratch import prepare_in_scratch
from engine.preflight.source import MissionSource
from engine.text import one_line

MOST_TRIES = 5  # parts that are left out in turn, in search of a `wrong` form
# A part that is left out often makes a loop endless. So a try gets only a few times what the
# commit's own checks took, and not their whole timeout.
_PATIENCE, _LEAST_SECONDS = 4, 30


@asynccontextmanager
async def open_context(source: MissionSource, tip: str) -> AsyncIterator[JobContext]:
    """Yield the services that run checks on any past commit. Raise what a run would at the tip."""
    recorder = WarningsOnly([])
    preparing = prepare_in_scratch(source, Options(base=tip), recorder, judges_only=True)
    async with preparing as (prepared, gateway):
        context = make_context("calibration", prepared, gateway, recorder)
        await look_up_models(prepared.roles.all, source.mission, gateway, recorder.warn)
        await try_the_base(context, prepared.ignored)
        yield context


async def find_forms(context: JobContext, commit: PastCommit, calibration: Path) -> Found:
    """Return the commit's forms, once their objects are saved in the calibration's folder."""
    if commit.parent is None:
        return Found(left_out=dict.fromkeys(FORMS, "it has no parent here"))
    search, began = _Search(context, commit, commit.parent), trio.current_time()
    if why := await search.why_unfit():
        return Found(left_out=dict.fromkeys(FORMS, why))
    seconds = max(_LEAST_SECONDS, _PATIENCE * (trio.current_time() - began))

    trees: dict[FormName, str] = {"merged": commit.id}
    left_out: dict[FormName, str] = {}
    if failure := await search.failure_on(commit.source_alone):
        left_out["right"] = f"without its changes to tests, {failure}"
    else:
        trees["right"] = commit.source_alone
    wrong = await search.wrong(seconds)
    if isinstance(wrong, str):
        left_out["wrong"], omitted = wrong, None
    else:
        trees["wrong"], omitted = wrong
    forms = {name: await search.save(tree, calibration) for name, tree in trees.items()}
    return Found(forms, left_out, omitted)


@attrs.frozen
class _Search:
    context: JobContext
    commit: PastCommit
    parent: str

    async def why_unfit(self) -> str | None:
        store, secrets = self.context.store, self.context.gateway.secrets
        changes = await store.changes(self.parent, self.commit.id)
        if await files_adding(store, changes, map(os.fsencode, secrets)):
            return "it adds a key or a masked value, which the folder must not hold"
        if failure := await self.failure_on(self.commit.id):
            return f"on the commit itself, {failure}"
        if not await self._fails_own_tests(self.parent):
            return "its tests pass without its source"
        return None

    async def wrong(self, seconds: float) -> tuple[str, str] | str:
        """Return a tree that the commit's tests fail and the part that it lacks, or why none.

        One that the old tests pass is preferred, since only that will reach a judge.
        """
        first, tries = None, 0
        trees = partial_trees(self.context.store, self.parent, self.commit.source_alone)
        async with aclosing(trees):
            async for tree, omitted in trees:
                with trio.move_on_after(seconds):
                    if await self._fails_own_tests(tree):
                        if not await self.failure_on(tree):
                            return tree, omitted
                        first = first or (tree, omitted)
                if (tries := tries + 1) == MOST_TRIES:
                    break
        if not tries:
            return "its change to the code is all one part"
        return first or "its tests pass, or hang, without each part that was tried"

    async def failure_on(self, tree: str) -> str | None:
        """Return how the first check to fail on the tree does so."""
        context, commit = self.context, await self._commit_of(tree)
        checker = attrs.evolve(context.checker, base=self.parent)
        for bound in bind_checks(context.mission, []):
            if failure := (await checker.run(bound, commit)).failure_of_change(bound):
                return one_line(context.gateway.mask(failure.reason))
        return None

    async def save(self, tree: str, calibration: Path) -> str:
        commit = await self._commit_of(tree)
        pack = pack_of(calibration, commit)
        pack.parent.mkdir(exist_ok=True)
        await self.context.store.export([commit], [self.parent], draft := pack.with_suffix(".new"))
        publish(draft, pack)
        return commit

    async def _fails_own_tests(self, tree: str) -> bool:
        store, tests = self.context.store, self.context.mission.tests
        return bool(await self.failure_on(await with_tests_of(store, tree, self.commit.id, tests)))

    async def _commit_of(self, tree: str) -> str:
        """Every form has the same parent, message, author and date."""
        message = self.context.gateway.mask(self.commit.message)
        return await self.context.store.commit(tree, self.parent, f"{message}\n", dated=False)
