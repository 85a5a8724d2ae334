"""The past commits that change both source and tests."""

import attrs

from engine import runners
from engine.checks.old_tests import TestFiles, tests_alone
from engine.workspace.store import Store
from missions import Tests


@attrs.frozen
class PastCommit:
    id: str
    parent: str | None  # None for a root commit, or the oldest of a shallow clone
    message: str
    source_alone: str  # its tree, with the tests as its parent has them


async def last_commits(store: Store, tip: str, tests: Tests, most: int) -> list[PastCommit]:
    """Return the last such first-parent commits, newest first."""
    found: list[PastCommit] = []
    listed = await store.git.line("rev-list", "--first-parent", "--parents", tip, "--")
    for line in listed.splitlines():
        commit, *parents = line.split()
        parent = parents[0] if parents else None
        tree = await _source_alone(store, commit, parent or await store.empty_tree(), tests)
        if tree:
            found.append(PastCommit(commit, parent, await _message_of(store, commit), tree))
        if len(found) == most:
            break
    return found


async def with_tests_of(store: Store, tree: str, donor: str, tests: Tests) -> str:
    """Return the tree with the donor's tests, and its settings for their runners."""
    edits = await tests_alone(store, await store.changes(tree, donor), tests)
    return await store.edit(await store.tree_of(tree), edits)


async def _source_alone(store: Store, commit: str, before: str, tests: Tests) -> str | None:
    """Return None unless the commit changes both. A runner's settings alone are no test."""
    tree = await with_tests_of(store, commit, before, tests)
    if tree == await store.tree_of(before):
        return None
    files = TestFiles(tests if tests.paths else Tests())
    paths = [change.path for change in await store.changes(tree, commit)]
    has_test = any(files.kind(path) == "test" or runners.inline_tests_of(path) for path in paths)
    return tree if has_test else None


async def _message_of(store: Store, commit: str) -> str:
    message = await store.git.run("log", "-1", "--encoding=UTF-8", "--format=%B", commit, "--")
    return message.decode(errors="replace").strip() or "(The commit has no message.)"
