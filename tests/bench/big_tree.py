"""The trivial task on 50,000 files, with 500 MB in `node_modules`."""

import os

from tests.bench.meter import ratio
from tests.bench.tasks import run_engine, run_script


def rows(bench):
    files, megabytes, tasks = (5_000, 50, 8) if bench.quick else (50_000, 500, 16)
    project = bench.project({})
    project.git("config", "gc.auto", "0")
    project.commit(
        {".gitignore": "node_modules\n"}
        | {f"src/{n // 1000}/{n // 25}/{n}.js": f"// {n}\n" * 100 for n in range(files)}
    )
    project.git("gc", "-q")
    for number in range(megabytes * 50):
        path = project.path / f"node_modules/{number // 25}/{number}.js"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(20_000))
    os.sync()
    ours = run_engine(project, tasks, 2)
    os.sync()
    theirs = run_script(project, tasks, 2)
    yield ratio(f"a task on {files:,} files: time", ours.wall / tasks, theirs.wall / tasks)
    yield ratio(f"a task on {files:,} files: CPU", ours.cpu / tasks, theirs.cpu / tasks)
