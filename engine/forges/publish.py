"""Pushes a run's work, and opens or updates its pull request."""

import shlex
from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.forges.forge import PullRequest, expecting_its_api
from engine.forges.remote import Remote
from engine.journal.state import RunState
from engine.preflight.source import clone_here
from engine.reports.changes import open_changes
from engine.reports.ci.pull_request import body_of, title_of
from engine.reports.final_summary import name_of
from engine.reports.history import History
from engine.reports.selection import Selection
from engine.reports.work import work_of
from engine.workspace.repository import Repository


@attrs.frozen(kw_only=True)
class Wishes:
    """What the command line says about the pull request."""

    is_draft: bool = False
    target: str | None = None
    closes: int | None = None  # an issue
    repo: Path | None = None


@attrs.frozen
class Published:
    request: PullRequest
    is_new: bool
    warnings: list[str]


async def publish(history: History, wishes: Wishes) -> Published | None:
    """Return None if the run changed nothing. It can be done again after any failure."""
    state, run = history.state, name_of(history.folder)
    branch, commit = branch_of(state), _commit_to_push(history, is_draft=wishes.is_draft)
    clone = wishes.repo or await clone_here(state)
    async with open_changes(history.folder, state, clone) as changes:
        repository, store, origin = changes.origin.repository, changes.store, state.started.origin
        assert repository is not None
        if changes.is_withheld(commit):
            raise Refusal("That work holds a secret, so it cannot be pushed.")
        await changes.fetch(state.started.base, commit)
        if not await store.changes(state.started.base, commit):
            return None
        async with store.exported([commit], [origin] if origin else []) as pack:
            await repository.git.run("unpack-objects", "-q", stdin=pack)

    remote = await Remote.of(repository)
    forge = remote.forge
    with expecting_its_api(forge):
        request = await remote.pull_request_of(branch)  # first, so that a failure pushes nothing
        await _ensure_moves_forward(remote, branch, commit, run)
        warnings = await _about_local_commits(repository, state)
        body = body_of(history, request.body if request else "", wishes.closes)
        if request:
            if wishes.is_draft and not request.is_draft:
                await forge.make_draft(request)  # before it holds work that did not pass
            await remote.push(commit, branch)
            await forge.set_body(request, body)
            request = attrs.evolve(request, is_draft=request.is_draft or wishes.is_draft)
            return Published(request, False, warnings)
        target = await _target(remote, state, commit, wishes.target, warnings)
        await remote.push(commit, branch)
        request = await forge.create(
            branch, target, title_of(state), body, is_draft=wishes.is_draft
        )
        return Published(request, True, warnings)


def branch_of(state: RunState) -> str:
    """Return the pull request's branch, which is the same for every revision."""
    if state.is_review:
        raise Refusal("A review judges a change and makes none, so it has no pull request.")
    if state.chain_branch is None:
        raise Refusal(
            "This run worked on a plain folder, so it has no branch for a pull request. "
            "Take its change with `engine apply`."
        )
    return state.chain_branch


def _commit_to_push(history: History, *, is_draft: bool) -> str:
    """Return what passed or, for a draft of a run where nothing did, a task's last work."""
    status, run = history.standing[0], name_of(history.folder)
    if history.live:
        raise Refusal(f"The run has not ended. Wait for it: engine status {run} --watch")
    if status != "passed" and not is_draft:
        raise Refusal(
            f"The run did not pass (status: {status}). "
            f"To show its work all the same: engine pr {run} --draft"
        )
    work = work_of(history.state, Selection())
    if not work:
        raise Refusal(f"The run did not pass (status: {status}), and has no work to show.")
    return work[0].new


async def _ensure_moves_forward(remote: Remote, branch: str, commit: str, run: str) -> None:
    tip = await remote.fetch(branch)
    if tip and await remote.repository.merge_base(tip, commit) != tip:
        raise Refusal(
            f"The branch {branch} of {remote.name} has commits that this run lacks, and a push is "
            f"never forced. Take them in and gate them: engine revise {run} --pr"
        )


async def _about_local_commits(repository: Repository, state: RunState) -> list[str]:
    tip = await repository.resolve(f"refs/heads/{state.branch}") if state.branch else None
    if tip is None or tip == state.head:
        return []
    return [
        f"Your branch {state.branch} has moved since this run. Only the run's own commit was "
        "pushed. `engine revise` gates newer ones."
    ]


async def _target(
    remote: Remote, state: RunState, commit: str, named: str | None, warnings: list[str]
) -> str:
    """Return the branch to merge into. Warn if the pull request holds more than the run's work."""
    base = state.started.base
    target = named or await remote.target_for(state.started.origin or base, branch_of(state))
    tip = await remote.fetch(target) if target else None
    if target is None or tip is None:
        raise Refusal(
            f"The remote {remote.name} has no branch {target or 'by default'} to merge into. "
            "Push it first, or name another with --base."
        )
    if await remote.repository.merge_base(tip, commit) == commit:
        raise Refusal(
            f"The branch {target} of {remote.name} has this work already. "
            "To propose it for another, name that with --base."
        )
    if await remote.repository.merge_base(tip, base) != base:
        warnings.append(
            f"The run began from work that {shlex.quote(target)} of {remote.name} lacks. The pull "
            "request holds that too, and the gate did not judge it."
        )
    return target
