"""What sets the review of a calibration's form apart: its mission, and the history that it sees."""

from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.journal.events import Form
from engine.preflight.source import MissionSource
from engine.workspace.copying import discard
from engine.workspace.origin import Origin
from engine.workspace.refs import Refs
from engine.workspace.store import Store
from missions import Mission

_USUAL_MAIN = [
    f"refs/{where}/{name}" for where in ("heads", "remotes/origin") for name in ("main", "master")
]


def for_any_goal(mission: Mission) -> Mission:
    """Return the mission without what was written for its own goal, and without a worker."""
    return attrs.evolve(
        mission,
        tasks=(),
        criteria=(),
        checks=tuple(check for check in mission.checks if check.holdout is None),
        require=tuple(word for word in mission.require if word != "holdout"),
        roles=attrs.evolve(mission.roles, worker=None, planner=None),
    )


def for_form(source: MissionSource, form: Form) -> MissionSource:
    """The goal is set after the file was parsed, so nothing in it is read as a template."""
    mission = attrs.evolve(for_any_goal(source.mission), goal=form.goal)
    if not form.has_tests:  # then no test can show that the change was needed
        checks = tuple(attrs.evolve(check, proof=False) for check in mission.checks)
        mission = attrs.evolve(mission, checks=checks, require=())
    return attrs.evolve(source, mission=mission)


def pack_of(calibration: Path, commit: str) -> Path:
    """Return the file with the objects that a form adds to its parent."""
    return calibration / "forms" / f"{commit}.pack"


async def open_form_store(origin: Origin, form: Form, path: Path) -> Store:
    """Return a store with the form, its parent's history and that history's refs, and no more.

    Checkouts borrow a store's objects, and a later commit would give a judge the answer.
    """
    pack = pack_of(Path(form.calibration), form.commit)
    if not pack.is_file():
        raise Refusal(f"{pack} is gone, and this review needs it. Calibrate in a new folder.")
    whole = await origin.open_store(path.with_name("whole"))
    try:
        await origin.fetch_files(whole, form.parent)
        store = Store(path, whole.object_format, attrs.evolve(whole.settings, author=None))
        store.end_history_at(whole.shallow)
        store.refs = whole.refs = await _refs_as_of(whole, form.parent)
        async with whole.exported_history([form.parent]) as history:
            await store.git.run("index-pack", "--stdin", stdin=history)
    finally:
        await discard(whole.path)
    await store.git.run("unpack-objects", "-q", stdin=pack)
    return store


async def _refs_as_of(store: Store, commit: str) -> Refs:
    """Return the refs within the commit's history, and the main branches moved back to it.

    Checks compare with those. Any other later branch is left out, since its name may be a hint.
    """
    refs = store.refs
    refs.write(store.path)
    listed = await store.git.line("for-each-ref", "--format=%(refname)", "--merged", commit)
    main = {refs.current, refs.upstream, *refs.aliases.values(), *_USUAL_MAIN}
    targets = {name: commit for name in refs.targets if name in main}
    targets |= {name: refs.targets[name] for name in listed.split("\n") if name in refs.targets}
    return attrs.evolve(refs, targets=targets)
