"""Arranges for a check's test runners to leave a record, and reads it afterwards.

pytest loads a plugin from PYTHONPATH. Cargo, Go, Node and unittest are reached through a shim on
PATH. Each run of a runner takes the next numbered folder under `runs/`, with the files `runner` and
`report`.
"""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import attrs

from engine.files import file_name
from engine.runners import cargo, go, records
from engine.runners.commands import Invocation, invocations
from engine.runners.junit import read_reports, remove_reports
from engine.runners.reading import Unreadable, lines_of, open_within, read_within
from engine.runners.results import Report, Tally
from workers import Cutter

_PROBES = Path(__file__).with_name("probes")
_SHIMMED = ("cargo", "go", "node")
_MAX_RUNS = 10_000


@attrs.frozen(kw_only=True)
class Collector:
    """`env` is to be added to the command's environment, and `path` put first on its PATH.

    It must be able to read `read`. With `expected`, it cannot succeed without leaving a report.
    """

    env: dict[str, str] = attrs.Factory(dict)
    path: tuple[Path, ...] = ()
    read: tuple[Path, ...] = ()
    expected: bool
    _junit: str | None
    _scratch: Path
    _cwd: Path

    def collect(self, output: Path, cutter: Cutter) -> Report | None:
        """The evidence of the finished command, whose output is in a file. None if it left none."""
        tally = Tally(str(self._cwd), cutter)
        if self._junit is not None:
            return tally.report() if read_reports(self._junit, self._cwd, tally) else None
        runs = self._scratch / "runs"
        found = read_reports("runs/fallback.xml", self._scratch, tally)
        for number in range(1, _MAX_RUNS):
            if not os.path.lexists(runs / str(number)):
                break
            found = True
            self._read_run(runs / str(number), tally)
        return tally.report() if found or _read_output(output, tally) else None

    def _read_run(self, folder: Path, tally: Tally) -> None:
        runner = "a test runner"
        try:
            header = read_within(folder / "runner", self._scratch).decode(errors="replace")
            runner, _, cwd = header.removesuffix("\n").partition("\n")
            if runner in ("jest", "vitest"):
                records.read_jest(read_within(folder / "report", self._scratch), cwd, tally)
                return
            with open_within(folder / "report", self._scratch) as file:
                if runner in ("pytest", "unittest", "node"):
                    records.read_lines(lines_of(file), tally)
                    return
                read = cargo.read if runner == "cargo" else go.read
                failed = read(lines_of(file), tally)
            status = read_within(folder / "status", self._scratch).strip()
            if status != b"0" and not failed:
                tally.complain(f"{runner} test failed before, or outside, its tests")
        except Unreadable as error:
            tally.complain(f"{runner} started, and its report {error}")


def prepare(
    command: str,
    junit: str | None,
    *,
    scratch: Path,
    shared: Path,
    cwd: Path,
    environment: Mapping[str, str],
) -> Collector:
    """Call it just before `command` runs in `cwd`. Stale reports are removed.

    `scratch` is an empty folder that the command can write, at the same path. Probes are kept in
    `shared`, for other checks too.
    `environment` is what the command would get otherwise, so that `env` can extend its values.
    """
    if junit is not None:
        remove_reports(junit, cwd)
        return Collector(expected=True, junit=junit, scratch=scratch, cwd=cwd)
    named = list(invocations(command))
    runners = {each.runner for each in named}
    # A pytest that unittest's tests start is their subject.
    with_plugin = "pytest" in runners or "unittest" not in runners
    probes = _probes(shared, _shims_for(command, named, environment), with_plugin)
    (scratch / "runs").mkdir()
    env = {"ENGINE_EVIDENCE": str(scratch / "runs")}
    if with_plugin:
        env["PYTHONPATH"] = _joined(":", environment.get("PYTHONPATH"), str(probes / "python"))
        if "no:junitxml" not in command:
            # For a pytest that misses the plugin. One that loads it drops this option.
            option = shlex.quote(f"--junitxml={scratch}/runs/fallback.xml")
            env["ENGINE_EVIDENCE_OPTION"] = option
            env["PYTEST_ADDOPTS"] = _joined(" ", environment.get("PYTEST_ADDOPTS"), option)
    if any(each.runner == "go" and "/" in each.program for each in named):
        env["GOFLAGS"] = _joined(" ", environment.get("GOFLAGS"), "-v")
    return Collector(
        env=env,
        path=(probes / "bin",),
        read=(probes,),
        expected=any(_must_report(each, command) for each in named),
        junit=None,
        scratch=scratch,
        cwd=cwd,
    )


