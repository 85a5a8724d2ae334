"""Opens a run, new or resumed: all that happens before its journal opens."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import attrs

from engine.errors import MACHINE_FAULTS, Refusal, chain_of
from engine.gate.context import JobContext
from engine.gate.gate import steps_for
from engine.journal.codec import replay
from engine.journal.events import Launch, RunLimits, RunResumed, RunStarted
from engine.journal.fold import begin
from engine.journal.folder import RUNS, RunFolder, new_run_id
from engine.journal.inbox import drop_cancels
from engine.journal.parent import Parent
from engine.journal.queue import EventQueue
from engine.journal.state import RunState
from engine.preflight.form import for_form
from engine.preflight.gateway import open_run_gateway
from engine.preflight.job_context import make_context
from engine.preflight.names import safe_checks
from engine.preflight.prepare import (
    Options,
    Prepared,
    choose_branch,
    ensure_can_travel,
    prepare,
    resolve_roles,
)
from engine.preflight.source import MissionSource, for_resume, for_review, from_file, placed
from engine.text import Mask
from engine.workspace.copying import discard
from engine.workspace.origin import Base
from missions import Limits, MissionError, override_limits
from workers import Gateway

HERE = "here"  # for --on, when a run that used other machines is to go on without them


@attrs.frozen(kw_only=True)
class OpenedRun:
    """A run whose folder is locked and whose services are built. Nothing is recorded yet."""

    folder: RunFolder
    state: RunState
    prepared: Prepared
    context: JobContext
    warnings: Sequence[str]
    resumed: RunResumed | None = None
    events_before: int = 0  # how many an earlier engine wrote

    async def record_opening(self) -> None:
        """Record what opening the run found. Call it once the journal is open."""
        if self.resumed:
            self.folder.result.unlink(missing_ok=True)  # it no longer says how the run stands
            await self.context.recorder.record(self.resumed)
        for warning in self.warnings:
            self.context.recorder.warn(warning)


@attrs.frozen(kw_only=True)
class Takeover:
    """What makes a new run a revision."""

    folder: RunFolder  # the parent's
    base: Base
    branch: str | None
    # Returns what is taken over, and warnings. It needs the new run's store, and its masks.
    inherit: Callable[[Prepared, Gateway], Awaitable[tuple[Parent, list[str]]]]


@asynccontextmanager
async def open_new_run(
    file: Path | MissionSource,
    options: Options,
    queue: EventQueue,
    takeover: Takeover | None = None,
) -> AsyncIterator[OpenedRun]:
    """Open a run of a mission file. One that is refused, or stopped this early, leaves nothing."""
    if isinstance(file, MissionSource):
        source = file
    elif options.review:
        source = await for_review(file, options.inputs, options.base or "HEAD")
    else:
        source = await from_file(file, options.inputs)
    run_id = new_run_id()
    branch = takeover.branch if takeover else await choose_branch(source, options, run_id)
    home = source.origin.top if source.origin.repository else Path.cwd()
    path = options.out or home / RUNS / run_id
    existed = path.exists()
    folder = RunFolder.create(path)
    state: RunState | None = None
    refused = False
    with folder.lock():
        try:
            await discard(folder.work_folder())  # of an earlier run in a folder of this name
            services = _open_services(source, options, folder, queue, takeover=takeover)
            async with services as (prepared, gateway):
                prepared.source.save(folder, gateway.mask)
                if prepared.base.commit != prepared.base.origin:
                    await prepared.archive.keep(prepared.base.commit, prepared.base.origin)
                parent = None
                if takeover:
                    parent, prepared = await _take_over(takeover, prepared, gateway)
                if not options.form:
                    folder.remember(run_id, {home, source.origin.top})
                state = begin(_first_event(run_id, prepared, branch, parent), time.time())
                yield OpenedRun(
                    folder=folder,
                    state=state,
                    prepared=prepared,
                    context=make_context(run_id, prepared, gateway, queue, folder),
                    warnings=[*source.resume_warnings(folder, gateway.mask), *prepared.warnings],
                )
        except (Refusal, MissionError):
            refused = True
            raise
        finally:
            has_begun = state is not None and state.has_begun
            if not queue.has_consumer or (refused and not has_begun):
                folder.remove(keep_empty=existed)
                await discard(folder.work_folder())


async def _take_over(
    takeover: Takeover, prepared: Prepared, gateway: Gateway
) -> tuple[Parent, Prepared]:
    """Copy into the revision's folder the commits that it inherits."""
    parent, warnings = await takeover.inherit(prepared, gateway)
    await prepared.archive.keep_all(parent.commits)
    return parent, attrs.evolve(
        prepared,
        source=attrs.evolve(prepared.source, revisions=parent.revisions),
        warnings=[*prepared.warnings, *warnings],
    )


