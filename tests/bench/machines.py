"""Throughput with one worker and with four, on tasks that wait, and the cost of a dispatch.

python -m tests.bench.machines [TASKS] [SECONDS]
"""

import statistics
import sys
import tempfile
from pathlib import Path

from engine.journal.codec import time_of
from tests.support.cluster import Fleet, TemporalServer
from tests.support.missions import Project


def fan_out(project, tasks, script, parallel, *flags):
    """The seconds from the first task's start to the last one's end, and those of each attempt."""
    ran = project.run(
        f"{script}; touch $ENGINE_ITEM",
        *flags,
        checks=["true"],
        tasks=[{"id": "t", "for_each": [str(number) for number in range(tasks)]}],
        limits={"parallel": parallel},
    )
    assert ran.code == 0, ran
    at = {(e["type"], e.get("task")): time_of(e) for e in ran.events()}
    whole = time_of(ran.events("task.ended")[-1]) - time_of(ran.events("task.started")[0])
    return whole, [at["attempt.ended", name] - at["attempt.started", name] for name in ran.tasks]


def main(tasks=16, seconds=15):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        project = Project(root)
        with TemporalServer(root / "temporal") as temporal, Fleet(project, temporal) as fleet:
            fleet.add_worker(slots=1)
            _, here = fan_out(project, 20, "true", 1)
            _, there = fan_out(project, 20, "true", 1, *fleet.flags)
            one, _ = fan_out(project, tasks, f"sleep {seconds}", 1, *fleet.flags)
            for _ in range(3):
                fleet.add_worker(slots=1)
            four, _ = fan_out(project, tasks, f"sleep {seconds}", 4, *fleet.flags)
    here, there = statistics.median(here), statistics.median(there)
    print(f"{tasks} tasks that wait {seconds} s: {one:.1f} s on one worker, {four:.1f} s on four")
    print(f"throughput with four: {one / four:.2f} times that with one")
    print(f"an empty attempt: {here * 1000:.0f} ms here, {there * 1000:.0f} ms on a worker")
    print(f"a dispatch: {(there - here) * 1000:.0f} ms")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