def _shims_for(command: str, named: list[Invocation], environment: Mapping[str, str]) -> set[str]:
    runners, path = {each.runner for each in named}, environment.get("PATH")
    # A shim for a program that is not installed would mislead `command -v`.
    shims = {name for name in _SHIMMED if name in runners or shutil.which(name, path=path)}
    by_python = ("unittest", "pytest") if "PYTHONPATH=" in command else ("unittest",)
    return shims | {e.program for e in named if e.runner in by_python and "/" not in e.program}


def _must_report(invocation: Invocation, command: str) -> bool:
    # Whether Node is new enough for a reporter shows only in a run on the base.
    if not invocation.runs_tests or invocation.runner in ("unittest", "node"):
        return False
    if invocation.runner == "pytest":
        may_miss_plugin = re.search(r"(?i)PYTHONPATH|PLUGIN.AUTOLOAD", command)
        may_miss_fallback = re.search(r"junit-?xml|PYTEST_ADDOPTS", command)
        return not (may_miss_plugin and may_miss_fallback)
    may_miss_shim = re.search(r"\bPATH=|(?:^|[\s;&|])(?:\.|source) ", command)
    return not may_miss_shim and (invocation.runner == "jest" or "/" not in invocation.program)


def _joined(separator: str, *parts: str | None) -> str:
    return separator.join(filter(None, parts))


def _probes(shared: Path, shims: set[str], with_plugin: bool) -> Path:
    folder = shared / file_name(" ".join(["plugin" if with_plugin else "bare", *sorted(shims)]))
    if not folder.exists():
        shared.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=shared))
        _install_shims(draft, shims)
        if with_plugin:
            _install_plugin(draft / "python")
        draft.rename(folder)
    return folder


def _install_plugin(folder: Path) -> None:
    """As an entry point: unlike `-p`, that is no error for a pytest that cannot see it."""
    metadata = folder / "engine_evidence-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: engine-evidence\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[pytest11]\nengine_evidence = engine_evidence\n")
    shutil.copyfile(_PROBES / "engine_evidence.py", folder / "engine_evidence.py")


def _install_shims(folder: Path, names: set[str]) -> None:
    (folder / "bin").mkdir()
    for probe in ("node-reporter.cjs", "engine_unittest.py"):
        shutil.copyfile(_PROBES / probe, folder / probe)
    for name in names:
        shutil.copyfile(_PROBES / "shim.sh", folder / "bin" / name)
        (folder / "bin" / name).chmod(0o755)


def _read_output(output: Path, tally: Tally) -> bool:
    """For a Cargo or Go that was started by its full path, past the shim."""
    with output.open("rb") as file:
        # Chunks overlap, so that no marker falls between two.
        seen, previous = set(), b""
        while chunk := file.read(2**20):
            seen |= {m for m in (b"\ntest result: ", b"=== RUN ") if m in previous + chunk}
            previous = chunk[-20:]
        file.seek(0)
        if b"=== RUN " in seen:
            go.read(lines_of(file), tally)
        elif seen and cargo.read(lines_of(file), tally):
            tally.complain("cargo test may have stopped at its first failing target")
    return bool(tally.tests)
