"""Runs one check on one tree, in a clean checkout, unless it is known how that goes."""

from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

import attrs
import trio

from engine.checks.bound import BoundCheck
from engine.checks.builds import build_command, builds_follow_changes, lay_builds, take_builds
from engine.checks.execution import Focus, execute
from engine.checks.held_out import run_held_out
from engine.checks.isolation import files_to_watch
from engine.checks.run import CheckRun, Variant
from engine.checks.saved_runs import SavedRuns
from engine.journal.events import CheckProgress
from engine.journal.recorder import Recorder
from engine.recent import Recent
from engine.workspace.checkout import Checkout
from engine.workspace.holdout import Holdout
from engine.workspace.workspace import Workspace
from missions import Check, Command

_REMEMBERED = 128


@attrs.frozen
class _Request:
    bound: BoundCheck
    commit: str
    tree: str
    retry: int = 0
    only: tuple[str, ...] = ()


@attrs.define
class _Slot:
    """One run. Whoever asks for it while it goes on waits for the lock."""

    lock: trio.Lock = attrs.Factory(trio.Lock)
    run: CheckRun | None = None


class CheckRunner:
    def __init__(
        self,
        workspace: Workspace,
        base: str,
        holdouts: Mapping[Path, Holdout],
        recorder: Recorder,
        folder: Path | None = None,
    ) -> None:
        """`folder` keeps the runs that have ended, for a resume."""
        self.policies, self.mission = workspace.policies, workspace.policies.mission
        self.under_way = 0  # how many checks are running now
        self._workspace, self._base, self._holdouts = workspace, base, holdouts
        self._saved, self._recorder = SavedRuns(workspace, folder), recorder
        self._slots: Recent[tuple[str, int], _Slot] = Recent(_REMEMBERED)
        self._times_blamed: Counter[tuple[str, str]] = Counter()
        # Of each check's run on the base, by its name.
        self._builds: dict[str, Path | None] = {}
        self._first_builds: dict[str, Path | None] = {}  # used until the base has run
        self.seconds_on_base: dict[str, float] = {}

    def mask(self, text: str) -> str:
        return self.policies.cutter.mask(text)

    def hidden_paths(self, check: Check) -> Collection[str]:
        """Return the paths of a checkout that are replaced for this check."""
        return self._holdouts[check.holdout].files.keys() if check.holdout else ()

    async def run(
        self,
        bound: BoundCheck,
        commit: str,
        retry: int = 0,
        *,
        only: Collection[str] = (),
        may_be_cached: bool = False,
    ) -> CheckRun:
        """Run the check on the commit, or answer from memory if it has run on the same tree.

        Each retry is a run of its own. `only` asks its runners for those test files alone.
        `may_be_cached` is for a result that is only compared with, so an earlier run's will do.
        """
        tree = await self._workspace.store.tree_of(commit)
        request = _Request(bound, commit, tree, retry, tuple(sorted(only)))
        times_blamed = self._times_blamed[tree, bound.check.name]
        how = self._how(request)
        key = (how, times_blamed)
        slot = self._slots[key] = self._slots.get(key) or _Slot()
        async with slot.lock:
            if slot.run is None or (slot.run.source == "cache" and not may_be_cached):
                run = await self._find(request, may_be_cached) or await self._run_anew(request)
                failed_earlier = times_blamed > 0 or self._saved.was_dropped(how)
                slot.run = attrs.evolve(run, tree=tree, failed_earlier=failed_earlier)
                if await self._is_first_on_base(request):
                    self.seconds_on_base[bound.check.name] = run.seconds
            return slot.run

    async def build_first(self, bound: BoundCheck) -> None:
        """Compile the base and run no test, so that runs side by side need not each do that."""
        workspace, check, base = self._workspace, bound.check, self._base
        request = _Request(bound, base, await workspace.store.tree_of(base))
        if await self._find(request, may_be_cached=True):
            return
        if script := await build_command(check.run.script, workspace.store, base):
            building = attrs.evolve(check, run=Command(script))
            async with workspace.checkout(base, bound.setup) as checkout:
                await execute(workspace, building, checkout, Focus(), self._post_progress)
                self._first_builds[check.name] = await self._take_builds(checkout)

    def forget_failure(self, bound: BoundCheck, run: CheckRun) -> None:
        """Have a run that an attempt was failed for made again, since it may have been chance."""
        if run.exit_code or run.failed:
            self._times_blamed[run.tree, bound.check.name] += 1
            for retry in range(bound.check.retries + 1):
                self._saved.drop(self._how(_Request(bound, run.tree, run.tree, retry)))

    def _how(self, request: _Request) -> str:
        check = request.bound.check
        imports = self.policies.python_path  # preflight may add to it
        settings = (check.run, check.timeout, check.junit, check.allow_preexisting, check.holdout)
        about = (request.tree, check.name, request.bound.setup, request.retry, request.only)
        refs = self._workspace.store.refs  # as for "the tests affected since origin/main"
        named = sorted(refs.targets.get(name, "") for name in refs.named_in(check.run.text))
        return repr((*about, *settings, imports, named))

    async def _is_first_on_base(self, request: _Request) -> bool:
        is_base = request.tree == await self._workspace.store.tree_of(self._base)
        return is_base and not request.retry and not request.only

    async def _find(self, request: _Request, may_be_cached: bool) -> CheckRun | None:
        how, check = self._how(request), request.bound.check
        if check.holdout:
            return None
        cached = None
        if may_be_cached and await self._is_first_on_base(request):
            cached = await self._saved.find_on_base(how)
        if cached:
            self._builds[check.name] = cached.builds
        return self._saved.recall(how) or (cached.run if cached else None)

    async def _run_anew(self, request: _Request) -> CheckRun:
        self.under_way += 1
        try:
            if holdout := request.bound.check.holdout:
                return await self._run_held_out(request, holdout)
            return await self._run_open(request)
        finally:
            self.under_way -= 1

    async def _run_open(self, request: _Request) -> CheckRun:
        workspace, check, how = self._workspace, request.bound.check, self._how(request)
        workdir, is_on_base = self.mission.workdir, await self._is_first_on_base(request)
        focus = await self._focus(request)
        compares = bool(request.only) or isinstance(request.commit, Variant)
        on_progress = partial(self._post_progress, compares=compares)
        async with workspace.checkout(request.commit, request.bound.setup) as checkout:
            if builds := self._builds.get(check.name) or self._first_builds.get(check.name):
                await lay_builds(builds, checkout, workdir)
            run = await execute(workspace, check, checkout, focus, on_progress)
            if is_on_base and check.name not in self._builds:
                builds = await self._take_builds(checkout)
                self._builds[check.name] = await self._saved.keep_on_base(how, run, builds)
        if run.exit_code is not None:  # Or it was `setup` that failed, perhaps for the network.
            self._saved.save(how, run)
        return run

    async def _take_builds(self, checkout: Checkout) -> Path | None:
        """Return where the builds of the base's checkout now are, if later runs can use them."""
        if not builds_follow_changes(await self._workspace.store.files(self._base)):
            return None
        place, workdir = self._workspace.new_place(), self.mission.workdir
        has_builds = await trio.to_thread.run_sync(take_builds, checkout, workdir, place)
        return place if has_builds else None

    def _post_progress(self, name: str, seconds: float, line: str, compares: bool = False) -> None:
        usual = self.seconds_on_base.get(name)
        self._recorder.post_soon(
            CheckProgress(
                name=name, seconds=seconds, line=line, seconds_on_base=usual, compares=compares
            )
        )

    async def _focus(self, request: _Request) -> Focus:
        if request.only or self.mission.services:  # Through a service, any test reaches the rest.
            return Focus(only=request.only)
        return Focus(watch=await files_to_watch(self._workspace.store, self._base, request.commit))

    async def _run_held_out(self, request: _Request, folder: Path) -> CheckRun:
        is_first = await self._is_first_on_base(request)
        is_base = request.tree == await self._workspace.store.tree_of(self._base)
        return await run_held_out(
            self._workspace,
            request.bound,
            self._holdouts[folder],
            request.commit,
            where="the base" if is_base else request.commit[:12],
            on_base=None if is_first else await self.run(request.bound, self._base),
        )
