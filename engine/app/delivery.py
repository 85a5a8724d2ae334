"""Writes the work that passed to a branch of the user's repository."""

import shlex
from contextlib import suppress

from engine.errors import MACHINE_FAULTS
from engine.journal.events import Halted
from engine.journal.outcome import conclusion
from engine.journal.recorder import Recorder
from engine.journal.state import RunState
from engine.workspace.repository import Repository
from engine.workspace.store import Store


async def deliver(
    state: RunState, store: Store, repository: Repository | None, recorder: Recorder
) -> str | None:
    """Write the run's head to its branch, and return the branch's name.

    Return None if there is no repository, no branch was asked for, or nothing passed. A branch
    that cannot be written halts the run as unverified. A revision writes one only if it passed.
    """
    wanted = state.branch or state.started.branch
    if repository is None or not wanted:
        return None
    origin, parent = state.started.origin, state.started.parent
    if not state.delivered or (parent and conclusion(state).status != "passed"):
        with suppress(*MACHINE_FAULTS):  # `diff` and `resume` will name the commit that they lack
            await repository.ensure_has(origin, store.path)
        return None
    try:
        await repository.ensure_has(origin, store.path)
        async with store.exported([state.head], [origin] if origin else []) as pack:
            own_heads = {merge.head for merge in state.merges}
            if parent:  # The head contains each of these, so the branch only moves forward.
                own_heads.update(filter(None, parent.tips.values()))
            branch = await repository.deliver(pack, state.head, wanted, own_heads)
    except MACHINE_FAULTS as error:
        reason = f"the branch could not be written, and the work is in the run's folder: {error}"
        await recorder.record(Halted(status="unverified", code="machine_error", reason=reason))
        return None
    if branch != wanted:
        recorder.warn(
            f"The branch {wanted} is checked out or has moved, so the result is on {branch}."
        )
    if store.settings.signs_commits:
        rebase = ["git", "rebase", "--force-rebase", "--gpg-sign", origin or "--root", branch]
        recorder.warn(
            "commit.gpgsign is set, but the engine does not sign its commits. "
            f"To sign them: {shlex.join(rebase)}"
        )
    return branch
