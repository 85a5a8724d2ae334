"""CPU a turn and memory of `engine run`, beside a bare loop and three agent frameworks."""

import statistics
import sys
from contextlib import contextmanager

from tests.bench import peers
from tests.bench.load import PACE, PROGRAMS, URL, open_load
from tests.bench.load_server import FILES
from tests.bench.meter import ENGINE, MIB, Row, ratio
from tests.support.missions import read_lines

FRAMEWORKS = ("openai-agents", "pydantic-ai", "langgraph")


def rows(bench):
    project = bench.project(FILES)
    floor = [sys.executable, PROGRAMS / "floor.py"]
    loads = [(10, (1, 11), 0)] if bench.quick else [(40, (1, 11), 0), (100, (1, 11), 0)]
    for sessions, stops, pace in [*loads, (20, (1, 4), PACE)]:
        what = f"a turn, {sessions} sessions, {'paced' if pace else 'burst'}"
        with running_engine(project, sessions, stops, pace) as (engine, [ours]):
            memory = list(_memory(engine, sessions)) if sessions == 100 else []
        least = _cpu_of(floor, project, sessions, stops, pace)
        yield ratio(f"{what}: the floor", ours, least, 1 if pace else 2)
        for name in () if bench.quick else FRAMEWORKS:
            if (folder := peers.install(name)) is None:
                yield peers.absent(f"{what}: {name}")
                continue
            argv = [folder / "python", PROGRAMS / "frameworks.py", name]
            # A turn costs them no less later on, so fewer turns only save time.
            theirs = _cpu_of(argv, project, sessions, (1, 3 if pace else 4), pace)
            yield ratio(f"{what}: {name}", ours, theirs, None if pace else 0.33)
        yield from memory
    with running_engine(project, 10, (5, 15, 195, 205)) as (_, [early, _, late]):
        yield ratio("turn 200 against turn 10", late, early, 2)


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


def _cpu_of(argv, project, sessions, stops, pace):
    with open_load(project, sessions, stops, pace) as load:
        return load.cpu_a_turn(load.start(*argv, URL, sessions))[0]


def _memory(engine, sessions):
    resident = engine.memory_info().rss / MIB
    yield Row(f"the engine's memory, {sessions} live sessions", resident, 100, "RSS", "MiB")
    trees = [[child, *child.children(recursive=True)] for child in engine.children()]
    sizes = [sum(each.memory_full_info().pss for each in tree) / MIB for tree in trees]
    detail = f"the largest PSS of {len(sizes)}; the median is {statistics.median(sizes):.1f}"
    yield Row("a sandbox's memory", max(sizes), 8, detail, "MiB")
