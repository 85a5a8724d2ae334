"""`go test`. The shim records its output with `-v`. With `-json` the same lines come wrapped."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import attrs

from engine.runners.details import Detail
from engine.runners.project import run_by_ci, text_of
from engine.runners.reading import Recording, output_reader
from engine.runners.results import MAX_TESTS, Status, Tally
from engine.runners.runner import (
    CheckCommand,
    Instrumentation,
    PathPatterns,
    PrintedReport,
    Selection,
    Shim,
    Suite,
    TestRunner,
    unless_changed,
)
from sandbox import ECOSYSTEMS

_SHIM = r"""
find_command "$@"
[ "$command" = test ] || return
for word; do
    case $word in -c | -n | -h | -help | --help | -list | -list=* | -fuzz | -fuzz=*) return ;; esac
done
begin go
GOFLAGS="$("$real" env GOFLAGS) -v"
export GOFLAGS
: >"$run/isolated" # Each package has a process of its own.
for word; do
    shift
    [ "$word" = ./... ] && : >"$run/selects"
    if [ "$word" = ./... ] && [ -n "${ENGINE_ONLY-}" ]; then
        while IFS= read -r file; do
            case $file in "$PWD"/*.go) [ -d "${file%/*}" ] && set -- "$@" "${file%/*}" ;; esac
        done <<END
$ENGINE_ONLY
END
    else
        set -- "$@" "$word"
    fi
done
case " $GOFLAGS $* " in
    *[-.]failfast" "* | *[-.]failfast=true" "*) : >"$run/fails-fast"; record "$real" "$@" ;;
esac
record_allowing_failures '^FAIL|"Action":"fail"' "$real" "$@"
"""

_TESTS = PathPatterns(r"[^/]*_test\.go")
_TURN = re.compile(r"=== (RUN|CONT|NAME|PAUSE) +(\S*)$")
_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_PACKAGE = re.compile(r"(ok  |FAIL)\t(\S+)(?:\t.*| \[(?:build|setup) failed\])$")
_LOG_LINE = re.compile(r"(?m)^ +\S+\.go:\d+: ")
_STATUSES: dict[str, Status] = {"FAIL": "failed", "SKIP": "skipped", "PASS": "passed"}


def _read(lines: Iterable[str], tally: Tally) -> bool:
    """Add the tests to the tally, and return whether a package failed."""
    # Plain output comes one package at a time, and names the package last.
    packages: dict[str, _Package] = {}
    failed = False
    for wrapped in lines:
        key, line, ended = _unwrap(wrapped)
        if key not in packages:
            packages[key] = _Package()
        if end := _PACKAGE.search(line):
            packages.pop(key).finish(end[2], tally, ok=end[1] != "FAIL")
            failed = failed or end[1] == "FAIL"
        else:
            packages[key].feed(line, ended)
    if any(package.statuses for package in packages.values()):
        tally.complain("go test ended in the middle of a package")
    return failed


def _read_recording(recording: Recording, tally: Tally) -> None:
    output_reader(_read)(recording, tally)
    # The output does not show the tests that were never started.
    if recording.has("fails-fast") and not recording.exited_with_zero():
        tally.complain("go test stopped at its first failure, because of `-failfast`")


def _unwrap(line: str) -> tuple[str, str, bool]:
    """The package, the text, and whether that ends a line: Go wraps a long one in pieces."""
    if line.startswith(('{"Time":', '{"Action":')):
        try:
            event = json.loads(line)
            output = str(event.get("Output", ""))
            return str(event["Package"]), output.rstrip("\n"), output.endswith("\n")
        except (ValueError, KeyError, RecursionError):
            pass
    return "", line, True


@attrs.define
class _Package:
    statuses: dict[str, Status | None] = attrs.Factory(dict)  # None until its result comes.
    details: defaultdict[str, Detail] = attrs.Factory(lambda: defaultdict(Detail))
    printing: str = ""
    summed_up: bool = False

    def feed(self, line: str, ended: bool) -> None:
        if line in ("PASS", "FAIL"):
            self.summed_up, self.printing = True, ""
        # An indented line is from a test's log, which may quote another run.
        elif not line.startswith(" ") and (turn := _TURN.search(line)):
            if turn[1] == "RUN" and len(self.statuses) <= MAX_TESTS:
                self.statuses.setdefault(turn[2], None)
            self.printing = turn[2] if turn[2] in self.statuses else ""
        elif (result := _RESULT.search(line)) and result[2] in self.statuses:
            name = result[2]
            both = (self.statuses[name], _STATUSES[result[1]])  # With -count it runs again.
            self.statuses[name] = next(s for s in _STATUSES.values() if s in both)
            self.printing = name if self.statuses[name] == "failed" else ""
            if not self.printing:
                self.details.pop(name, None)
        elif line and not line.startswith(("exit status ", "coverage: ", "?   \t")):
            self.details[self.printing].add(line + "\n" if ended else line)

    def finish(self, name: str, tally: Tally, *, ok: bool) -> None:
        for test, status in self.statuses.items():
            tally.add(f"{name}::{test}", status or "failed", str(self.details.get(test, "")))
        for test in self._failing_beside_their_subtests():
            tally.add_stray_error(f"{name}::{test}", str(self.details[test]))
        results = set(self.statuses.values())
        if None in results or (results and not self.summed_up and not ok):
            tally.complain(f"the tests of {name} stopped part of the way through")
        elif ok and "failed" in results:
            tally.complain(f"{name} reported success although tests failed")
        if not ok and not results:
            # A pattern that matched nothing, such as `./...`, is no package to look for later.
            if not name.startswith(".") and "..." not in name:
                tally.add(name, "failed", suite=True)
            tally.add_load_error(name, str(self.details.get("", "")))
        elif not ok:
            detail = "" if "failed" in results else str(self.details.get("", ""))
            tally.add(name, "failed", detail, suite=True)
        else:
            tally.add(name, "passed" if results else "skipped", suite=True)

    def _failing_beside_their_subtests(self) -> list[str]:
        """A subtest fails its parent, so only a parent's log shows a failure of its own."""
        failed = [test for test, status in self.statuses.items() if status == "failed"]
        parents = {test.rpartition("/")[0] for test in failed}
        return [
            test
            for test in failed
            if test in parents and _LOG_LINE.search(str(self.details.get(test, "")))
        ]


def _instrument(check: CheckCommand) -> Instrumentation:
    if all(invocation.is_found_on_path for invocation in check.starts("go")):
        return Instrumentation()
    return Instrumentation(options={"GOFLAGS": "-v"})  # It will pass the shim by.


def _find_suite(folder: Path) -> Suite | None:
    if not (manifest := text_of(folder / "go.mod")):
        return None
    needs_modules = "require" in manifest and not (folder / "vendor").is_dir()
    install = ECOSYSTEMS["go"].install if needs_modules else None
    return Suite("go test ./...", install=install, lints=run_by_ci(folder, "go vet ./..."))


RUNNER = TestRunner(
    name="go",
    command=r"go(?: -C \S+)? test",
    unrecorded=r" -(?:c|n|fuzz)[ =]",
    shim=Shim(programs=("go",), script=_SHIM),
    instrument=_instrument,
    read=_read_recording,
    printed_report=PrintedReport(b"=== RUN ", _read),
    tests=_TESTS,
    selection=Selection(
        files=_TESTS,
        new_tests=unless_changed(r"\b(?:os|exec|ioutil|syscall)\b"),
        imported_as=None,
        is_in=lambda path, package: PurePosixPath(path).parent.name in ("", package.split("/")[-1]),
        is_by_folder=True,
    ),
    code_suffixes=(".go",),
    find_suite=_find_suite,
)
