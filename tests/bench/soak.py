"""1,000 tasks, 100 at once, on a server that fails one request in ten, with 1,024 open files."""

import random
import re
import resource
import statistics
from contextlib import suppress

import psutil

from tests.bench.meter import MIB, Row, measure_run
from tests.support.missions import command
from tests.support.model_server import ModelServer, Reply, Status, call

FAULTS = (
    Status(429, headers={"retry-after": "1"}),
    Status(500),
    Reply("Half of", fault="cut"),
    Reply("Half of", fault="stall"),
)
OPEN_FILES = 1024


def rows(bench):
    tasks, parallel, flood = (150, 100, 10**8) if bench.quick else (1000, 100, 10**9)
    project, watch, chance = bench.project(), _Watch(), random.Random(0)

    def answer(request):
        if chance.random() < 0.1:
            return chance.choice(FAULTS)
        if request.tool_results:
            return "Done."
        item = re.search(r"Write down (\d+)", request.text)[1]
        return call("run", command=f"mkdir -p done && echo {item} > done/{item}")

    items = [str(number) for number in range(1, tasks)]
    loud = command(f"yes 'Still at it.' | head -c {flood}; mkdir -p done; echo 0 > done/0")
    with ModelServer() as server:
        server.always("worker", answer)
        mission = project.mission(
            checks=["test -d done"],
            models={"worker": {"base_url": server.url, "parallel": parallel}},
            roles={"worker": {"model": "worker", "idle_timeout": 10}},
            tasks=[
                {"id": "early", "prompt": "Write down ${{ item }}.", "for_each": items[::2]},
                {"id": "loud", "prompt": "Talk.", "worker": loud},
                {"id": "late", "prompt": "Write down ${{ item }}.", "for_each": items[1::2]},
            ],
            limits={"parallel": parallel},
        )
        cost, ran = measure_run(project, mission, watch=watch, every=1, preexec_fn=_limit_files)

    lines = project.git("grep", "", ran.branch, "--", "done").splitlines()
    wrong = {f"{ran.branch}:done/{number}:{number}" for number in range(tasks)} ^ set(lines)
    retried = sum(len(receipt["attempts"]) - 1 for receipt in ran.receipts)
    story = f"{len(server.requests)} requests, {retried} retried, {cost.wall:.0f} s"
    yield Row(f"wrong results among {tasks:,} tasks", len(wrong), 0, story, "")
    early, late = watch.early_and_late(watch.memory)
    sizes = f"{late / MIB:.0f} against {early / MIB:.0f} MiB; peak {cost.peak_memory / MIB:.0f}"
    yield Row("memory, late against early", late / early, 1.3, sizes)
    early, late = watch.early_and_late(watch.descriptors)
    yield Row("most open files", max(watch.descriptors), OPEN_FILES, f"{early}, then {late}", "")
    yield Row("processes left", sum(each.is_running() for each in watch.processes), 0, unit="")
    folders = [*(project.root / "tmp").iterdir(), *project.root.glob("home/.cache/*/work/*")]
    yield Row("folders left", len(folders), 0, unit="")


class _Watch:
    def __init__(self):
        self.memory, self.descriptors, self.processes = [], [], set()

    def __call__(self, engine):
        with suppress(psutil.Error):
            self.memory.append(engine.memory_info().rss)
            self.descriptors.append(engine.num_fds())
            self.processes.update(engine.children(recursive=True))

    @staticmethod
    def early_and_late(samples):
        """The medians of the second and the fourth fifth of the run, when every slot is busy."""
        fifth = len(samples) // 5
        return [statistics.median_low(samples[n * fifth : (n + 1) * fifth]) for n in (1, 3)]


def _limit_files():
    """The hard limit too, so that the engine cannot get by through raising the soft one."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
