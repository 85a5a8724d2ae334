"""A short record of each run that a project has kept. It writes nothing."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import attrs
import cattrs

from engine.errors import Refusal
from engine.journal.codec import advance, read_records, replay
from engine.journal.folder import RunFolder
from engine.journal.state import RunState
from engine.reports.result import result_of
from engine.reports.shapes import Result
from engine.text import one_line, title_of_prompt

DAMAGED = "damaged"
NO_RUN = "There is no run here yet. Start one with `engine run`."
# What reading a folder raises when its files are not as an engine wrote them.
_DAMAGE = (Refusal, OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError)
_CONVERTER = cattrs.Converter(detailed_validation=False)


@attrs.frozen(kw_only=True)
class WorkerTally:
    model: str
    tasks: int
    passed: int
    cost_usd: float | None


@attrs.frozen(kw_only=True)
class JudgeTally:
    judge: str
    model: str | None
    passed: int
    failed: int
    confirmed: int
    overruled: int


@attrs.frozen(kw_only=True)
class KeptRun:
    folder: Path
    run: str
    began: float
    status: str = DAMAGED
    reason: str = ""
    goal: str = ""
    title: str = ""
    command: str = "run"  # or `review` or `revise`
    parent: str | None = None
    branch: str | None = None
    cost_usd: float | None = None  # its own, without its parent's
    seconds: float = 0.0
    workers: tuple[WorkerTally, ...] = ()
    judges: tuple[JudgeTally, ...] = ()

    @property
    def subject(self) -> str:
        """One line that tells it from the others."""
        return one_line(self.reason, 300) if self.status == DAMAGED else self.title


def read_runs(folders: Iterable[RunFolder]) -> list[KeptRun]:
    """Return the newest first. A folder that cannot be read has the status `damaged`."""
    runs = filter(None, map(_read_run, folders))
    return sorted(runs, key=lambda run: (run.began, run.run), reverse=True)


def _read_run(folder: RunFolder) -> KeptRun | None:
    """Return None if it has not begun, or has just been removed."""
    try:
        written = folder.events.stat()
    except OSError:
        return None
    if not written.st_size:
        return None
    run = KeptRun(folder=folder.path, run=folder.path.name, began=written.st_mtime)
    try:
        first = next(read_records(folder.events), None)
        if first is None:
            raise Refusal(f"{folder.events} has no whole line.")
        run = _with_start(run, advance(None, first))
        live = folder.is_live()
        if not live:
            # A journal can be long, so it is replayed only if result.json does not serve.
            with suppress(*_DAMAGE):
                return _with_result(run, json.loads(folder.result.read_bytes()))
        return _with_result(run, result_of(replay(folder.events), live=live))
    except _DAMAGE as error:
        reason = str(error) if isinstance(error, Refusal | OSError) else "Its journal is damaged."
        return attrs.evolve(run, reason=reason)


def _with_start(run: KeptRun, state: RunState) -> KeptRun:
    parent = state.started.parent
    return attrs.evolve(
        run,
        run=state.id,
        began=state.began,
        goal=state.started.goal,
        title=_title(state),
        command="review" if state.is_review else "revise" if parent else "run",
        parent=parent.run if parent else None,
    )


def _title(state: RunState) -> str:
    if parent := state.started.parent:
        ref = parent.merged_ref or parent.contained_ref
        kind = f"Revision, merging {one_line(ref, 40)}" if ref else "Revision"
        return f"{kind}: {title_of_prompt(parent.text) or state.title}"
    return f"Review: {state.title}" if state.is_review else state.title


def _with_result(run: KeptRun, result: Result) -> KeptRun:
    """Raises KeyError for a result.json of the first release, which has no `workers`."""
    gates = [*result["tasks"], *filter(None, [result["final"]])]
    models = {each["judge"]: each["model"] for gate in gates for each in gate["verdicts"]}
    workers = [{**each, "cost_usd": each["usage"]["cost_usd"]} for each in result["workers"]]
    judges = [
        {**each, "judge": each["name"], "model": models.get(each["name"])}
        for each in result["validators"]
    ]
    fields = {**attrs.asdict(run), **result, "workers": workers, "judges": judges}
    return _CONVERTER.structure({**fields, "cost_usd": result["usage"]["cost_usd"]}, KeptRun)
