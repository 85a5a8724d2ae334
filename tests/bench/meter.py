"""What the benchmarks share: a row of results, and the cost of a command's whole process tree."""

import os
import select
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import attrs
import psutil

from tests.support.missions import Project, Ran

MIB = 2**20
ENGINE = Path(sys.executable).with_name("engine")


@attrs.frozen
class Row:
    what: str
    value: float
    target: float | None = None  # the most that the value may be; None for one that only informs
    detail: str = ""
    unit: str = "x"

    @property
    def met(self):
        return self.target is None or self.value <= self.target

    def __str__(self):
        goal = "" if self.target is None else f"{'met' if self.met else 'MISSED'} {self.target:g}"
        return f"  {self.what:<52} {self.value:>7.2f} {self.unit:<4} {goal:<11} {self.detail}"


def ratio(what, ours, theirs, target=None, unit="ms"):
    """A row for two times, in seconds."""
    scale = {"ms": 1000, "s": 1}[unit]
    detail = f"{ours * scale:.1f} against {theirs * scale:.1f} {unit}"
    return Row(what, ours / theirs, target, detail)


@attrs.frozen
class Bench:
    folder: Path  # removed afterwards
    quick: bool = False
    runners: tuple[str, ...] = attrs.field(default=(), converter=tuple)

    def project(self, files=None):
        """A new repository. Its engine keeps its cache and temporary files beside it."""
        project = Project(Path(tempfile.mkdtemp(dir=self.folder)), files)
        (project.root / "tmp").mkdir()
        project.env["TMPDIR"] = str(project.root / "tmp")
        return project


@attrs.frozen
class Cost:
    """In seconds and bytes."""

    wall: float
    cpu: float  # of every process in the tree
    own_cpu: float  # of the first process alone
    peak_memory: int  # the same


def measure(argv, *, watch=None, every=0.25, expect=0, **options):
    """Run a command to its end. `watch` is called with its `psutil.Process` while it runs.

    The kernel adds a process's CPU to its parent's only if the parent waits for it. A sandbox's
    first process waits for all the others, even those that it kills, and the engine waits for it.
    """
    with tempfile.TemporaryFile() as output:
        began, peak = time.perf_counter(), 0
        child = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
        )
        process, ended = psutil.Process(child.pid), os.pidfd_open(child.pid)
        try:
            while not select.select([ended], [], [], every)[0]:
                peak = max(peak, _peak_memory(child.pid))
                if watch:
                    watch(process)
            wall, own = time.perf_counter() - began, process.cpu_times()
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        finally:
            os.close(ended)
            child.kill()
            child.wait()
        output.seek(max(0, output.seek(0, os.SEEK_END) - 4000))
        assert child.returncode == expect, output.read().decode(errors="replace")
    return Cost(wall, usage.ru_utime + usage.ru_stime, own.user + own.system, peak)


def measure_engine(project, *arguments, **options):
    return measure([ENGINE, *arguments], cwd=project.path, env=project.env, **options)


def measure_run(project, mission, *flags, **options):
    """The cost of `engine run` on a mission file, and what the run left."""
    cost = measure_engine(project, "run", mission, "--out", project.new_out(), *flags, **options)
    return cost, Ran(options.get("expect", 0), "", "", project.out)


def medians(*trials, repeats):
    """The median `Cost` of each function. They take turns, so that all meet the same load."""
    rounds = [[attrs.astuple(trial()) for trial in trials] for _ in range(repeats)]
    return [
        Cost(*map(statistics.median, zip(*costs, strict=True)))
        for costs in zip(*rounds, strict=True)
    ]


def _peak_memory(pid):
    """`ru_maxrss` would not do: it starts at the size of the parent."""
    _, _, rest = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")
    return int(rest.split()[0]) * 1024 if rest else 0
