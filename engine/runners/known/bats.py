"""bats. `probes/bats.bash` copies the TAP that it makes, whichever formatter shows it."""

import posixpath
import re
from collections.abc import Iterable, Iterator

import attrs

from engine.runners.details import Detail
from engine.runners.reading import Recording, Unreadable
from engine.runners.records import CUT_OFF
from engine.runners.results import Status, Tally
from engine.runners.runner import PROBES, Instrumentation, PathPatterns, TestRunner

_PLAN = re.compile(r"1\.\.(\d{1,9})")
_RESULT = re.compile(r"(not )?ok \d+ (.*)")
_SKIP = re.compile(r" # skip(?: |$)")
_TIME = re.compile(r"(?: in \d+ms)?(?: # timeout after \d+s)?$")
_NO_TEST = re.compile(r"(?:setup|teardown)_(?:suite|file failed)|bats-gather-tests")
_PROBE = Instrumentation(
    files={"bats.bash": PROBES / "bats.bash"}, file_variables={"BASH_ENV": "bats.bash"}
)


@attrs.frozen
class _Result:
    file: str
    title: str
    status: Status
    detail: Detail = attrs.Factory(Detail)


def _read(recording: Recording, tally: Tally) -> None:
    lines = recording.lines()
    plan = next(filter(None, map(_PLAN.fullmatch, lines)), None)
    tests = 0
    for result in _results(lines, recording.cwd):
        name = f"{result.file}::{result.title}".removeprefix("::")
        if result.status == "failed" and _NO_TEST.fullmatch(result.title):
            tally.add_stray_error(name, str(result.detail))
        else:
            tally.add(name, result.status, str(result.detail))
            tests += 1
    if plan is None or tests < int(plan[1]):
        raise Unreadable(CUT_OFF)


def _results(lines: Iterable[str], cwd: str) -> Iterator[_Result]:
    """Yield each result once the comments after it are read."""
    file, last = "", None
    for line in lines:
        if line.startswith("engine-file /"):
            file = posixpath.relpath(line.partition(" ")[2], posixpath.join("/", cwd))
        elif found := _RESULT.fullmatch(line):
            if last:
                yield last
            title, *skip = [found[2]] if found[1] else _SKIP.split(found[2], maxsplit=1)
            status: Status = "failed" if found[1] else "skipped" if skip else "passed"
            last = _Result(file, _TIME.sub("", title), status)
        elif last and line.startswith("#"):
            last.detail.add(line[2:] + "\n")
    if last:
        yield last


RUNNER = TestRunner(
    name="bats",
    mention="bats",
    instrument=lambda check: _PROBE,
    read=_read,
    tests=PathPatterns(r"[^/]*\.bats"),
    code_suffixes=(".sh", ".bash", ".bats"),
)