@asynccontextmanager
async def reopen_run(
    folder: RunFolder,
    queue: EventQueue,
    *,
    repo: Path | None = None,
    limits: Mapping[str, str],
    retry_failed: bool = False,
    sandbox: str | None = None,
    on: str | None = None,
    store: str | None = None,
    show_provider_errors: bool = False,
    no_cache: bool = False,
) -> AsyncIterator[OpenedRun]:
    """Open a run from its folder, to go on with it."""
    with folder.lock():
        drop_cancels(folder)
        state = replay(folder.events)
        launch = state.started.launch
        source = await for_resume(folder, state, repo)
        source = for_form(source, launch.form) if launch.form else source
        source = _with(source, limits=override_limits(Limits(**attrs.asdict(state.limits)), limits))
        options = Options(
            sandbox=sandbox or launch.sandbox,
            models=launch.models,
            review=launch.review,
            form=launch.form,
            on=None if on == HERE else on or launch.on,
            store=None if on == HERE else store or launch.store,
            show_provider_errors=show_provider_errors,
            no_cache=no_cache,
        )
        await discard(folder.work_folder() / "passing")
        async with _open_services(source, options, folder, queue, state) as (prepared, gateway):
            edited = [] if launch.review else source.edit_warnings(folder, gateway.mask)
            yield OpenedRun(
                folder=folder,
                state=state,
                prepared=prepared,
                context=make_context(state.id, prepared, gateway, queue, folder),
                warnings=[*edited, *prepared.warnings],
                resumed=RunResumed(
                    repo=str(source.origin.top),
                    sandbox=prepared.workspace.policies.sandbox.kind,
                    limits=RunLimits(**attrs.asdict(source.mission.limits)),
                    retry_failed=retry_failed,
                ),
                events_before=state.seq,
            )


@asynccontextmanager
async def _open_services(
    source: MissionSource,
    options: Options,
    folder: RunFolder,
    queue: EventQueue,
    earlier: RunState | None = None,
    takeover: Takeover | None = None,
) -> AsyncIterator[tuple[Prepared, Gateway]]:
    """Open the gateway, and prepare the workspace. `earlier` is the state of a run to resume.

    Until the journal has opened, a fault of the machine is raised as a refusal.
    """
    seconds_left = source.mission.limits.time - (earlier.elapsed if earlier else 0)
    try:
        source.save_pinned(folder)
        roles = resolve_roles(source, options, folder)
        async with open_run_gateway(source.mission, roles, options, queue, seconds_left) as gateway:
            ensure_can_travel(source, options, gateway.secrets)
            source = _with(source, checks=safe_checks(source.mission.checks, gateway.mask))
            work = folder.claim_work_folder()
            started = earlier.started if earlier else None
            inherited = (takeover.base, takeover.folder) if takeover else None
            with _notes_masked(gateway.mask):
                prepared = await prepare(
                    source,
                    options,
                    roles,
                    folder,
                    work,
                    gateway,
                    queue,
                    earlier=started,
                    inherited=inherited,
                )
                yield prepared, gateway
    except MACHINE_FAULTS as error:
        if queue.has_consumer:
            raise
        raise Refusal(str(error)) from error


@contextmanager
def _notes_masked(mask: Mask) -> Iterator[None]:
    """Mask an error's notes, which may quote what a command printed and are shown as they are."""
    try:
        yield
    except Exception as error:
        for each in chain_of(error):
            each.__notes__ = [mask(note) for note in getattr(each, "__notes__", ())]
        raise


def _with(source: MissionSource, **changes: Any) -> MissionSource:
    return attrs.evolve(source, mission=attrs.evolve(source.mission, **changes))


def _first_event(
    run_id: str, prepared: Prepared, branch: str | None, parent: Parent | None
) -> RunStarted:
    source, options, mission = prepared.source, prepared.options, prepared.mission
    return RunStarted(
        run=run_id,
        goal=mission.goal,
        title=mission.title,
        repo=str(source.origin.top),
        plain=source.origin.repository is None,
        base=prepared.base.commit,
        origin=prepared.base.origin,
        branch=branch,
        sandbox=prepared.workspace.policies.sandbox.kind,
        limits=RunLimits(**attrs.asdict(mission.limits)),
        checks=tuple(check.name for check in mission.checks),
        final_checks=tuple(check.name for check in mission.checks if check.when),
        judges=tuple(judge.name for judge in prepared.roles.judges),
        steps=tuple(step.name for step in steps_for(mission, prepared.roles)),
        require=mission.require,
        parent=parent,
        launch=Launch(
            mission=str(placed(mission.path)),
            digest=source.digest,
            extended=source.extended,
            own_files=source.own_files,
            review=options.review,
            form=options.form,
            reviewed=prepared.base.reviewed,
            trusted=prepared.base.trusted,
            inputs=dict(options.inputs),
            models=tuple(options.models),
            sandbox=options.sandbox,
            on=options.on,
            store=options.store,
            holdouts=tuple(holdout.digest for holdout in prepared.holdouts.values()),
        ),
    )
