"""The tests that ran on the base and no longer do, and which of them the mission lets go."""

import posixpath
import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from pathlib import PurePosixPath

from engine import runners
from engine.checks.old_tests import OldTests
from engine.checks.runner import CheckRun
from engine.workspace.store import Entry, Store


def vanished(on_base: CheckRun, run: CheckRun, old: OldTests) -> set[str]:
    """Missing or skipped. A test that has moved along with its source file is neither."""
    if old.files.off:
        return set()
    new = run.ran - on_base.ran
    return {
        name
        for name in on_base.ran - run.ran
        if not runners.is_load_error(name)
        if not any(_moved(name, *paths) in new for paths in old.renamed.items())
    }


def named_anew(on_base: CheckRun, again: CheckRun, run: CheckRun) -> set[str]:
    """The tests whose names hold a time or a random value, as a second run on the base shows."""
    unsteady = on_base.ran.difference(again.tests or ())
    replaced = all(len(other.ran - on_base.ran) >= len(unsteady) for other in (again, run))
    return unsteady if replaced else set()


async def released(
    store: Store,
    gone: set[str],
    run: CheckRun,
    old: OldTests,
    base_files: Mapping[str, Entry],
    workdir: str,
    run_freed_on_base: Callable[[], Awaitable[CheckRun]],
) -> set[str]:
    """Those of the vanished tests that `may_change` accounts for."""
    homes = {name: _file_of(name, workdir, base_files) for name in gone}
    unplaced = {name for name, home in homes.items() if home is None}
    free = {name for name, home in homes.items() if home and home in old.files.free}
    absent = gone.difference(run.tests or ())
    before = await _words(store, [change.old for change in old.free_changes])
    after = await _words(store, [change.new for change in old.free_changes])

    # Code under test can skip a test, so a skip must be a freed file's own doing.
    found = absent if old.files.all_free else absent & free
    found |= {name for name in absent & unplaced if _own_name(name) in before - after}
    if found == gone or not old.freed:
        return found
    trial = await run_freed_on_base()
    taken = gone - trial.ran
    if trial.tests and not trial.report_problem and not trial.failed_to_load:
        return found | taken
    # The freed tests do not load on the base, so names are all there is to go by.
    stems = {PurePosixPath(path).stem for path in old.freed}
    named = {n for n in unplaced if _own_name(n) in before or stems & set(re.split(r"\W", n))}
    return found | (taken & (free | named))


async def _words(store: Store, entries: list[Entry | None]) -> set[str]:
    contents = await store.read_all([entry for entry in entries if entry and entry.is_file])
    return {word for text in contents for word in re.findall(r"\w+", text.decode(errors="replace"))}


def _file_of(test: str, workdir: str, files: Collection[str]) -> str | None:
    """The file that a test's name begins with, as most runners' names do."""
    words = re.split(r"::| - | > ", test.partition("[")[0])[:2]
    paths = (posixpath.normpath(posixpath.join(workdir, word)) for word in words)
    return next((path for path in paths if path in files), None)


def _own_name(test: str) -> str:
    """A test's name as its source spells it, without its file, class or parameters."""
    return re.split(r"\W+", test.partition("[")[0])[-1]


def _moved(test: str, old: str, new: str) -> str:
    """The test's name once its file has moved: a path, or a module's name, is part of it."""
    was, now = _module(old), _module(new)
    spellings = {old: new} | {joint.join(was): joint.join(now) for joint in ("/", "::", ".")}
    pattern = "|".join(map(re.escape, filter(None, spellings)))
    return re.sub(rf"\b(?:{pattern})\b", lambda found: spellings[found[0]], test)


def _module(path: str) -> list[str]:
    parts = posixpath.splitext(f"/{path}".rpartition("/src/")[2])[0].strip("/").split("/")
    return parts[:-1] if parts[-1] in ("mod", "__init__") else parts
