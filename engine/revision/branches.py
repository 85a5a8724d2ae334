"""What a revision reads from the user's refs: its base, its branches, and the pushed drafts."""

import re
from collections.abc import Sequence

from engine.errors import Refusal
from engine.journal.state import RunState
from engine.revision.parent_run import ParentRun
from engine.workspace.origin import Base
from engine.workspace.repository import Repository

_BRANCH = re.compile(r"refs/(?:heads|remotes/[^/]+)/(.+)")


async def choose_base(parent: ParentRun, ref: str | None) -> Base:
    """Return the ref's commit, or the parent's base if that contains it: no base goes back."""
    started, origin = parent.state.started, parent.source.origin
    base, repository = Base(started.base, started.origin), origin.repository
    if ref is None:
        return base
    if repository is None:
        raise Refusal(f"{origin.top} is not the top of a git repository, which --merge needs.")
    commit = await repository.resolve(ref)
    if commit is None:
        raise Refusal(f"'{ref}' is not a commit of {origin.top}. Fetch it, or name another.")
    if base.origin and await repository.merge_base(base.origin, commit) == commit:
        return base
    if await _is_own_work(repository, ref, commit, parent.state):
        raise Refusal(
            f"{ref} is on the run's own branch, and as the base its commits would escape the gate. "
            "A revision takes that branch's newer commits in by itself, and --pr the remote's. "
            "Name the branch that the change is to join."
        )
    return Base(commit, commit)


async def _is_own_work(repository: Repository, ref: str, commit: str, state: RunState) -> bool:
    """Work that another branch has taken in is no longer the run's own."""
    own = {state.chain_branch, *_written_branches(state)}
    naming = ("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", ref)
    if own & _branch_names(await repository.git.line(*naming)):
        return True
    listing = ("for-each-ref", "--format=%(refname)", "--contains", commit)
    if holders := _branch_names(await repository.git.line(*listing)):
        return holders <= own
    known = [f"^{state.started.origin}"] if state.started.origin else []
    history = await repository.git.line("rev-list", commit, *known)
    return not {state.head, *_attempts(state)}.isdisjoint(history.split())


def _branch_names(refs: str) -> set[str]:
    return {found[1] for found in map(_BRANCH.fullmatch, refs.splitlines()) if found}


async def branch_tips(parent: ParentRun) -> dict[str, str | None]:
    repository = parent.source.origin.repository
    if repository is None:
        return {}
    names = _written_branches(parent.state)
    return {name: await repository.resolve(f"refs/heads/{name}") for name in names}


def _written_branches(state: RunState) -> list[str]:
    """A branch that no run has written yet is somebody else's."""
    earlier = state.started.parent
    names = [*(earlier.tips if earlier else ()), state.branch]
    if state.merges and not earlier:  # Its engine may have died before it could say which.
        names.append(state.chain_branch)
    return [name for name in names if name]


async def pushed_attempts(parent: ParentRun, remote_tips: Sequence[str]) -> list[str]:
    """Return the parent's attempts that are the tip of a remote's branch, as a draft's is."""
    state, repository = parent.state, parent.source.origin.repository
    if repository is None or state.chain_branch is None:
        return []
    tracking = f"refs/remotes/*/{state.chain_branch}"
    listed = await repository.git.line("for-each-ref", "--format=%(objectname)", tracking)
    return sorted(_attempts(state).intersection([*remote_tips, *listed.split()]))


def _attempts(state: RunState) -> set[str]:
    return {each.commit for task in state.tasks.values() for each in task.rounds if each.commit}
