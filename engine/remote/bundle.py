"""A run's mission and base, packed by the run and set up again on a worker."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from engine.errors import Refusal
from engine.journal.events import Event, RunStarted
from engine.journal.folder import RunFolder
from engine.preflight.cache import cache_for, shared_cache
from engine.preflight.prepare import (
    Options,
    Prepared,
    post_host_refused,
    post_setup_started,
    resolve_roles,
    settings_warnings,
)
from engine.preflight.sandboxes import choose_for
from engine.preflight.source import MissionSource, parse, placed
from engine.remote.shared_store import SharedStore
from engine.remote.wire import RunBundle, encode
from engine.text import listing
from engine.workspace.archive import Archive
from engine.workspace.origin import Base, Origin
from engine.workspace.policies import SandboxPolicies
from engine.workspace.store import Store
from engine.workspace.workspace import Workspace
from missions import MissionFile
from workers import Cutter


async def send_bundle(
    prepared: Prepared, started: RunStarted, folder: RunFolder, shared: SharedStore
) -> str:
    """Put the run's mission and base into the shared store, and return their digest."""
    source, store, launch = prepared.source, prepared.workspace.store, started.launch
    commits = [started.base, *(started.parent.commits if started.parent else ())]
    for commit in commits:  # grows by each submodule's commit
        pinned = (await store.submodules(commit)).values()
        commits += [each for each in pinned if await store.has(each)]
    async with store.exported_history(commits) as file:
        base_pack = await shared.put(file)
    bundle = RunBundle(
        run=started.run,
        mission=source.data,
        path=str(placed(source.mission.path)),
        extended=tuple((str(placed(file.path)), file.data) for file in source.mission.extended),
        top=str(source.origin.top),
        inputs=launch.inputs,
        models=launch.models,
        sandbox=prepared.options.sandbox or source.mission.sandbox.kind,
        files={path.name: await shared.put(path) for path in sorted(folder.files.glob("*"))},
        masked=tuple(name for name in source.mission.gateway.mask if os.environ.get(name)),
        protected=prepared.protected,
        base=started.base,
        pack=base_pack,
        object_format=store.object_format,
        settings=store.settings,
        refs=store.refs,
        shallow=store.shallow,
        no_cache=prepared.options.no_cache,
        revisions=source.revisions,
    )
    return await shared.put_json(encode(bundle))


async def unpack_bundle(
    bundle: RunBundle,
    shared: SharedStore,
    work: Path,
    cutter: Cutter,
    post: Callable[[Event], None],
) -> Prepared:
    """Make of a bundle what `prepare` makes of the user's repository."""
    if unset := [name for name in bundle.masked if not os.environ.get(name)]:
        raise Refusal(f"{listing(unset)} of `gateway.mask` is not set, so it could not be guarded")
    extended = [MissionFile(Path(path), data) for path, data in bundle.extended]
    mission = parse(bundle.mission, Path(bundle.path), bundle.inputs, extended)
    folder = RunFolder(work)
    origin = Origin(Path(bundle.top), None)
    source = MissionSource(
        mission, bundle.mission, bundle.inputs, origin, revisions=bundle.revisions
    )
    folder.files.mkdir(parents=True)
    for name, digest in bundle.files.items():
        (folder.files / Path(name).name).write_bytes((await shared.get(digest)).read_bytes())
    options = Options(sandbox=bundle.sandbox, models=bundle.models)
    roles = resolve_roles(source, options, folder)

    store = Store(work / "store", bundle.object_format, bundle.settings)
    await store.git.run("index-pack", "--stdin", stdin=await shared.get(bundle.pack))
    store.refs = bundle.refs
    store.end_history_at(bundle.shallow)
    sandbox = await choose_for(mission.sandbox, bundle.sandbox)
    policies = SandboxPolicies(
        sandbox,
        mission,
        Path(bundle.top),
        store.objects,
        (work.parent, shared_cache().folder),
        (),
        cutter=cutter,
        on_refused=partial(post_host_refused, post),
    )
    cache = cache_for(work, no_cache=bundle.no_cache)
    return Prepared(
        source=source,
        options=options,
        roles=roles,
        workspace=Workspace(work, store, policies, partial(post_setup_started, post), cache),
        archive=Archive(store, work, None),
        base=Base(bundle.base, None),
        ignored=(),
        warnings=[
            f"On a worker: {text}" for text in (*sandbox.warnings, *settings_warnings(mission))
        ],
    )
