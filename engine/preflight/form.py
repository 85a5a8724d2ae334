"""What sets the review of a calibration's form apart: its mission, and the history that it sees."""

from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.journal.events import Form
from engine.preflight.source import MissionSource
from engine.workspace.copying import discard
from engine.workspace.origin import Origin
from engine.workspace.store import Store
from missions import Mission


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
    """Return a store with the form, its parent's history and that history's tags, and no more.

    Checkouts borrow a store's objects, and a later commit would give a judge the answer.
    """
    pack = pack_of(Path(form.calibration), form.commit)
    if not pack.is_file():
        raise Refusal(f"{pack} is gone, and this review needs it. Calibrate in a new folder.")
    whole = await origin.open_store(path.with_name("whole"))
    try:
        store = Store(path, whole.object_format)
        if (shallow := whole.path / "shallow").exists():
            (path / "shallow").write_bytes(shallow.read_bytes())
        listing = ("for-each-ref", "--format=%(objectname) %(refname)", "--merged", form.parent)
        tags = await whole.git.run(*listing, "refs/tags")
        tagged = [line.split()[0].decode() for line in tags.splitlines()]
        async with whole.exported([form.parent, *tagged], []) as history:
            await store.git.run("index-pack", "--stdin", stdin=history)
        (path / "packed-refs").write_bytes(tags)
    finally:
        await discard(whole.path)
    await store.git.run("unpack-objects", "-q", stdin=pack)
    return store
