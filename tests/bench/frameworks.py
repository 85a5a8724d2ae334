"""CPU a turn of `engine run`, beside three agent frameworks."""

from tests.bench import peers
from tests.bench.load import PROGRAMS
from tests.bench.load_server import FILES
from tests.bench.meter import ratio
from tests.bench.sessions import LOADS, cpu_of, describe, running_engine

FRAMEWORKS = ("openai-agents", "pydantic-ai", "langgraph")


def rows(bench):
    project = bench.project(FILES)
    folders = {name: peers.install(name) for name in FRAMEWORKS}
    for sessions, _, pace in LOADS[:1] if bench.quick else LOADS:
        with running_engine(project, sessions, peers.STOPS, pace) as (_, [ours]):
            pass
        for name, folder in folders.items():
            what = f"{describe(sessions, pace)}: {name}"
            if folder is None:
                yield peers.absent(what)
                continue
            argv = [folder / "python", PROGRAMS / "agent.py", name]
            theirs = cpu_of(argv, project, sessions, peers.STOPS, pace)
            has_target = name == "openai-agents" and not pace
            yield ratio(what, ours, theirs, 0.5 if has_target else None)
