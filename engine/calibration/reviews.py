"""Puts one form through the gate, as a review, and reads from its journal how that went."""

from collections.abc import Mapping
from functools import partial

import attrs

from engine.app.opening import open_new_run, reopen_run
from engine.app.supervise import RunOpener, supervise_run
from engine.journal.codec import replay
from engine.journal.events import Form
from engine.journal.failures import Code
from engine.journal.folder import RunFolder
from engine.journal.state import MAIN, RunState
from engine.preflight.form import for_form
from engine.preflight.prepare import Options
from engine.preflight.source import MissionSource
from engine.reports.follow import Display, Follower
from engine.run.stop import Stop
from missions import Limits
from workers import Usage


@attrs.frozen(kw_only=True)
class Review:
    """How a form's review stands."""

    passed: bool | None = None  # None until the gate has decided
    code: Code | None = None
    reason: str = "it was not reached"
    has_ended: bool = False
    verdicts: Mapping[str, bool] = attrs.Factory(dict)  # whether each judge passed it
    usage: Mapping[str, Usage] = attrs.Factory(dict)  # by judge
    seconds: float = 0.0
    warnings: tuple[str, ...] = ()


class _Unseen(Display):
    def take(self, lines: list[bytes]) -> None:
        pass


async def run_review(source: MissionSource, form: Form, folder: RunFolder, limits: Limits) -> Stop:
    """Start the review, or go on with it. Return its stop, which says if a signal came."""
    opener: RunOpener
    if _has_begun(folder):
        changes = {"cost": limits.cost, "tokens": limits.tokens, "time": limits.time}
        typed = {key: _as_typed(value) for key, value in changes.items()}
        opener = partial(reopen_run, folder, repo=source.origin.top, limits=typed)
    else:
        folder.remove()
        source = attrs.evolve(source, mission=attrs.evolve(source.mission, limits=limits))
        options = Options(out=folder.path, review=True, form=form)
        opener = partial(open_new_run, for_form(source, form), options)
    stop = Stop()
    await supervise_run(opener, Follower(_Unseen()), stop)
    return stop


def read_review(folder: RunFolder) -> Review:
    if not _has_begun(folder):
        return Review()
    state = replay(folder.events)
    task = state.tasks.get(MAIN)
    # This is before a person is asked, so waivers under `approve` count as granted.
    attempt = task.last.ended if task and task.last else None
    ending = attempt or state.ended
    verdicts = task.evidence.verdicts if task else {}
    return Review(
        passed=attempt.status == "passed" if attempt else None,
        code=ending.code if ending else None,
        reason=ending.reason if ending else "its engine died",
        has_ended=state.ended is not None,
        verdicts={judge: verdict.verdict == "pass" for judge, verdict in verdicts.items()},
        usage=_usage_by_judge(state),
        seconds=state.elapsed,
        warnings=tuple(state.warnings),
    )


def _has_begun(folder: RunFolder) -> bool:
    return folder.events.is_file() and b"\n" in folder.events.read_bytes()


def _as_typed(limit: float | None) -> str:
    if limit is None:
        return "none"
    return str(limit) if isinstance(limit, int) else f"{limit:.12f}"


def _usage_by_judge(state: RunState) -> dict[str, Usage]:
    """A request that was never settled may have been sent, so its worst case counts."""
    settled = [(session, usage) for (session, _), usage in state.spend.items()]
    unsettled = [(session, usage) for session, _, usage in state.reserved.values()]
    found: dict[str, Usage] = {}
    for session, usage in (*settled, *unsettled):
        judge = state.sessions[session].started.name if session in state.sessions else ""
        found[judge] = found.get(judge, Usage()) + usage
    return found
