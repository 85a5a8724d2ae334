"""Which commits a run's folder carries."""

from engine.files import file_name
from engine.journal.state import RunState
from engine.workspace.store import Store


async def kept_commits(state: RunState, store: Store) -> dict[str, str]:
    """The bundle's branches."""
    if form := state.started.launch.form:
        return {"change": form.commit}  # which the user's repository does not have
    if reviewed := state.started.launch.reviewed:
        # As one commit: those in between were not looked at, and may hold a secret.
        rounds = [each for task in state.tasks.values() for each in task.rounds if each.commit]
        if not rounds or rounds[0].withheld:
            return {}
        tree = await store.tree_of(reviewed)
        return {"change": await store.commit(tree, state.started.base, reviewed, dated=False)}
    kept = {"base": state.started.base, "head": state.head}
    if parent := state.started.parent:  # a task may not have got as far as taking its work over
        kept |= {f"inherited/{number}": commit for number, commit in enumerate(parent.commits)}
    for task in state.tasks.values():
        for each in task.rounds:
            if each.commit and not each.withheld:
                kept[f"attempts/{file_name(task.id)}/{each.number}"] = each.commit
    return kept
