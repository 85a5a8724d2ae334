"""Which events a worker's machine may put into the run's journal."""

import attrs
import pytest

from engine.journal.events import TYPES

may_report = pytest.importorskip("engine.remote.tracker").may_report

OF_THE_MACHINE = {"run.warning", "host.refused", "setup.started"}
CHECKS = {"check.started", "check.ended"}
EVIDENCE = {
    "attempt.saved",
    "step.ended",
    "rules.ended",
    "waivers.found",
    "evidence.found",
    "repros.ended",
    "verdict",
    *CHECKS,
}
SESSIONS = {name for name in TYPES if name.startswith("session.")}


def event_of(cls, **values):
    fields = attrs.fields_dict(cls)
    return cls(**{name: values.get(name) for name in fields})


@pytest.mark.parametrize(
    ("job", "about", "stage", "allowed"),
    [
        ("a", "a", "attempt", {"budget.settled", *EVIDENCE, *SESSIONS}),
        ("a", "b", "attempt", {"budget.settled"}),  # another task
        ("a", None, "final", {"budget.settled"}),  # the whole change
        (None, "a", "merge", CHECKS),  # a merge check
        (None, "a", "attempt", set()),
        (None, None, "final", set()),
    ],
)
def test_a_worker_gives_evidence_on_its_own_job_and_ends_nothing(job, about, stage, allowed):
    events = [event_of(cls, task=about, stage=stage) for cls in TYPES.values()]
    assert {event.type for event in events if may_report(event, job)} == allowed | OF_THE_MACHINE
