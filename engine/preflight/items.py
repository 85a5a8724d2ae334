"""The items of each fan-out, as they are on the base."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from engine.checks.bound import setup_for
from engine.gate.context import JobContext
from engine.text import tail
from missions import Command, Fault, ForEach, Item, MissionError, Task

_LISTING_TIMEOUT = 600


class _Unlisted(Exception):
    pass


async def list_items(
    context: JobContext, tasks: Sequence[Task], *, planned: bool = False
) -> dict[str, Sequence[Item]]:
    """By task. Raises MissionError where a fan-out has none."""
    items, faults = {}, []
    for index, task in enumerate(tasks):
        try:
            if task.for_each:
                items[task.id] = await _items(context, task.for_each)
        except _Unlisted as why:
            message = f"`for_each` of task {task.id} has no items: {why}"
            in_file = context.mission.fault(("tasks", index, "for_each"), message)
            faults.append(Fault("plan", 0, 0, message) if planned else in_file)
    if faults:
        raise MissionError(faults)
    return items


async def _items(context: JobContext, source: ForEach) -> Sequence[Item]:
    if source.glob is not None:
        if found := match_paths(source.glob, list(await context.store.files(context.base))):
            return found
        raise _Unlisted(f"nothing in the base commit matches {source.glob}")
    if source.run is not None:
        return await _printed(context, source.run)
    if not source.items:
        raise _Unlisted("the list is empty")
    return source.items


async def _printed(context: JobContext, command: Command) -> list[str]:
    policies = context.workspace.policies
    async with (
        context.workspace.checkout(context.base, setup_for(context.mission)) as checkout,
        policies.open(policies.policy(checkout)) as (box, _),
    ):
        done = await box.run(
            ["sh", "-c", command.script],
            cwd=context.mission.workdir,
            env=command.env,
            timeout=_LISTING_TIMEOUT,
            limit=2**24,
            cutter=context.gateway.cutter,
        )
    if done.exit_code or done.truncated:
        how = "printed over 16 MiB" if done.truncated else f"exited with {done.exit_code}"
        said = context.gateway.mask(done.stderr.decode(errors="replace"))
        raise _Unlisted(f"`{command.text}` {how}\n{tail(said, 1000)}")
    lines = [line.strip() for line in done.stdout.decode(errors="replace").split("\n")]
    if not any(lines):
        raise _Unlisted(f"`{command.text}` printed nothing")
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
