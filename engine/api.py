"""The Python API: what the commands do, as plain functions. See `engine/__init__.py`."""

import json
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import attrs
import trio

import missions
from engine.app.opening import open_new_run, reopen_run
from engine.app.revising import open_revision
from engine.app.supervise import RunOpener, run_blocking
from engine.errors import Refusal
from engine.journal.codec import read_records, replay
from engine.journal.folder import RunFolder
from engine.journal.inbox import leave_message
from engine.preflight.prepare import Options
from engine.reports import follow as following
from engine.reports.changes import open_changes
from engine.reports.result import result_of, verdicts_of
from engine.reports.shapes import Result, Verdict
from engine.revision.request import Request
from engine.run.stop import Stop

Place = str | PathLike[str]
Event = dict[str, Any]
Listener = Callable[[Event], object]


@attrs.frozen
class Run:
    """A run, live or ended. Each method reads its folder afresh."""

    folder: Path

    def is_live(self) -> bool:
        return self._files.is_live()

    def result(self) -> Result:
        """How it stands now, in the form of `result.json`."""
        live = self.is_live()
        return result_of(replay(self._files.events), live=live)

    def events(self, *, follow: bool = False) -> Iterator[Event]:
        """From the first. With `follow`, new ones come for as long as the run is live."""
        if not follow:
            return read_records(self._files.events)
        return (json.loads(line) for lines in following.follow(self._files) for line in lines)

    def verdicts(self) -> list[Verdict]:
        return list(verdicts_of(self.events()))

    def patch(self, *, repo: Place | None = None) -> bytes:
        """The work that has passed, for `git apply`."""
        state = replay(self._files.events)

        async def read() -> bytes:
            async with open_changes(self._files, state, _path(repo)) as changes:
                return await changes.exact_patch(state.started.base, state.head, "--binary")

        return trio.run(read)

    def say(self, task: str, text: str) -> None:
        leave_message(self._files, "say", task, text)

    def approve(self, task: str) -> None:
        leave_message(self._files, "approve", task)

    def reject(self, task: str, why: str = "") -> None:
        leave_message(self._files, "reject", task, why)

    def cancel(self) -> None:
        leave_message(self._files, "cancel")

    @property
    def _files(self) -> RunFolder:
        return RunFolder(self.folder)


def load_mission(file: Place, *, inputs: Mapping[str, str] | None = None) -> missions.Mission:
    """Read a mission file. Raises MissionError, with every fault in it."""
    return missions.load_mission(Path(file), inputs=inputs or {})


def open_run(folder: Place | None = None) -> Run:
    """The run with this folder or id, or else the latest."""
    return Run(RunFolder.find(_path(folder)).path)


def run_mission(
    file: Place,
    *,
    inputs: Mapping[str, str] | None = None,
    out: Place | None = None,
    branch: str | None = None,
    base: str | None = None,
    dirty: bool = False,
    sandbox: str | None = None,
    models: Sequence[str] = (),
    no_cache: bool = False,
    on_event: Listener | None = None,
) -> Run:
    """`engine run`. It returns when the run has ended, whether or not it passed."""
    options = Options(
        out=_path(out),
        inputs=dict(inputs or {}),
        branch=branch,
        base=base,
        dirty=dirty,
        sandbox=sandbox,
        models=[models] if isinstance(models, str) else models,
        no_cache=no_cache,
    )
    return _run_with_listener(partial(open_new_run, Path(file), options), on_event)


def resume_run(
    folder: Place,
    *,
    repo: Place | None = None,
    limits: Mapping[str, str | float] | None = None,
    retry_failed: bool = False,
    sandbox: str | None = None,
    no_cache: bool = False,
    on_event: Listener | None = None,
) -> Run:
    """`engine resume`."""
    opener = partial(
        reopen_run,
        RunFolder.find(Path(folder)),
        repo=_path(repo),
        limits={name: str(value) for name, value in (limits or {}).items()},
        retry_failed=retry_failed,
        sandbox=sandbox,
        no_cache=no_cache,
    )
    return _run_with_listener(opener, on_event)


def revise_run(
    folder: Place,
    text: str = "",
    *,
    merge: str | None = None,
    mission: Place | None = None,
    models: Sequence[str] = (),
    out: Place | None = None,
    repo: Place | None = None,
    sandbox: str | None = None,
    no_cache: bool = False,
    on_event: Listener | None = None,
) -> Run:
    """`engine revise`. It returns the new run."""
    request = Request(text=text, merge=merge, mission=_path(mission), repo=_path(repo))
    options = Options(
        out=_path(out),
        sandbox=sandbox,
        models=[models] if isinstance(models, str) else models,
        no_cache=no_cache,
    )
    opener = partial(open_revision, RunFolder.find(Path(folder)), request, options)
    return _run_with_listener(opener, on_event)


@attrs.define
class _Relay(following.Display):
    """A listener that raises hears no more. The run goes on, and its caller gets the error."""

    listener: Listener | None
    error: BaseException | None = None

    def take(self, lines: list[bytes]) -> None:
        if self.listener is None or self.error:
            return
        try:
            for line in lines:
                self.listener(json.loads(line))
        except BaseException as error:
            self.error = error


def _run_with_listener(opener: RunOpener, listener: Listener | None) -> Run:
    stop, relay = Stop(), _Relay(listener)
    folder = run_blocking(opener, relay, stop)
    if stop.exit_code:
        # The run is wound up, so now the signal may do what it would have done.
        signal.raise_signal(stop.exit_code - 128)
    if relay.error:
        raise relay.error
    if folder is None:
        assert stop.failure is not None
        raise Refusal(f"The run never began: it was {stop.failure.reason}.")
    return Run(folder.path)


def _path(place: Place | None) -> Path | None:
    return None if place is None else Path(place)
