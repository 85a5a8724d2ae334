"""Everything that can be settled before a run begins: roles, sandbox, base and dependencies."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import attrs
import trio

from engine.agents.roles import ResolvedRoles
from engine.errors import Refusal
from engine.gate.rules import files_adding
from engine.globs import literal
from engine.journal.events import Event, Form, HostRefused, RunStarted, SetupStarted
from engine.journal.folder import RunFolder
from engine.journal.recorder import Recorder
from engine.preflight.attainable import ensure_attainable
from engine.preflight.cache import cache_for, shared_cache
from engine.preflight.form import open_form_store
from engine.preflight.holdouts import ensure_can_hold_out, read_holdouts
from engine.preflight.notify import ensure_notify_is_outside
from engine.preflight.refs import RefChooser
from engine.preflight.sandboxes import choose_for, fit_for, image_of
from engine.preflight.source import MissionSource
from engine.text import listing
from engine.workspace.archive import Archive, restore_run
from engine.workspace.carry import find_carried
from engine.workspace.holdout import Holdout
from engine.workspace.origin import Base, make_base, review_range, take_in_dependents
from engine.workspace.policies import SandboxPolicies
from engine.workspace.store import Store
from engine.workspace.workspace import SetupStep, Workspace
from missions import Command, Mission, MissionError
from workers import Gateway


@attrs.frozen(kw_only=True)
class Options:
    """What the command line says about a run."""

    out: Path | None = None
    inputs: Mapping[str, str] = attrs.Factory(dict)
    branch: str | None = None
    base: str | None = None
    dirty: bool = False
    sandbox: str | None = None
    models: Sequence[str] = ()
    review: bool = False
    form: Form | None = None  # what a review takes in place of HEAD
    show_provider_errors: bool = False
    no_cache: bool = False
    on: str | None = None  # with `store`, where attempts run if not here
    store: str | None = None


@attrs.frozen(kw_only=True)
class Prepared:
    source: MissionSource
    options: Options
    roles: ResolvedRoles
    workspace: Workspace
    archive: Archive
    base: Base
    ignored: Sequence[str]  # the user's git-ignored files
    warnings: Sequence[str]
    holdouts: Mapping[Path, Holdout] = attrs.Factory(dict)  # by the folder that a check names

    @property
    def mission(self) -> Mission:
        return self.source.mission

    @property
    def protected(self) -> tuple[str, ...]:
        # Last, so that no negated pattern of the mission's can free it.
        return (*self.mission.protect, *map(literal, self.source.own_files))


def resolve_roles(source: MissionSource, options: Options, folder: RunFolder) -> ResolvedRoles:
    locate = partial(source.locate, folder)
    in_image = bool(image_of(source.mission.sandbox, options.sandbox))
    roles = ResolvedRoles(
        source.mission, options.models, locate, judges_only=options.review, in_image=in_image
    )
    ensure_attainable(source.mission, roles)
    return roles


async def prepare(
    source: MissionSource,
    options: Options,
    roles: ResolvedRoles,
    folder: RunFolder,
    work: Path,
    gateway: Gateway,
    recorder: Recorder,
    *,
    earlier: RunStarted | None = None,
    inherited: tuple[Base, RunFolder] | None = None,
) -> Prepared:
    """Choose the sandbox, make the base commit, and build the workspace.

    `work` is the folder for the store and the checkouts. `earlier` is the start of a run to resume.
    `inherited` is a revision's base, and its parent's folder.
    """
    mission, origin = source.mission, source.origin
    if not options.review:
        ensure_notify_is_outside(mission, origin.top)
    sandbox = await choose_for(mission.sandbox, options.sandbox)
    ensure_can_hold_out(mission, sandbox, is_remote=bool(options.on))
    warnings = [*source.warnings, *roles.warnings, *sandbox.warnings, *settings_warnings(mission)]

    form, place = options.form, work / "store"
    store = await (open_form_store(origin, form, place) if form else origin.open_store(place))
    if earlier:
        base = Base(earlier.base, earlier.origin, earlier.launch.trusted, earlier.launch.reviewed)
        await restore_run(origin, store, folder.path)
    elif inherited:
        base, parent = inherited
        await restore_run(origin, store, parent.path)
    elif form:
        base = Base(form.parent, form.parent, form.parent, form.commit)
    elif options.review:
        base = await review_range(origin, store, options.base or mission.base)
    else:
        base = await make_base(
            origin,
            store,
            options.base or mission.base,
            dirty=options.dirty,
            own_files=source.own_files,
            without_secrets=partial(_without_secrets, store, gateway.secrets, warnings.append),
            warn=warnings.append,
        )
    for commit in filter(None, (base.commit, base.reviewed)):
        await origin.fetch_files(store, commit)
        await take_in_dependents(origin.top, store, commit, warnings.append)

    ignored = await origin.ignored_files(store, base.commit) if origin.top.is_dir() else []
    carried = await trio.to_thread.run_sync(
        find_carried, origin.top, ignored, mission.carry, sandbox
    )
    carried = fit_for(sandbox, carried, warnings.append)
    if options.on and carried:
        carried = []  # so that the base is tried as a worker will have it
        warnings.append(
            "Other machines do not get your .venv or node_modules. Install them in `setup`."
        )
    policies = SandboxPolicies(
        sandbox,
        mission,
        origin.top,
        store.objects,
        (work, Path(form.calibration) if form else folder.path, shared_cache().folder),
        carried,
        cutter=gateway.cutter,
        on_refused=partial(post_host_refused, recorder.post_soon),
    )
    holdouts = read_holdouts(policies, roles, earlier.launch.holdouts if earlier else None)
    policies = attrs.evolve(policies, private=(*policies.private, *holdouts))
    chooser = RefChooser(origin, store, mission, base.commit, warnings.append)
    await chooser.choose(folder, gateway.secrets, holdouts.values())
    on_setup = partial(post_setup_started, recorder.post_soon)
    cache = cache_for(work, no_cache=options.no_cache)
    return Prepared(
        source=source,
        options=options,
        roles=roles,
        workspace=Workspace(work, store, policies, on_setup, cache),
        archive=Archive(store, folder.path, base.origin),
        base=base,
        ignored=ignored,
        warnings=list(dict.fromkeys(warnings)),
        holdouts=holdouts,
    )


def post_host_refused(post: Callable[[Event], None], key: str, host: str) -> None:
    post(HostRefused(host=host, remedy=f'sandbox: {{{key}: ["{host}"]}}'))


def post_setup_started(
    post: Callable[[Event], None], commit: str, command: Command, step: SetupStep
) -> None:
    post(SetupStarted(commit=commit, command=command.text, step=step))


async def _without_secrets(
    store: Store, secrets: Sequence[str], warn: Callable[[str], None], committed: str, tree: str
) -> str:
    """Files that git does not have go into the run's folder, which must hold no secret."""
    changes = await store.changes(committed, tree) if secrets else []
    if leaking := await files_adding(store, changes, map(os.fsencode, secrets)):
        warn(f"These files hold a key or a masked value, so they are left out: {listing(leaking)}")
    return await store.edit(tree, {c.path: c.old for c in changes if c.path in leaking})


