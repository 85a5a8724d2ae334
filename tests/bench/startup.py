"""The commands that should feel instant: `check`, and `status` on a short and a long journal."""

import json
import sys

from tests.bench.meter import measure, measure_engine, measure_run, medians, ratio
from tests.support.missions import FIX, PASS, read_lines
from tests.support.model_server import ModelServer, call

IMPORTS = "import trio, httpx, attrs, cattrs, yaml"
PARSE = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


def rows(bench):
    project, repeats = bench.project(), 3 if bench.quick else 15
    with ModelServer() as server:
        server.queue("worker", *[call("read_file", path="calc.py")] * 2, FIX, "Done.")
        server.always("*", PASS)
        roles = {name: {"model": name} for name in ("worker", "validator", "confirmer")}
        mission = project.mission(models=server, roles=roles)
        _, ran = measure_run(project, mission)
        imports, check, status = medians(
            lambda: measure([sys.executable, "-c", IMPORTS], env=project.env),
            lambda: measure_engine(project, "check", mission),
            lambda: measure_engine(project, "status", ran.folder),
            repeats=repeats,
        )
    yield ratio("engine check", check.wall, imports.wall)
    yield ratio("engine status", status.wall, imports.wall)

    events = _lengthen(journal := ran.folder / "events.jsonl", 200_000)
    parse, status = medians(
        lambda: measure([sys.executable, "-c", PARSE, journal], env=project.env),
        lambda: measure_engine(project, "status", ran.folder),
        repeats=1 if bench.quick else 5,
    )
    yield ratio(f"engine status on {events:,} events", status.wall, parse.wall)


def _lengthen(journal, events):
    """Make it the journal of a run in which thousands of tasks went as its one task did."""
    records = read_lines(journal)
    kinds = [record["type"] for record in records]
    first, last = kinds.index("task.started"), kinds.index("task.ended")
    opening, story = records[:first], json.dumps(records[first : last + 1])
    names = [f"t{number}" for number in range(events // (last + 1 - first) + 1)]
    added = opening[kinds.index("tasks.added")]
    added["tasks"] = [{**added["tasks"][0], "id": name} for name in names]
    retold = (
        story.replace('"main"', f'"{name}"').replace('"session": "', f'"session": "{name}-')
        for name in names
    )
    lines = [*opening, *(record for each in retold for record in json.loads(each))]
    with journal.open("w") as file:
        for number, record in enumerate(lines, 1):
            print(json.dumps(record | {"seq": number}, separators=(",", ":")), file=file)
    return len(lines)
