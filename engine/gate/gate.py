"""The gate: rules, checks, validators, confirmer. It stops at the first failure."""

from collections.abc import Sequence

import attrs

from engine.gate.judges import Dossier, judge
from engine.gate.old_tests import OldTests, TestFiles, compare_tests
from engine.gate.rules import content_faults, named_files, path_faults
from engine.gate.subject import Duty, Ruling, Subject
from engine.run.events import CheckEnded, CheckStarted, RulesEnded, Stage
from engine.run.site import Site
from engine.text import listing
from engine.workspace.store import Change, Store


async def run_gate(site: Site, subject: Subject) -> Ruling:
    store, commit = site.store, subject.commit
    changes = await store.changes(subject.parent, commit)
    overall = changes if subject.parent == site.base else await store.changes(site.base, commit)
    old = await compare_tests(store, overall, subject.tests, subject.accepted)

    faults = path_faults(changes, site.protected, subject.paths)
    faults += await content_faults(store, changes, site.gateway.secrets)
    notes = _notes(site, subject, changes, old)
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
    for duty in subject.duties:
        results.append(result := await _check(site, subject, duty, old))
        if result.status == "failed":
            return failed_check(duty, result)

    if not site.cast.judges:
        return Ruling("passed")
    diff = await _readable_diff(store, subject, changes)
    return await judge(site, Dossier(subject, changes, diff, results, notes))


def failed_check(duty: Duty, result: CheckEnded) -> Ruling:
    reason = f"check `{duty.label}`: {result.reason}"
    return Ruling("failed", reason, f"{reason}\n\n{result.output}".strip(), duty.label)


async def _check(site: Site, subject: Subject, duty: Duty, old: OldTests) -> CheckEnded:
    stage: Stage = "attempt" if subject.task else "final"
    task, commit = subject.task, subject.commit
    await site.recorder.post(
        CheckStarted(task=task, name=duty.check.name, stage=stage, commit=commit)
    )
    trial = await site.checker.full(duty, subject, old)
    result = trial.event(duty, task, stage, commit)
    excusable = trial.fault and subject.partial and duty.owner is None
    if excusable and (await site.checker.plain(duty, subject.parent)).fault:
        result = attrs.evolve(result, status="excused")
    await site.recorder.record(result)
    return result


def _notes(site: Site, subject: Subject, changes: Sequence[Change], old: OldTests) -> list[str]:
    """What only a reader of the diff can weigh."""
    paths, notes = {change.path for change in changes}, []
    if freed := sorted(paths.intersection(old.freed)):
        notes.append(
            "The mission lets these tests change (may_change), so their old form was not run. "
            f"See that they were not weakened: {listing(freed, 30)}"
        )
    if edited := sorted(paths.intersection(old.put_back)):
        notes.append(
            "The change alters old tests or the runner's configuration. The checks also ran with "
            f"these put back: {listing(edited, 30)}"
        )
    files = TestFiles(subject.tests)
    others = {path for path in paths if files.kind(path) in (None, "manifest")}
    for duty in subject.duties:
        if named := named_files(duty.check.run, site.mission.workdir, others):
            notes.append(f"The check `{duty.label}` names files that changed: {listing(named, 30)}")
    return notes


def _freed(
    site: Site, subject: Subject, changes: Sequence[Change], old: OldTests
) -> tuple[str, ...]:
    """The tests that this task was free to change, which later gates must leave as they are."""
    mine, missions = TestFiles(subject.tests), TestFiles(site.mission.tests)
    return tuple(
        path
        for path in (change.path for change in changes)
        if (path in old.freed and path in mine.free)
        or (missions.kind(path) and not mine.kind(path))
    )


async def _readable_diff(store: Store, subject: Subject, changes: Sequence[Change]) -> str:
    """One NUL byte makes git call a source file binary. Such a file is shown all the same."""
    diff = await store.diff(subject.parent, subject.commit)
    if b"\nBinary files " in diff:
        for change in changes:
            content = await store.read(change.new) or b""
            if content[:8000].count(b"\0") > 0 and _is_mostly_text(content):
                diff += await store.diff(
                    subject.parent, subject.commit, "--text", paths=[change.path]
                )
    return diff.decode(errors="replace").replace("\0", "\u2400")


def _is_mostly_text(content: bytes) -> bool:
    text = content.decode(errors="replace")
    return text.count("\0") + text.count("\ufffd") < len(text) / 5
