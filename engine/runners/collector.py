"""Arranges for a check's test runners to leave recordings, and reads them afterwards.

Each run of a runner takes the next numbered folder under `runs/`. See `Recording`.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

import attrs

from engine.runners import shims, table
from engine.runners.commands import invocations, must_report
from engine.runners.junit import read_reports, remove_reports
from engine.runners.reading import Recording, Unreadable, lines_of, read_within
from engine.runners.results import Report, Tally
from engine.runners.runner import CheckCommand, Instrumentation
from workers import Cutter

_MAX_RUNS = 10_000
_FALLBACK_REPORT = "runs/fallback.xml"


@attrs.frozen(kw_only=True)
class Collector:
    """What one check needs in order to leave a report, and the way to read it."""

    env: dict[str, str] = attrs.Factory(dict)  # to add to the command's environment
    path: tuple[Path, ...] = ()  # to put first on its PATH
    read: tuple[Path, ...] = ()  # it must be able to read these
    expected: bool  # it cannot succeed without leaving a report
    _junit: str | None
    _scratch: Path
    _cwd: Path
    _additions: Sequence[Instrumentation] = ()

    def collect(self, output: Path, cutter: Cutter) -> Report | None:
        """Return the report of the finished command, or None if it left none."""
        tally = Tally(str(self._cwd), cutter)
        if self._junit is not None:
            found = read_reports(self._junit, self._cwd, tally)
        else:
            found = self._read_recordings(tally) | self._read_unasked(output, tally)
            found = found or _read_output(output, tally)
        return tally.report() if found else None

    def unread(self) -> tuple[str, ...]:
        """Return the test runs that a shim saw and could not record, such as `cargo nextest`."""
        try:
            noted = read_within(self._scratch / "runs/unread", self._scratch)
        except Unreadable:
            return ()
        return tuple(dict.fromkeys(noted.decode(errors="replace").splitlines()))

    def _read_unasked(self, output: Path, tally: Tally) -> bool:
        found = False
        for addition in self._additions:
            for glob in addition.reports:
                found |= read_reports(glob, self._cwd, tally)
            if stop := addition.early_stop:
                with output.open("rb") as file:
                    if _holds(file, stop.marker):
                        tally.complain(f"the build stopped at a failure: {stop.remedy}")
        return found

    def has_mark(self, mark: str) -> bool:
        """Return whether there are recordings, and each has a mark that `Selection` describes."""
        folders = list(self._recordings())
        is_all = not os.path.lexists(self._scratch / _FALLBACK_REPORT) and not self.unread()
        return is_all and bool(folders) and all(os.path.lexists(each / mark) for each in folders)

    def _recordings(self) -> Iterator[Path]:
        folders = (self._scratch / "runs" / str(number) for number in range(1, _MAX_RUNS))
        return takewhile(os.path.lexists, folders)

    def _read_recordings(self, tally: Tally) -> bool:
        """Read them all, and return whether there were any."""
        found = read_reports(_FALLBACK_REPORT, self._scratch, tally)
        for folder in self._recordings():
            found = True
            self._read_recording(folder, tally)
        return found

    def _read_recording(self, folder: Path, tally: Tally) -> None:
        name = "a test runner"
        try:
            recording = Recording.open(folder, self._scratch)
            name = recording.runner
            read = next((runner.read for runner in table.RUNNERS if runner.name == name), None)
            if read is None:
                raise Unreadable("is in no format that the engine knows")
            read(recording, tally)
        except Unreadable as error:
            tally.complain(f"{name} started, and its report {error}")


def prepare(
    command: str,
    junit: str | None,
    *,
    scratch: Path,
    shared: Path,
    cwd: Path,
    environment: Mapping[str, str],
    has_program: Callable[[str], object] | None = None,
) -> Collector:
    """Remove stale reports, and instrument `command`, which is about to run in `cwd`.

    `scratch` is an empty folder that the command can write, at the same path. Probes are kept in
    `shared`, for other checks too.
    `environment` is what the command would get otherwise, so that `env` can extend its values.
    `has_program` is for a sandbox whose programs are not this machine's.
    """
    if junit is not None:
        remove_reports(junit, cwd)
        return Collector(expected=True, junit=junit, scratch=scratch, cwd=cwd)
    check = CheckCommand(
        script=command,
        invocations=list(invocations(command)),
        cwd=cwd,
        environment=environment,
        fallback_report=scratch / _FALLBACK_REPORT,
        has_program=has_program or partial(shutil.which, path=environment.get("PATH")),
    )
    additions = [runner.instrument(check) for runner in table.RUNNERS]
    programs = shims.programs_to_shim(check)
    files: dict[str, Path | str] = {}
    for addition in additions:
        programs.update(addition.shims)
        files.update(addition.files)
        for glob in addition.reports:
            remove_reports(glob, cwd)
    probes = shims.install(shared, programs, files)
    runs = scratch / "runs"
    runs.mkdir()
    return Collector(
        env={"ENGINE_EVIDENCE": str(runs), **_variables(additions, probes, environment)},
        path=(probes / "bin",),
        read=(probes,),
        expected=_is_report_due(check),
        junit=None,
        scratch=scratch,
        cwd=cwd,
        additions=additions,
    )


def _is_report_due(check: CheckCommand) -> bool:
    return any(
        must_report(runner, invocation)
        for runner in table.RUNNERS
        for invocation in check.starts(runner.name)
    )


def _variables(
    additions: Sequence[Instrumentation], probes: Path, environment: Mapping[str, str]
) -> dict[str, str]:
    env: dict[str, str] = {}

    def extend(name: str, separator: str, value: str) -> None:
        before = env.get(name, environment.get(name))
        env[name] = before + separator + value if before else value

    for addition in additions:
        env.update(addition.env)
        for name, option in addition.options.items():
            extend(name, " ", option)
        for name, folder in addition.search_paths.items():
            extend(name, ":", str(probes / folder))
        for name, file in addition.file_variables.items():
            env[name] = environment.get(name) or str(probes / file)
    return env


def _read_output(output: Path, tally: Tally) -> bool:
    """Read what a runner printed that was started past its shim. Return whether it named tests.

    If the output has several runners' markers, it is taken for that of the last in the table.
    """
    reports = [runner.printed_report for runner in table.RUNNERS if runner.printed_report]
    with output.open("rb") as file:
        for report in reversed(reports):
            if _holds(file, report.marker):
                file.seek(0)
                report.read(lines_of(file), tally)
                break
    return bool(tally.tests)


def _holds(file: BinaryIO, marker: bytes) -> bool:
    file.seek(0)
    overlap = b""  # so that the marker cannot fall between two chunks
    while chunk := file.read(2**20):
        if marker in overlap + chunk:
            return True
        overlap = chunk[-len(marker) :]
    return False
