"""Ends the jobs that an earlier engine left where this one sends none. It needs no extra itself."""

from collections import defaultdict
from collections.abc import Iterable

import trio

from engine.errors import Refusal
from engine.journal.events import JobEnded
from engine.journal.recorder import Recorder
from engine.journal.state import RunState
from engine.preflight.prepare import Prepared
from engine.remote import needing_extra
from engine.text import counted

_CONNECT_SECONDS = 20


async def stop_jobs_elsewhere(prepared: Prepared, recorder: Recorder, state: RunState) -> None:
    """Cancel them, so that no model is paid twice, and keep what they had done."""
    launch, options = state.started.launch, prepared.options
    by_place = defaultdict(list)
    for name, job in state.jobs.items():
        by_place[job.started.on or launch.on, job.started.store or launch.store].append(name)
    by_place.pop((options.on, options.store), None)
    for (on, store), names in by_place.items():
        why = await _stop(on, store, names, prepared, recorder, state) if on and store else ""
        if left := [name for name in names if name in state.jobs]:
            jobs = counted(len(left), "job")
            recorder.warn(f"The run gave up {jobs} on other machines, which may still run. {why}")
            await forfeit(state, recorder, left)


async def _stop(
    on: str, store: str, names: list[str], prepared: Prepared, recorder: Recorder, state: RunState
) -> str:
    """Return the likely reason, should any of them not have stopped."""
    try:
        with needing_extra():
            from engine.remote.tracker import open_tracker
        with trio.move_on_after(_CONNECT_SECONDS):  # `stop_all` has a limit of its own
            async with open_tracker(on, store, prepared, recorder, state) as tracker:
                await tracker.stop_all(names)
    except Refusal as refusal:
        return str(refusal)
    return f"{on} did not confirm the cancellation."


async def forfeit(state: RunState, recorder: Recorder, names: Iterable[str]) -> None:
    """End those of the jobs that are still open. What is left of a lease counts as spent."""
    for name in names:
        if job := state.jobs.get(name):
            await recorder.record(JobEnded(task=job.started.task, id=name, forfeit=job.unspent))
