"""The gate: rules, checks, validators, confirmer. The first failure decides."""

from collections.abc import Sequence
from functools import partial

import attrs

from engine.checks.old_tests import OldTests, TestFiles, compare_tests
from engine.checks.old_tests_check import PUT_BACK
from engine.gate.context import JobContext
from engine.gate.diff import added_text, readable_diff
from engine.gate.input import BoundCheck, GateInput, Ruling
from engine.gate.judges import JudgeInput, judge
from engine.gate.notes import notes_on
from engine.gate.other_checks import run_quick_checks
from engine.gate.rules import content_faults, path_faults, placeholder_faults
from engine.journal.events import CheckEnded, CheckStarted, RulesEnded, Stage
from engine.workspace.attributes import converted_anew
from engine.workspace.merge import renames
from engine.workspace.store import Change

_IF_TESTS_ARE_WRONG = (
    "The check must also pass with the tests and their runner's configuration as they were. If the "
    "task is meant to change those, the mission has to name them in `tests.may_change`."
)


async def run_gate(context: JobContext, gate: GateInput) -> Ruling:
    store, commit = context.store, gate.commit
    changes = await store.changes(gate.parent, commit)
    converted = await converted_anew(store, gate.parent, commit, changes)
    old = await _old_tests(context, gate, changes)
    diff = await readable_diff(store, gate.parent, commit, changes)

    faults = path_faults(changes, converted, context.protected, gate.paths)
    faults += await content_faults(store, changes, context.gateway.secrets)
    faults += placeholder_faults(added_text(diff or ""), context.gateway.placeholders_in)
    notes = notes_on(context, gate, changes, old, converted, diff or "")
    await context.recorder.record(
        RulesEnded(
            task=gate.task,
            commit=commit,
            faults=tuple(faults),
            notes=tuple(notes),
            freed=_freed(context, gate, changes, old),
        )
    )
    if faults:
        return Ruling("failed", "; ".join(faults), "\n".join(faults), " ".join(faults))

    results = []
    for done, bound in enumerate(gate.bound_checks, 1):
        await context.recorder.post(
            CheckStarted(task=gate.task, name=bound.check.name, stage=_stage(gate), commit=commit)
        )
        result = await _check(context, gate, old, bound)
        await context.recorder.record(result)
        results.append(result)
        if result.status == "failed":
            could_start = result.exit_code is not None  # or the others would fail alike
            if gate.has_next_attempt and could_start:
                rest = gate.bound_checks[done:]
                await run_quick_checks(context, rest, partial(_check, context, gate, old))
            return failed_check(bound, result)

    # There may have been no check to show it, or only one that was excused.
    if fault := await context.workspace.setup_fault(commit, gate.setup):
        return Ruling("failed", fault.partition(":\n")[0], fault, "setup")
    return await judge(context, JudgeInput(gate, changes, diff, results, notes))


def failed_check(bound: BoundCheck, result: CheckEnded) -> Ruling:
    reason = f"check `{bound.label}`: {result.reason}"
    advice = _IF_TESTS_ARE_WRONG if result.reason.startswith(PUT_BACK) else ""
    feedback = "\n\n".join(filter(None, (reason, result.output, advice)))
    return Ruling("failed", reason, feedback, bound.label)


async def _old_tests(context: JobContext, gate: GateInput, changes: Sequence[Change]) -> OldTests:
    store, base, commit = context.store, context.base, gate.commit
    overall = changes if gate.parent == base else await store.changes(base, commit)
    return await compare_tests(
        store,
        overall,
        TestFiles(gate.tests),
        accepted=gate.accepted,
        renamed=await renames(store, base, commit, overall),
        converted=await converted_anew(store, base, commit, overall),
    )


def _stage(gate: GateInput) -> Stage:
    return "attempt" if gate.task else "final"


async def _check(
    context: JobContext, gate: GateInput, old: OldTests, bound: BoundCheck
) -> CheckEnded:
    trial = await context.checker.full(bound, gate, old)
    result = trial.event(bound, gate.task, _stage(gate), gate.commit)
    excusable = trial.fault and gate.partial and bound.owner is None
    if excusable and (await context.checker.plain(bound, gate.parent)).fault:
        result = attrs.evolve(result, status="excused")
    return result


def _freed(
    context: JobContext, gate: GateInput, changes: Sequence[Change], old: OldTests
) -> tuple[str, ...]:
    """The tests that this task was free to change, which later gates must leave as they are."""
    mine, missions = old.files, TestFiles(context.mission.tests)
    return tuple(
        path
        for path in (change.path for change in changes)
        if (path in old.freed and path in mine.free)
        or (missions.kind(path) and not mine.kind(path))
    )
