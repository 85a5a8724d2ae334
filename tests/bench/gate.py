"""What the gate costs on a suite of 10 seconds, against the plain test command."""

import os
import shutil

import attrs

from engine.journal.codec import time_of
from tests.bench.meter import Row, measure, measure_engine, ratio
from tests.bench.suites import CORES, SUITES
from tests.engine.gate.kit import writes

AS_INIT_WRITES = {"waivers": "approve"}
_PART = 1  # the one that is changed


@attrs.frozen
class _Spent:
    """By the gate, and by the whole command that it was a part of."""

    wall: float
    cpu: float
    command_wall: float
    command_cpu: float


def rows(bench):
    for runner in bench.runners:
        suite = attrs.evolve(SUITES[runner], parts=3) if bench.quick else SUITES[runner]
        for kind in ("computing",) if bench.quick else ("waiting", "computing"):
            print(f" {runner}, {kind} (load {os.getloadavg()[0]:.1f})", flush=True)
            project = suite.project(bench, kind, seconds=0.5 if bench.quick else 10)
            yield from _rows_of(project, suite)


def _rows_of(project, suite):
    change = suite.fix_with_a_test(_PART)
    fresh, again = _plain(project, suite, change)
    keys = {"checks": [suite.command], "tests": AS_INIT_WRITES}

    project.git("switch", "-qc", "change")
    project.commit(change)
    review = ("review", project.mission(**keys), "--base", "main")
    unknown = _spent(project, review, since="run.started", shows="fail_to_pass")
    project.git("switch", "-q", "main")
    has_spare_core = fresh.cpu / fresh.wall < 0.6 * CORES
    what = "base unknown: time" if has_spare_core else "base unknown, no core to spare: time"
    yield ratio(what, unknown.wall, fresh.wall, 1.5 if has_spare_core else None, "s")
    yield ratio("base unknown: CPU", unknown.cpu, fresh.cpu, 2.25, "s")

    run = ("run", project.mission(writes(change), **keys))
    known = _spent(project, run, since="attempt.saved", shows="fail_to_pass")
    assert _first(project, "check.ended")["cached"]
    yield ratio("base known: time", known.wall, again.wall, 1.25, "s")
    yield ratio("base known: CPU", known.cpu, again.cpu, 1.25, "s")
    yield Row("  the rest of the command: time", known.command_wall - known.wall, unit="s")
    yield Row("  the rest of the command: CPU", known.command_cpu - known.cpu, unit="s")

    if suite.is_compiled:
        run = ("run", project.mission(writes(suite.fix(_PART)), **keys))
        second = _spent(project, run, since="attempt.saved", shows="checked")
        yield ratio("a second check: time", second.wall, again.wall, 1.5, "s")
        yield ratio("a second check: CPU", second.cpu, again.cpu, 1.5, "s")


def _plain(project, suite, change):
    """The command in a fresh copy with an empty HOME, and then again there after the change."""
    copy = shutil.copytree(project.path, project.root / "plain", symlinks=True)
    (home := project.root / "plain-home").mkdir()
    options = {"cwd": copy, "env": project.env | {"HOME": str(home), "CI": "true"}}
    fresh = measure(["sh", "-c", suite.command], **options)
    for path, text in change.items():
        (copy / path).write_text(text)
    return fresh, measure(["sh", "-c", suite.command], **options)


def _spent(project, arguments, *, since, shows):
    """Run the engine. The gate lasts from that event until the attempt has ended."""
    out, cpu_at = project.new_out(), {}

    def note_cpu(engine):
        # This has the engine's ended children too, and none is running at these two events.
        for event in project.events():
            if event["type"] not in cpu_at:
                cpu_at[event["type"]] = sum(engine.cpu_times()[:4])

    command = measure_engine(project, *arguments, "--out", out, watch=note_cpu, every=0.025)
    assert shows in (out / "result.json").read_text()
    began, ended = (time_of(_first(project, kind)) for kind in (since, "attempt.ended"))
    cpu = cpu_at.get("attempt.ended", command.cpu) - cpu_at[since]
    return _Spent(ended - began, cpu, command.wall, command.cpu)


def _first(project, kind):
    return next(event for event in project.events() if event["type"] == kind)