def settings_warnings(mission: Mission) -> list[str]:
    settings, warnings = mission.sandbox, []
    faults = [
        mission.fault(("sandbox", key, index), f"{path} does not exist")
        for key, paths in (("read", settings.read), ("write", settings.write))
        for index, path in enumerate(paths)
        if not path.exists()
    ]
    if faults:
        raise MissionError(faults)
    if settings.write:
        warnings.append(
            f"Workers and checks share {listing([str(path) for path in settings.write])} "
            "(sandbox.write), so a worker could leave something there that sways a check."
        )
    passed = [name for name, value in settings.env.items() if value is None]
    if unset := [name for name in (*passed, *mission.gateway.mask) if name not in os.environ]:
        warnings.append(f"The mission names variables that are not set: {listing(unset)}")
    return warnings


def ensure_can_travel(source: MissionSource, options: Options, secrets: Sequence[str]) -> None:
    """Refuse what a run with --on cannot take to another machine."""
    if bool(options.on) != bool(options.store):
        raise Refusal("--on and --store go together: one carries jobs, and the other their files.")
    if options.on and source.mission.carry:
        message = "ignored files do not travel with --on; make them in `setup`"
        raise MissionError([source.mission.fault(("carry",), message)])
    texts = (file.data.decode(errors="replace") for file in source.mission_files)
    text = " ".join([*texts, *source.inputs.values()])
    if options.on and any(secret in text for secret in secrets):
        raise Refusal(
            "The mission or an input holds a key or a masked value, and --on would copy it into "
            "the store. Take the value out, and name the variable that holds it."
        )


async def choose_branch(source: MissionSource, options: Options, run_id: str) -> str | None:
    repository = source.origin.repository
    if repository is None and options.branch:
        raise Refusal(
            f"{source.origin.top} is not the top of a git repository, which --branch needs."
        )
    if repository is None or options.review:
        return None
    if options.branch is None:
        taken = await repository.branch_fault(f"engine/{run_id}")  # by a branch named `engine`
        return f"engine-{run_id}" if taken else f"engine/{run_id}"
    if fault := await repository.branch_fault(options.branch):
        raise Refusal(f"--branch: {fault}. Choose another name.")
    return options.branch
