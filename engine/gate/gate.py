"""The gate: rules, checks, validators, confirmer. The first failure decides."""

from collections.abc import Sequence
from functools import partial

import attrs

from engine.gate.attributes import converted_anew
from engine.gate.diff import added_text, readable_diff
from engine.gate.judges import Dossier, judge
from engine.gate.notes import notes_on
from engine.gate.old_tests import OldTests, TestFiles, compare_tests
from engine.gate.other_checks import run_quick_checks
from engine.gate.retrial import PUT_BACK
from engine.gate.rules import content_faults, path_faults, placeholder_faults
from engine.gate.subject import Duty, Ruling, Subject
from engine.run.events import CheckEnded, CheckStarted, RulesEnded, Stage
from engine.run.site import Site
from engine.workspace.merge import renames
from engine.workspace.store import Change

_IF_TESTS_ARE_WRONG = (
    "The check must also pass with the tests and their runner's configuration as they were. If the "
    "task is meant to change those, the mission has to name them in `tests.may_change`."
)


async def run_gate(site: Site, subject: Subject) -> Ruling:
    store, commit = site.store, subject.commit
    changes = await store.changes(subject.parent, commit)
    converted = await converted_anew(store, subject.parent, commit, changes)
    old = await _old_tests(site, subject, changes)
    diff = await readable_diff(store, subject.parent, commit, changes)

    faults = path_faults(changes, converted, site.protected, subject.paths)
    faults += await content_faults(store, changes, site.gateway.secrets)
    faults += placeholder_faults(added_text(diff or ""), site.gateway.placeholders_in)
    notes = notes_on(site, subject, changes, old, converted, diff or "")
    await site.recorder.record(
        RulesEnded(
            task=subject.task,
            commit=commit,
            faults=tuple(faults),
            notes=tuple(notes),
            freed=_freed(site, subject, changes, old),
        )
    )
    if faults:
        return Ruling("failed", "; ".join(faults), "\n".join(faults), " ".join(faults))

    results = []
    for done, duty in enumerate(subject.duties, 1):
        await site.recorder.post(
            CheckStarted(
                task=subject.task, name=duty.check.name, stage=_stage(subject), commit=commit
            )
        )
        result = await _check(site, subject, old, duty)
        await site.recorder.record(result)
        results.append(result)
        if result.status == "failed":
            could_start = result.exit_code is not None  # or the others would fail alike
            if subject.has_next_attempt and could_start:
                rest = subject.duties[done:]
                await run_quick_checks(site, rest, partial(_check, site, subject, old))
            return failed_check(duty, result)

    # There may have been no check to show it, or only one that was excused.
    if fault := await site.workspace.setup_fault(commit, subject.setup):
        return Ruling("failed", fault.partition(":\n")[0], fault, "setup")
    return await judge(site, Dossier(subject, changes, diff, results, notes))


def failed_check(duty: Duty, result: CheckEnded) -> Ruling:
    reason = f"check `{duty.label}`: {result.reason}"
    advice = _IF_TESTS_ARE_WRONG if result.reason.startswith(PUT_BACK) else ""
    feedback = "\n\n".join(filter(None, (reason, result.output, advice)))
    return Ruling("failed", reason, feedback, duty.label)


async def _old_tests(site: Site, subject: Subject, changes: Sequence[Change]) -> OldTests:
    store, base, commit = site.store, site.base, subject.commit
    overall = changes if subject.parent == base else await store.changes(base, commit)
    return await compare_tests(
        store,
        overall,
        TestFiles(subject.tests),
        accepted=subject.accepted,
        renamed=await renames(store, base, commit, overall),
        converted=await converted_anew(store, base, commit, overall),
    )


def _stage(subject: Subject) -> Stage:
    return "attempt" if subject.task else "final"


async def _check(site: Site, subject: Subject, old: OldTests, duty: Duty) -> CheckEnded:
    trial = await site.checker.full(duty, subject, old)
    result = trial.event(duty, subject.task, _stage(subject), subject.commit)
    excusable = trial.fault and subject.partial and duty.owner is None
    if excusable and (await site.checker.plain(duty, subject.parent)).fault:
        result = attrs.evolve(result, status="excused")
    return result


def _freed(
    site: Site, subject: Subject, changes: Sequence[Change], old: OldTests
) -> tuple[str, ...]:
    """The tests that this task was free to change, which later gates must leave as they are."""
    mine, missions = old.files, TestFiles(site.mission.tests)
    return tuple(
        path
        for path in (change.path for change in changes)
        if (path in old.freed and path in mine.free)
        or (missions.kind(path) and not mine.kind(path))
    )
