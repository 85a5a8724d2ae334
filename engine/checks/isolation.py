"""Whether the text of a change's test files lets them affect other tests.

If they cannot, the other tests' results on the commit hold for the old tests too. That also takes
a run that left nothing behind: in its process, which the runner's probe sees, or on the disk.
"""

import re
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from engine import runners
from engine.workspace.store import Change, Store

Watch = Mapping[str, Collection[str]]  # test files, with the names of their new functions

_NO_LETTER = "[^[:alnum:]_]"  # Not every git knows \W.
_MOST_FILES = 50
_LARGEST_FILE = 2**20
_MOST_FUNCTIONS = 200  # Their names have to fit in one variable.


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
    return watch if sum(map(len, watch.values())) <= _MOST_FUNCTIONS else {}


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
    """Other code may import the file, or it may be the only test to import a module."""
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
    return bool(new_tests.imports) and await _import_has_effects(
        store, base, commit, selection, new_tests.imports
    )


async def _import_has_effects(
    store: Store, base: str, commit: str, selection: runners.Selection, modules: Collection[str]
) -> bool:
    """Return whether these load a module that runs code, and that no old test imports."""
    files = await store.files(commit)
    sources = [path for path in files if files[path].is_file and path in selection.modules]
    pending, seen = set(modules), set[str]()
    while pending:
        seen.add(module := pending.pop())
        entries = [files[path] for path in sources if runners.module_name(path) == module]
        if not entries or await _an_old_test_imports(store, base, module):
            continue
        for text in await store.read_all(entries):
            imports = selection.imports_if_inert(text.decode(errors="replace"))
            if imports is None:
                return True
            pending |= imports - seen
    return False


async def _an_old_test_imports(store: Store, base: str, module: str) -> bool:
    importers = await store.grep(base, f"^(from|import) (.*{_NO_LETTER})?{module}({_NO_LETTER}|$)")
    return any(map(runners.is_test_path, importers))
