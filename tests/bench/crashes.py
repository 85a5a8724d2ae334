"""Kills the engine at random instants, resumes it, and compares with an undisturbed run.

python -m tests.bench.crashes [KILLS] [SEED]
"""

import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.missions import PASS, Project, wait_until
from tests.support.model_server import ModelServer, Reply, Tokens, call

PRICE = {"input": 1, "output": 100}
CAP = 2.0
TASKS = [
    {
        "id": "part",
        "for_each": ["a", "b", "c"],
        "prompt": "Make <${{ item }}>.",
        "checks": ["test -f ${{ item }}"],
    },
    {"id": "last", "needs": "part", "prompt": "Make <d>.", "checks": ["test -f d"]},
]


def worker(request):
    """Takes the next step, or again the one that was interrupted, as a model would."""
    name = re.search(r"Make <(\w)>", request.text)[1]
    turn = sum("interrupted" not in result for result in request.tool_results)
    entries = f"{{ grep -hs '^[a-d]$' index; echo {name}; }}"
    steps = [
        call("write_file", path=name, content=f"{name}\n"),
        call("run", command=f"{entries} | sort -u > .git/new && mv .git/new index"),
    ]
    return Reply(calls=steps[turn : turn + 1], text="Working.", usage=Tokens(100, 100), delay=0.05)


def processes_of(project):
    home = project.env["HOME"]
    listed = psutil.process_iter(["cmdline", "cwd"])
    return [
        p for p in listed if home in " ".join([*(p.info["cmdline"] or ()), p.info["cwd"] or ""])
    ]


def trial(root, dice=None, longest=0.0):
    """One mission, killed within `longest` seconds of each start until it has been killed thrice.

    Returns the delivered tree, the number of kills, and the seconds that it took.
    """
    project, kills, began = Project(root, {"README": ""}), 0, time.monotonic()
    with ModelServer() as server:
        server.always("worker", worker)
        server.always("judge", Reply(calls=[PASS], usage=Tokens(100, 100), delay=0.05))
        entry = {"base_url": server.url, "price": PRICE, "max_output": 100}
        keys = {
            "models": {"worker": entry, "judge": entry},
            "roles": {"worker": {"model": "worker"}, "validator": {"model": "judge"}},
            "checks": ["test -f README"],
            "tasks": TASKS,
            "limits": {"cost": CAP, "attempts": 1},
        }
        process = project.start_run(**keys)
        while dice and kills < 3:
            try:
                process.wait(dice.uniform(0, longest))
                break
            except subprocess.TimeoutExpired:
                process.kill()
                process.communicate()
            kills += 1
            wait_until(lambda: not processes_of(project))
            journal = project.out / "events.jsonl"
            begun = journal.exists() and b"\n" in journal.read_bytes()
            process = project.start("resume", project.out) if begun else project.start_run(**keys)
        ran = project.finish(process)
        billed = (
            server.billed.input * PRICE["input"] + server.billed.output * PRICE["output"]
        ) / 1e6

    assert ran.code == 0, ran
    events = ran.events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert billed <= ran.result["usage"]["cost_usd"] + 1e-9 <= CAP
    merged = set()
    for event in events:
        assert event["type"] != "session.started" or event.get("task") not in merged
        merged.update(event.get("commits", ()))
    assert not processes_of(project)
    assert not list(root.glob("home/.cache/*/work/*/tasks/*"))
    project.git("fsck", "--strict")
    return project.git("rev-parse", f"{ran.branch}^{{tree}}"), kills, time.monotonic() - began


def crash(root, wanted, seed):
    """Make at least so many kills. Returns the numbers of missions and of kills."""
    tree, _, seconds = trial(root / "undisturbed")
    dice, kills, missions = random.Random(seed), 0, 0
    while kills < wanted:
        missions += 1
        delivered, made, _ = trial(root / str(missions), dice, seconds * dice.uniform(0.3, 1))
        assert delivered == tree
        kills += made
    return missions, kills


if __name__ == "__main__":
    wanted, seed = (int(word) for word in [*sys.argv[1:], *["200", "1"][len(sys.argv) - 1 :]])
    folder = Path(tempfile.mkdtemp(prefix="crashes-"))
    print(f"in {folder}, which stays if a trial fails")
    missions, kills = crash(folder, wanted, seed)
    shutil.rmtree(folder)
    print(f"{kills} kills over {missions} missions: each delivered the undisturbed run's tree")
