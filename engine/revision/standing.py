"""The fails and rejections that stand in a revision, so that none is rolled again."""

from collections.abc import Iterator, Mapping, Sequence

import attrs

from engine.agents.overrides import ModelOverrides, uses_model
from engine.gate.steps.judges import failure_in, refusal_in
from engine.jobs.start import move_work
from engine.journal.failures import Code, Failure
from engine.journal.parent import StandingFailure, Work
from engine.journal.state import CONFIRMER, Evidence, RunState
from engine.preflight.prepare import Prepared
from engine.preflight.source import MissionSource
from engine.revision.parent_run import ParentRun
from engine.text import Mask
from engine.workspace.store import Store
from missions import Mission, Role


async def standing_failures(
    parent: ParentRun, prepared: Prepared, mask: Mask
) -> tuple[StandingFailure, ...]:
    """Return those whose goal, criteria and judge are still the same, under the judge's new name.

    Missions are compared masked, since the parent's copy may be.
    """
    state, old, new = parent.state, parent.source, prepared.source
    old_judges = _judges(old, state.started.launch.models, state.started.judges, mask)
    names = [judge.name for judge in prepared.roles.judges]
    new_judges = _judges(new, prepared.options.models, names, mask)
    renamed = {settings: name for name, settings in new_judges.items()}
    standing = []
    for failure in await _failures_of(state, prepared.workspace.store, mask):
        terms = [mask(_terms(each.mission, state, failure)) for each in (old, new)]
        if terms[0] != terms[1]:
            continue
        if failure.judge is None:
            standing.append(failure)
        elif name := renamed.get(old_judges.get(failure.judge, "")):
            standing.append(attrs.evolve(failure, judge=name))
    return tuple(standing)


async def sent_back(
    work: Mapping[str, Work], standing: Sequence[StandingFailure], head: str, store: Store
) -> tuple[dict[str, Work], tuple[StandingFailure, ...]]:
    """Mark as unfinished the work that a failure stands for, so that a worker gets it first.

    Other tasks may have merged since it was judged. The failure stands for it on their `head` too.
    """
    marked, on_the_head = dict(work), []
    for task, each in work.items():
        tree = await store.tree_of(each.commit)
        failures = [failure for failure in standing if (failure.task, failure.tree) == (task, tree)]
        if not failures:
            continue
        reasons = dict.fromkeys(failure.feedback for failure in failures)
        untold = [reason for reason in reasons if reason not in each.feedback]
        feedback = "\n\n".join([*untold, each.feedback]).strip()
        marked[task] = attrs.evolve(each, finished=False, feedback=feedback)
        moved = await store.tree_of((await move_work(store, each, head)).commit)
        on_the_head += [attrs.evolve(failure, tree=moved) for failure in failures]
    return marked, tuple(dict.fromkeys([*standing, *on_the_head]))


async def _failures_of(state: RunState, store: Store, mask: Mask) -> list[StandingFailure]:
    """Return each judge's and person's last word on each tree, where that was no pass."""
    last_words: dict[tuple[str | None, str, str | None], StandingFailure] = {}
    for task, whole, commit, evidence in _unpassed_gates(state):
        if not await store.has(commit):
            continue  # It held a secret.
        tree = await store.tree_of(commit)
        for judge, failure in _answers(evidence, mask):
            key = (None if whole else task, tree, judge)
            if failure is None:
                last_words.pop(key, None)
                continue
            last_words[key] = StandingFailure(
                task=task,
                whole=whole,
                tree=tree,
                judge=judge,
                code=failure.code,
                reason=failure.reason,
                feedback=failure.feedback,
            )
    inherited = state.started.parent.standing if state.started.parent else ()
    return [*inherited, *last_words.values()]


def _unpassed_gates(state: RunState) -> Iterator[tuple[str | None, bool, str, Evidence]]:
    """Yield the task, whether it is of the whole change, the commit and the evidence of each."""
    if not (state.repair and state.repair.merged):
        for commit, evidence in state.whole.items():
            yield None, True, commit, evidence
    for task in state.tasks.values():
        for each in task.rounds:
            if each.commit and not task.merged:
                yield task.id, task.kind != "plain", each.commit, each.evidence


def _answers(evidence: Evidence, mask: Mask) -> Iterator[tuple[str | None, Failure | None]]:
    found = evidence.waivers
    waivers = found.waivers if found and found.granted_by == "judges" else ()
    asked = [waiver for waiver in waivers if not waiver.already_granted]
    for judge, verdict in evidence.verdicts.items():
        code: Code = "confirmer_failed" if verdict.role == CONFIRMER else "validator_failed"
        fail = failure_in([verdict], code, "failed these files in an earlier run", mask)
        yield judge, fail or refusal_in([verdict], asked, mask)
    if answer := evidence.answer:
        why = mask(answer.text)
        reason = f"these files were rejected in an earlier run: {why or 'no reason given'}"
        rejection = Failure("rejected", reason, f"A person rejected the change. {why}")
        yield None, rejection if answer.kind == "reject" else None


def _terms(mission: Mission, state: RunState, failure: StandingFailure) -> str:
    """Return what the work was judged by."""
    judged = state.tasks.get(failure.task or "")
    name = (judged.outline.group or judged.id) if judged else None
    tasks = [task for task in mission.tasks if task.id == name]
    wording = {mission.goal, *mission.criteria, *(task.prompt for task in tasks)}
    for task in mission.tasks if failure.whole else tasks:
        wording.update(task.criteria)
    if failure.code == "waiver_refused":  # Under other rules it may need no waiver.
        return repr((sorted(wording), mission.tests, [task.tests for task in tasks]))
    return repr(sorted(wording))


def _judges(
    source: MissionSource, models: Sequence[str], names: Sequence[str], mask: Mask
) -> Mapping[str, str]:
    """Return each judge's settings, by name. The parent's judges need no keys for this."""
    roles, overrides = source.mission.roles, ModelOverrides.parse(models)
    written = roles.validators or ([Role()] if "validator" in overrides.by_role else [])
    judges = [overrides.apply("validator", role) for role in written]
    if isinstance(roles.confirmer, Role):
        judges.append(overrides.apply(CONFIRMER, roles.confirmer))
    elif CONFIRMER in overrides.by_role:
        judges.append(overrides.apply(CONFIRMER, Role()))
    else:
        judges += [role for role in judges if uses_model(role)][:1]
    described = (mask(_settings(source, role)) for role in judges)
    return dict(zip(names, described, strict=False))


def _settings(source: MissionSource, role: Role) -> str:
    entries = [source.mission.models.get(name or "") for name in (role.model, *role.fallback)]
    script = role.script and (source.files.get(role.script) or role.script.read_bytes())
    return repr((attrs.evolve(role, name=None, script=None), entries, script))
