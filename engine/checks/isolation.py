"""Whether a change's test files can affect other tests.

If they cannot, the other tests' results on the commit hold for the old tests too. It takes three
things: the new text does nothing suspect, the runner saw nothing left behind in its process, and
the run wrote to no file of the checkout. This module decides the first and the last.
"""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path, PurePosixPath

from engine import runners
from engine.workspace.store import Change, Store

Watch = Mapping[str, Collection[str]]  # test files, with the names of their new functions

_NO_LETTER = "[^[:alnum:]_]"  # Not every git knows \W.
_MOST_FILES = 50
_LARGEST_FILE = 2**20
# Runners write to these themselves.
_CACHES = re.compile(
    r"\.git|__pycache__|\.(?:pytest|mypy|ruff)_cache|\.hypothesis|\.cache|\.vite(?:-temp|st)?"
    r"|\.coverage.*|coverage|htmlcov|target|Cargo\.lock"
)


async def files_to_watch(store: Store, base: str, commit: str) -> Watch:
    """Return the new and edited test files whose text lets them be taken as isolated."""
    changes = [
        change
        for change in await store.changes(base, commit)
        if change.new and change.new.is_file and runners.selection_of(change.path)
    ]
    if len(changes) > _MOST_FILES:
        return {}
    watch = {}
    for change in changes:
        new_tests = await _new_tests(store, change)
        if new_tests and not await _is_tied_to_others(store, base, commit, change, new_tests):
            watch[change.path] = new_tests.functions
    return watch


async def _new_tests(store: Store, change: Change) -> runners.NewTests | None:
    selection = runners.selection_of(change.path)
    assert selection is not None
    *old, new = await store.read_all([entry for entry in (change.old, change.new) if entry])
    if len(new) > _LARGEST_FILE:
        return None
    return selection.new_tests(*(text.decode(errors="replace") for text in (b"".join(old), new)))


async def _is_tied_to_others(
    store: Store, base: str, commit: str, change: Change, new_tests: runners.NewTests
) -> bool:
    """Other code may import the file, or it may be the only test to import an old module."""
    selection = runners.selection_of(change.path)
    assert selection is not None
    stem = re.escape(PurePosixPath(change.path).stem)
    if selection.imported_as:
        users = await store.grep(commit, selection.imported_as.format(stem=stem))
        if any(runners.is_code(path) for path in users if path != change.path):
            return True
    if selection.declared_as:
        users = await store.grep(commit, selection.declared_as.format(stem=stem))
        above = PurePosixPath(change.path).parents
        if any(runners.is_code(path) and PurePosixPath(path).parent in above for path in users):
            return True
    if not new_tests.imports:
        return False
    old_modules = {runners.module_name(path) for path in await store.files(base)}
    for module in new_tests.imports & old_modules:
        importers = await store.grep(
            base, f"(from|import) (.*{_NO_LETTER})?{module}({_NO_LETTER}|$)"
        )
        if not any(map(runners.is_test_path, importers)):
            return True
    return False


def has_written(folders: Iterable[Path], since: int) -> bool:
    """Return whether a file was made or changed after that change time, outside runners' caches."""
    for top in folders:
        for parent, inner, files in os.walk(top):
            inner[:] = [name for name in inner if not _CACHES.fullmatch(name)]
            paths = (Path(parent, name) for name in files if not _CACHES.fullmatch(name))
            if any(path.lstat().st_ctime_ns > since for path in paths):
                return True
    return False
