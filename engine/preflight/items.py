"""The items of each fan-out, as they are on the base."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from engine.checks.bound import setup_for
from engine.text import tail
from engine.workspace.workspace import Workspace
from missions import Command, Fault, ForEach, Item, Mission, MissionError, Task

_LISTING_TIMEOUT = 600


class _NoItems(Exception):
    pass


async def list_items(
    tasks: Sequence[Task],
    mission: Mission,
    workspace: Workspace,
    base: str,
    *,
    planned: bool = False,
) -> dict[str, Sequence[Item]]:
    """Return the items of each fan-out, by task. Raise MissionError where one has none."""
    items, faults = {}, []
    for index, task in enumerate(tasks):
        try:
            if task.for_each:
                items[task.id] = await _items(task.for_each, mission, workspace, base)
        except _NoItems as why:
            message = f"`for_each` of task {task.id} has no items: {why}"
            in_file = mission.fault(("tasks", index, "for_each"), message)
            faults.append(Fault("plan", 0, 0, message) if planned else in_file)
    if faults:
        raise MissionError(faults)
    return items


async def _items(
    source: ForEach, mission: Mission, workspace: Workspace, base: str
) -> Sequence[Item]:
    if source.glob is not None:
        if found := match_paths(source.glob, list(await workspace.store.files(base))):
            return found
        raise _NoItems(f"nothing in the base commit matches {source.glob}")
    if source.run is not None:
        return await _printed(source.run, mission, workspace, base)
    if not source.items:
        raise _NoItems("the list is empty")
    return source.items


async def _printed(
    command: Command, mission: Mission, workspace: Workspace, base: str
) -> list[str]:
    policies = workspace.policies
    async with (
        workspace.checkout(base, setup_for(mission)) as checkout,
        policies.open(policies.policy(checkout)) as (box, _),
    ):
        done = await box.run(
            ["sh", "-c", command.script],
            cwd=mission.workdir,
            env=command.env,
            timeout=_LISTING_TIMEOUT,
            limit=2**24,
            cutter=policies.cutter,
        )
    if done.exit_code or done.truncated:
        how = "printed over 16 MiB" if done.truncated else f"exited with {done.exit_code}"
        errors = policies.cutter.mask(done.stderr.decode(errors="replace"))
        raise _NoItems(f"`{command.text}` {how}\n{tail(errors, 1000)}")
    lines = [line.strip() for line in done.stdout.decode(errors="replace").split("\n")]
    if not any(lines):
        raise _NoItems(f"`{command.text}` printed nothing")
    return list(filter(None, lines))


def match_paths(pattern: str, files: Sequence[str]) -> list[str]:
    """The files and folders that match, as in a shell. A final slash asks for folders alone."""
    folders = {str(folder) for file in files for folder in PurePosixPath(file).parents[:-1]}
    wanted = PurePosixPath(pattern.lstrip("/")).parts
    paths = folders if pattern.endswith("/") else folders.union(files)
    return sorted(path for path in paths if _matches(wanted, tuple(path.split("/"))))


def _matches(wanted: tuple[str, ...], parts: tuple[str, ...]) -> bool:
    if not wanted or not parts:
        return not wanted and not parts
    hidden = parts[0].startswith(".") and not wanted[0].startswith(".")
    if wanted[0] == "**":
        deeper = not hidden and (_matches(wanted, parts[1:]) or len(wanted) == len(parts) == 1)
        return deeper or _matches(wanted[1:], parts)
    return not hidden and fnmatchcase(parts[0], wanted[0]) and _matches(wanted[1:], parts[1:])
