"""Starting a run, or taking one up again."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from engine.app.supervise import Watcher, supervise_run
from engine.errors import MACHINE_FAULTS, Refusal, chain_of
from engine.gate.gate import steps_for
from engine.journal.codec import replay
from engine.journal.events import Launch, RunLimits, RunResumed, RunStarted
from engine.journal.folder import RUNS, RunFolder, new_run_id
from engine.journal.inbox import drop_cancels
from engine.journal.queue import Journal, open_journal
from engine.journal.state import RunState
from engine.preflight.names import safe_checks
from engine.preflight.prepare import (
    Options,
    Prepared,
    choose_branch,
    ensure_can_travel,
    prepare,
    resolve_roles,
)
from engine.preflight.source import Source, for_resume, for_review, from_file
from engine.preflight.wiring import SpendRecorder, open_run_gateway
from engine.run.stop import Stop
from engine.text import Mask
from engine.workspace.copying import discard
from missions import Limits, MissionError, override_limits
from workers import Gateway

HERE = "here"  # for --on, when a run that used other machines is to go on without them


async def start_run(file: Path, options: Options, stop: Stop, watcher: Watcher) -> RunFolder | None:
    """None if it was stopped before it began. A run that is refused leaves nothing behind."""
    return await stop.guard(partial(_start, file, options, stop, watcher))


async def resume_run(
    folder: RunFolder,
    stop: Stop,
    watcher: Watcher,
    *,
    repo: Path | None = None,
    limits: Mapping[str, str],
    retry_failed: bool = False,
    sandbox: str | None = None,
    on: str | None = None,
    store: str | None = None,
    show_provider_errors: bool = False,
) -> RunFolder | None:
    """None if it was stopped before it went on."""

    async def resume() -> RunFolder:
        drop_cancels(folder)
        state = replay(folder.events)
        launch = state.started.launch
        source = await for_resume(folder, state, repo)
        source = _with(source, limits=override_limits(Limits(**attrs.asdict(state.limits)), limits))
        options = Options(
            sandbox=sandbox or launch.sandbox,
            models=launch.models,
            review=launch.review,
            on=None if on == HERE else on or launch.on,
            store=None if on == HERE else store or launch.store,
            show_provider_errors=show_provider_errors,
        )
        await discard(folder.work_folder() / "passing")
        async with opening.prepare(source, options, state.started) as (prepared, gateway):
            resumed = RunResumed(
                repo=str(source.origin.top),
                sandbox=prepared.workspace.policies.sandbox.kind,
                limits=RunLimits(**attrs.asdict(source.mission.limits)),
                retry_failed=retry_failed,
            )
            async with opening.open_journal(state, gateway) as journal:
                folder.result.unlink(missing_ok=True)  # it no longer says how the run stands
                await journal.record(resumed)
                await supervise_run(prepared, gateway, journal, folder, stop)
        return folder

    opening = _Opening(folder, stop, watcher)
    with folder.lock():
        return await stop.guard(resume)


async def _start(file: Path, options: Options, stop: Stop, watcher: Watcher) -> RunFolder:
    if options.review:
        source = await for_review(file, options.inputs, options.base or "HEAD")
    else:
        source = await from_file(file, options.inputs)
    run = new_run_id()
    branch = await choose_branch(source, options, run)
    home = source.origin.top if source.origin.repository else Path.cwd()
    path = options.out or home / RUNS / run
    existed, folder = path.exists(), RunFolder.create(path)
    opening, refused = _Opening(folder, stop, watcher), False
    with folder.lock():
        try:
            await discard(folder.work_folder())  # of an earlier run in a folder of this name
            async with opening.prepare(source, options) as (prepared, gateway):
                prepared.source.save(folder, gateway.mask)
                if prepared.base.commit != prepared.base.origin:
                    await prepared.archive.keep(prepared.base.commit, prepared.base.origin)
                folder.remember()
                started = _first_event(run, prepared, branch)
                async with opening.open_journal(started, gateway) as journal:
                    if warning := source.resume_warning(folder, gateway.mask):
                        journal.warn(warning)
                    await supervise_run(prepared, gateway, journal, folder, stop)
            return folder
        except (Refusal, MissionError):
            refused = True
            raise
        finally:
            if opening.state is None or (refused and not opening.state.has_begun):
                folder.remove(keep_empty=existed)
                await discard(folder.work_folder())


class _Opening:
    """The steps from a mission to an open journal, which a start and a resume share."""

    def __init__(self, folder: RunFolder, stop: Stop, watcher: Watcher) -> None:
        self._folder, self._stop, self._watcher, self._spending = (
            folder,
            stop,
            watcher,
            SpendRecorder(),
        )
        self.state: RunState | None = None  # once the journal is open

    @asynccontextmanager
    async def prepare(
        self, source: Source, options: Options, earlier: RunStarted | None = None
    ) -> AsyncIterator[tuple[Prepared, Gateway]]:
        folder = self._folder
        try:
            source.save_pinned(folder)
            roles = resolve_roles(source, options, folder)
            async with open_run_gateway(source.mission, roles, options, self._spending) as gateway:
                ensure_can_travel(source, options, gateway.secrets)
                source = _with(source, checks=safe_checks(source.mission.checks, gateway.mask))
                work, secrets = folder.claim_work_folder(), gateway.secrets
                with _notes_masked(gateway.mask):
                    prepared = await prepare(source, options, roles, folder, work, secrets, earlier)
                    yield prepared, gateway
        except MACHINE_FAULTS as error:
            if self.state:
                raise
            raise Refusal(str(error)) from error

    @asynccontextmanager
    async def open_journal(
        self, start: RunStarted | RunState, gateway: Gateway
    ) -> AsyncIterator[Journal]:
        await self._stop.hold()  # from here on, a run that is stopped must be wound up
        folder, watcher = self._folder, self._watcher
        with watcher.watching(folder, start.seq if isinstance(start, RunState) else 0):
            async with open_journal(folder, start, gateway.mask, watcher.poke) as journal:
                self._spending.journal, self.state = journal, journal.state
                yield journal


@contextmanager
def _notes_masked(mask: Mask) -> Iterator[None]:
    """An error's notes may quote what a command printed, and are shown as they are."""
    try:
        yield
    except Exception as error:
        for each in chain_of(error):
            each.__notes__ = [mask(note) for note in getattr(each, "__notes__", ())]
        raise


def _with(source: Source, **changes: Any) -> Source:
    return attrs.evolve(source, mission=attrs.evolve(source.mission, **changes))


def _first_event(run: str, prepared: Prepared, branch: str | None) -> RunStarted:
    source, options, mission = prepared.source, prepared.options, prepared.mission
    return RunStarted(
        run=run,
        goal=mission.goal,
        repo=str(source.origin.top),
        plain=source.origin.repository is None,
        base=prepared.base.commit,
        origin=prepared.base.origin,
        branch=branch,
        sandbox=prepared.workspace.policies.sandbox.kind,
        limits=RunLimits(**attrs.asdict(mission.limits)),
        checks=tuple(check.name for check in mission.checks),
        judges=tuple(judge.name for judge in prepared.roles.judges),
        steps=tuple(step.name for step in steps_for(mission, prepared.roles)),
        launch=Launch(
            mission=str(mission.path.parent.resolve() / mission.path.name),
            digest=source.digest,
            review=options.review,
            reviewed=prepared.base.reviewed,
            trusted=prepared.base.trusted,
            inputs=dict(options.inputs),
            models=tuple(options.models),
            sandbox=options.sandbox,
            on=options.on,
            store=options.store,
        ),
    )
