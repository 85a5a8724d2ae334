"""The rules step: what a change may touch and hold. It also writes the judges' notes."""

from engine.checks.old_tests import TestFiles
from engine.gate import rules
from engine.gate.context import JobContext
from engine.gate.diff import added_text
from engine.gate.notes import notes_on
from engine.gate.step import GateStep, StepResult
from engine.gate.submission import Submission
from engine.journal.events import RulesEnded
from engine.journal.failures import Failure
from missions import Tests


async def _run(context: JobContext, submission: Submission) -> StepResult:
    gate, changes, gateway = submission.gate, submission.changes, context.gateway
    added = added_text(submission.diff or "")
    failures = [
        *rules.path_failures(changes, submission.converted, context.protected, gate.paths),
        *await rules.secret_failures(context.store, changes, gateway.secrets),
        *await rules.conflict_failures(context.store, changes, gate.unresolved),
        *rules.placeholder_failures(added, gateway.placeholders_in),
    ]
    if gate.worker is not None:  # a person's commits were made by a git that has the filters
        failures += await rules.filter_failures(context.store, context.base, gate.commit, changes)
    reasons = tuple(failure.reason for failure in failures)
    submission.notes.extend(notes_on(submission, context.mission, gateway))
    await context.recorder.record(
        RulesEnded(
            task=gate.task,
            commit=gate.commit,
            faults=reasons,
            notes=tuple(submission.notes),
            freed=_freed(submission, context.mission.tests),
        )
    )
    if not failures:
        return StepResult()
    feedback = "\n".join(reasons)
    return StepResult(Failure(failures[0].code, "; ".join(reasons), feedback, " ".join(reasons)))


def _freed(submission: Submission, missions_tests: Tests) -> tuple[str, ...]:
    """Return the tests that this task was free to change. Later gates take them as they are now."""
    old_tests, by_mission = submission.old_tests, TestFiles(missions_tests)
    by_task = old_tests.files

    def was_free(path: str) -> bool:
        may_change = path in old_tests.freed and path in by_task.free
        is_no_test_here = by_mission.kind(path) is not None and by_task.kind(path) is None
        return may_change or is_no_test_here

    return tuple(change.path for change in submission.changes if was_free(change.path))


STEP = GateStep(name="rules", run=_run)
