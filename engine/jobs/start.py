"""Where a revision starts: its parent's head, with other commits merged in.

No commit of the branch ever holds conflict markers. A merge that conflicts takes the incoming
side of each such file, and a draft on top of it has both sides, for a worker to resolve.
"""

import attrs

from engine.errors import Refusal
from engine.jobs.rebase import Rebased, rebase
from engine.journal.parent import Work
from engine.workspace.store import Store

_DRAFT = "Work that has yet to pass"
_CONFLICTED = (
    "Newer commits were merged in, and conflict with the change. Both are in your checkout. "
    "Keep what each means, and leave no conflict markers."
)


@attrs.frozen
class Start:
    head: str
    draft: Work | None = None  # it lies on the head
    has_conflicts: bool = False  # the head lacks a side of them


async def merge_in(store: Store, start: Start, commit: str, message: str) -> Start:
    """Merge a commit into the head, by a fast-forward if it can, and take the draft along."""
    common = await _merge_base(store, start.head, commit)
    if common == commit:
        return start
    head, draft, has_conflicts = commit, start.draft, False
    if common != start.head:
        merged = await rebase(store, start.head, common, commit, _DRAFT)
        incoming = await store.files(commit)
        tree = await store.edit(merged.commit, {p: incoming.get(p) for p in merged.conflicts})
        head = await store.commit(tree, start.head, message, merged=commit)
        has_conflicts = bool(merged.feedback)
    if has_conflicts:
        draft = draft or Work(onto=start.head, commit=start.head, finished=False)
    if draft:
        fork = await _merge_base(store, draft.commit, commit)  # The commit may build on the draft.
        moved = await rebase(store, draft.commit, fork, commit, _DRAFT)
        draft = await _laid_on(store, head, draft, moved, _DRAFT)
    return Start(head, draft, has_conflicts or start.has_conflicts)


async def supersede(store: Store, start: Start, commit: str) -> Start:
    """Make the head a descendant of a commit, and take none of that commit's files."""
    if await _merge_base(store, start.head, commit) == commit:
        return start
    head = await store.commit(start.head, start.head, "Supersede the draft", merged=commit)
    draft = await move_work(store, start.draft, head) if start.draft else None
    return Start(head, draft, start.has_conflicts)


async def move_work(store: Store, work: Work, head: str, message: str = _DRAFT) -> Work:
    """Return the same change as a new commit on the head."""
    if work.onto == head:
        return await _laid_on(store, head, work, Rebased(work.commit), message)
    moved = await rebase(store, work.commit, work.onto, head, message)
    return await _laid_on(store, head, work, moved, message)


async def _laid_on(store: Store, head: str, work: Work, moved: Rebased, message: str) -> Work:
    advice = [_CONFLICTED, moved.feedback] if moved.feedback else []
    return attrs.evolve(
        work,
        onto=head,
        commit=await store.commit(moved.commit, head, message),
        finished=work.finished and not moved.feedback,
        feedback="\n\n".join([work.feedback, *advice]).strip(),
        conflicts=tuple(dict.fromkeys([*work.conflicts, *moved.conflicts])),
    )


async def _merge_base(store: Store, one: str, other: str) -> str:
    found = await store.git.run("merge-base", one, other, ok=(0, 1))
    if not found:
        raise Refusal(
            f"The run's work and {other[:12]} have no common history here. If this is a shallow "
            "clone, fetch more: git fetch --unshallow, or `fetch-depth: 0` for actions/checkout."
        )
    return found.decode().strip()
