"""CPU a turn and memory of `engine run`, beside a bare loop on the same libraries."""

import statistics
import sys
from contextlib import contextmanager

from tests.bench.load import PACE, PROGRAMS, URL, open_load
from tests.bench.load_server import FILES
from tests.bench.meter import ENGINE, MIB, Row, ratio
from tests.support.missions import read_lines

LOADS = ((40, (1, 11), 0), (100, (1, 11), 0), (20, (1, 4), PACE))  # sessions, stops and pace


def rows(bench):
    project = bench.project(FILES)
    floor = [sys.executable, PROGRAMS / "floor.py"]
    for sessions, stops, pace in LOADS[::2] if bench.quick else LOADS:
        with running_engine(project, sessions, stops, pace) as (engine, [ours]):
            if sessions == 100:
                yield from _memory(engine, sessions)
        least = cpu_of(floor, project, sessions, stops, pace)
        yield ratio(f"{describe(sessions, pace)}: the floor", ours, least)
    with running_engine(project, 4, (5, 15, 195, 205)) as (_, [early, _, late]):
        yield ratio("turn 200 against turn 10", late, early)


def describe(sessions, pace):
    return f"a turn, {sessions} sessions, {'paced' if pace else 'burst'}"


@contextmanager
def running_engine(project, sessions, stops, pace=0):
    """The engine's process, held at the last stop, and its CPU a turn for each stretch."""
    model = {"base_url": URL, "key_env": "OPENAI_API_KEY", "context": 10**6, "parallel": sessions}
    items = [str(number) for number in range(sessions)]
    mission = project.mission(
        checks=["true"],
        models={"load": model | {"price": {"input": 1, "output": 5}}},
        roles={"worker": {"model": "load", "max_turns": 1000}},
        tasks=[{"id": "read", "prompt": "Read on, number ${{ item }}.", "for_each": items}],
        limits={"parallel": sessions},
    )
    with open_load(project, sessions, stops, pace) as load:
        engine = load.start(ENGINE, "run", mission, "--out", project.new_out())
        costs = load.cpu_a_turn(engine)
        assert len(read_lines(project.out / "receipts.jsonl")) == sessions * stops[-1]
        yield engine, costs


def cpu_of(argv, project, sessions, stops, pace):
    with open_load(project, sessions, stops, pace) as load:
        return load.cpu_a_turn(load.start(*argv, URL, sessions))[0]


def _memory(engine, sessions):
    resident = engine.memory_info().rss / MIB
    yield Row(f"the engine's memory, {sessions} live sessions", resident, 120, "RSS", "MiB")
    trees = [[child, *child.children(recursive=True)] for child in engine.children()]
    sizes = [sum(each.memory_full_info().pss for each in tree) / MIB for tree in trees]
    detail = f"the largest PSS of {len(sizes)}; the median is {statistics.median(sizes):.1f}"
    yield Row("a sandbox's memory", max(sizes), None, detail, "MiB")
