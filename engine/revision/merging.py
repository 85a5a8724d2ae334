"""Makes the merges that a revision begins with."""

import os
from collections.abc import Collection, Mapping, Sequence

from engine.errors import Refusal
from engine.gate.rules import files_adding
from engine.jobs.start import Start, merge_in, supersede
from engine.preflight.prepare import Prepared
from engine.revision.branches import pushed_attempts
from engine.revision.parent_run import ParentRun
from engine.revision.request import Request
from engine.revision.unpassed import parents_start
from engine.text import counted, listing, one_line
from engine.workspace.store import Store
from workers import Gateway

_OTHER_BRANCH = (
    "Another branch was merged into this one, so its commits count as the change's. "
    "If it is the one that the change is to join, name it with --merge."
)
_REWRITTEN = (
    "The branch lacks the commit that the parent delivered, as after an amend or a reset. "
    "A revision keeps that commit, and with it all that you took out. Remove that in a new commit."
)


async def make_start(
    parent: ParentRun,
    request: Request,
    prepared: Prepared,
    gateway: Gateway,
    tips: Mapping[str, str | None],
    *,
    mission_changed: bool,
) -> tuple[Start, set[str], list[str]]:
    """Merge the branches' tips and then --merge into the parent's head.

    Also return the commits that the branches' newer ones build on, and warnings.
    """
    state, store, base = parent.state, prepared.workspace.store, prepared.base.commit
    drafts = await pushed_attempts(parent, request.commits)
    newer = [*filter(None, tips.values()), *(tip for tip in request.commits if tip not in drafts)]
    await _fetch_all(parent, newer, base, store)
    commits = await _commits_since(store, newer, [state.head, base])
    await _ensure_no_secret(store, commits, gateway.secrets)

    start = await parents_start(state, store, mission_changed=mission_changed)
    for commit in newer:
        start = await merge_in(store, start, commit, "Merge the branch's newer commits")
    if request.merge:
        start = await merge_in(store, start, base, f"Merge {one_line(gateway.mask(request.merge))}")
    for commit in drafts:  # so that their pull request can be updated without force
        start = await supersede(store, start, commit)

    warnings = []
    if commits:
        count = counted(len(commits), "newer commit")
        warnings.append(f"The branch has {count}, gated with the change.")
    if any(len(parents) > 1 for _, *parents in commits) and not request.merge:
        warnings.append(_OTHER_BRANCH)
    if left_behind := await _commits_since(store, [state.started.base], [base]):
        warnings.append(
            f"{one_line(request.merge or '')} lacks {counted(len(left_behind), 'commit')} of the "
            "earlier base. That work now counts as part of the change, which a worker may edit."
        )
    tip = tips.get(state.branch or "")
    if tip and await _commits_since(store, [state.head], [tip]):
        warnings.append(_REWRITTEN)
    built_on = {parents[0] for _, *parents in commits if parents}  # never a superseded draft
    return start, built_on, warnings


async def _fetch_all(parent: ParentRun, newer: Sequence[str], base: str, store: Store) -> None:
    """See that the store has the files of every commit to merge, or to carry in the folder."""
    state, origin = parent.state, parent.source.origin
    if not await store.has(state.head):
        raise Refusal(
            f"The commit {state.head[:12]} is in neither {parent.folder.path} nor the repository. "
            "Copy the run's whole folder."
        )
    for commit in dict.fromkeys([state.started.base, *newer]):
        await origin.fetch_files(store, commit)
    await origin.fetch_history(store, [state.head, *newer], base)


async def _commits_since(
    store: Store, tips: Sequence[str], known: Sequence[str]
) -> list[list[str]]:
    """List the commits that only the tips lead to, each followed by its parents."""
    if not tips:
        return []
    listed = await store.git.line("rev-list", "--parents", *tips, "--not", *known)
    return [line.split() for line in listed.splitlines()]


async def _ensure_no_secret(
    store: Store, commits: Sequence[Sequence[str]], secrets: Collection[str]
) -> None:
    """The gate reads only the last commit's files, and the run's folder carries them all."""
    if not secrets:
        return
    for commit, *parents in commits:
        changes = await store.changes(parents[0] if parents else await store.empty_tree(), commit)
        if leaking := await files_adding(store, changes, map(os.fsencode, secrets)):
            raise Refusal(
                f"The branch's commit {commit[:12]} adds a key or a masked secret to "
                f"{listing(leaking)}. Take that commit out of the branch, and revise again."
            )
