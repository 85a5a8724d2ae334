"""A run's mission and base, packed by the run and set up again on a worker."""

import os
from pathlib import Path

from engine.errors import Refusal
from engine.journal.folder import RunFolder
from engine.preflight.prepare import Options, Prepared, resolve_roles, settings_warnings
from engine.preflight.source import Source, parse
from engine.remote.blobs import Blobs
from engine.remote.parcels import RunBundle, pack
from engine.run.active_run import ActiveRun
from engine.text import listing
from engine.workspace.archive import Archive
from engine.workspace.origin import Base, Origin
from engine.workspace.policies import SandboxPolicies
from engine.workspace.store import SUBMODULE, Store
from engine.workspace.workspace import Workspace
from sandbox import choose_sandbox

_GIT_FILES = ("packed-refs", "shallow")


async def send_kit(run: ActiveRun, prepared: Prepared, blobs: Blobs) -> str:
    source, store, launch = prepared.source, run.context.store, run.state.started.launch
    git_files = {n: (store.path / n).read_bytes() for n in _GIT_FILES if (store.path / n).exists()}
    tags = [line.split()[0].decode() for line in git_files.get("packed-refs", b"").splitlines()]
    commits = [run.context.base]
    for commit in commits:  # grows by each submodule's commit
        pinned = [e.blob for e in (await store.files(commit)).values() if e.mode == SUBMODULE]
        commits += [each for each in pinned if await store.has(each)]
    async with store.exported([*commits, *tags], []) as file:
        base_pack = await blobs.put(file)
    kit = RunBundle(
        run=run.state.id,
        mission=source.data,
        path=str(source.mission.path.parent.resolve() / source.mission.path.name),
        top=str(source.origin.top),
        inputs=launch.inputs,
        models=launch.models,
        sandbox=prepared.options.sandbox or source.mission.sandbox.kind,
        files={path.name: await blobs.put(path) for path in sorted(run.folder.files.glob("*"))},
        masked=tuple(name for name in source.mission.gateway.mask if os.environ.get(name)),
        protected=run.context.protected,
        ignored=await source.origin.ignore_patterns(),
        base=run.context.base,
        pack=base_pack,
        object_format=store.object_format,
        author=store.author,
        git_files=git_files,
    )
    return await blobs.put_json(pack(kit))


async def unpack_kit(kit: RunBundle, blobs: Blobs, work: Path) -> Prepared:
    """What `prepare` makes of the user's repository, made of the kit."""
    if unset := [name for name in kit.masked if not os.environ.get(name)]:
        raise Refusal(f"{listing(unset)} of `gateway.mask` is not set, so it could not be guarded")
    mission, folder = parse(kit.mission, Path(kit.path), kit.inputs), RunFolder(work)
    source = Source(mission, kit.mission, kit.inputs, Origin(Path(kit.top), None))
    folder.files.mkdir(parents=True)
    for name, digest in kit.files.items():
        (folder.files / Path(name).name).write_bytes((await blobs.get(digest)).read_bytes())
    options = Options(sandbox=kit.sandbox, models=kit.models)
    roles = resolve_roles(source, options, folder)

    store = Store(work / "store", kit.object_format)
    store.author = kit.author
    await store.git.run("index-pack", "--stdin", stdin=await blobs.get(kit.pack))
    for name in set(_GIT_FILES).intersection(kit.git_files):
        (store.path / name).write_bytes(kit.git_files[name])
    sandbox = await choose_sandbox(kit.sandbox)
    policies = SandboxPolicies(sandbox, mission, Path(kit.top), store.objects, (work.parent,), ())
    return Prepared(
        source=source,
        options=options,
        roles=roles,
        workspace=Workspace(work, store, policies, kit.ignored),
        archive=Archive(store, work, None),
        base=Base(kit.base, None),
        ignored=(),
        warnings=[
            f"On a worker: {text}" for text in (*sandbox.warnings, *settings_warnings(mission))
        ],
    )
