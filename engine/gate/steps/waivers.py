"""The waivers step: what the checks' passes owe to the change's own definition of them."""

from collections.abc import Sequence

import attrs

from engine.gate.context import JobContext
from engine.gate.notes import worded
from engine.gate.step import GateStep, StepResult
from engine.gate.submission import Submission
from engine.journal.events import Waiver, WaiversFound
from engine.journal.failures import Failure
from engine.text import counted, listing
from engine.waivers.edited import edited_tests
from engine.waivers.showing import title_of
from engine.waivers.versions import read_versions

_MOST_EXPLAINED = 5
_DEPENDS_ON = (
    "The checks pass only because these settings, scripts or data changed. "
    "Set `tests.waivers` to have such a change ruled on"
)
_SILENCED = "These old tests still pass, but the change keeps them from running"
_NEVER = (
    "The checks must also pass with their old tests, data, settings and scripts, and this mission "
    "grants no waiver. Put those back. If the task cannot be done with them, say so."
)


async def _run(context: JobContext, submission: Submission) -> StepResult:
    gate, comparisons = submission.gate, submission.comparisons
    waivers = numbered([w for each in comparisons for w in each.waivers], set(gate.granted))
    depends_on = sorted({path for each in comparisons for path in each.depends_on})
    await context.recorder.record(
        WaiversFound(
            task=gate.task,
            commit=gate.commit,
            waivers=tuple(waivers),
            granted_by=gate.tests.waivers,
            depends_on=tuple(depends_on),
        )
    )
    asked = [waiver for waiver in waivers if not waiver.already_granted]
    submission.waivers.extend(asked)
    if asked and gate.tests.waivers == "never":
        return StepResult(_not_allowed(asked))

    topics = [
        (_DEPENDS_ON, depends_on),
        (_SILENCED, [name for each in comparisons for name in each.silenced]),
        *await _edited_tests(context, submission, waivers),
    ]
    summary = f"{counted(len(asked), 'waiver')} to be ruled on" if asked else ""
    return StepResult(summary=summary, notes=worded(topics, context.gateway.mask))


def numbered(waivers: Sequence[Waiver], granted: set[str]) -> list[Waiver]:
    """Give each waiver its id. Those that have yet to be granted come first."""
    marked = [attrs.evolve(w, already_granted=granted.issuperset(w.pins)) for w in waivers]
    marked.sort(key=lambda waiver: waiver.already_granted)
    return [attrs.evolve(waiver, id=f"w{number}") for number, waiver in enumerate(marked, 1)]


def _not_allowed(waivers: Sequence[Waiver]) -> Failure:
    titles = [title_of(waiver) for waiver in waivers]
    reason = f"the checks pass only with a change to {listing(titles, 3)}, and no waiver is allowed"
    details = [
        f"With {title_of(waiver)} as it was:\n{waiver.output}"
        for waiver in waivers[:_MOST_EXPLAINED]
    ]
    return Failure(
        "waiver_needed", reason, "\n\n".join([reason, *details, _NEVER]), " ".join(titles)
    )


async def _edited_tests(
    context: JobContext, submission: Submission, waivers: Sequence[Waiver]
) -> list[tuple[str, list[str]]]:
    old_tests = submission.old_tests
    paths = {change.path for change in submission.changes}
    paths.difference_update(old_tests.configuration)
    old_forms = dict(old_tests.put_back)
    for comparison in submission.comparisons:
        old_forms |= comparison.old_test_files
    old_forms = {path: entry for path, entry in old_forms.items() if path in paths}
    commit, workdir = submission.gate.commit, context.mission.workdir
    texts = await read_versions(context.store, old_forms, commit, workdir)
    return list(edited_tests(texts, waivers))


STEP = GateStep(name="waivers", run=_run)
