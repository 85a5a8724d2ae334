"""Kills the engine at random instants, resumes it, and compares with an undisturbed run.

python -m tests.bench.crashes [KILLS] [SEED] [revision]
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
    asked = re.search(r"# Your task\s+Make <(\w)>", request.text)
    name = asked[1] if asked else "a"  # which also resolves a conflict in the index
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


def first_run(project, keys):
    """Return what starts the run under trial."""
    return lambda: project.start_run(**keys)


def revision(project, keys):
    """Return what starts a revision with a text, a conflict with main, and work to gate again."""
    typo = [TASKS[0] | {"for_each": ["a"]}, TASKS[1] | {"checks": ["test -f dd"]}]
    parent = project.run(**keys | {"tasks": typo})
    assert parent.code == 1, parent
    project.commit({"index": "b\n"})
    mended = project.mission(**keys | {"tasks": [typo[0], TASKS[1]]})
    flags = ("Make <c>.", "--merge", "main", "--mission", mended, "--out", project.new_out())
    return lambda: project.start("revise", parent.folder, *flags)


def trial(root, kind, dice=None, longest=0.0):
    """One mission, killed within `longest` seconds of each start until it has been killed thrice.

    Returns the delivered tree, the number of kills, and the seconds that it took.
    """
    project, kills = Project(root, {"README": ""}), 0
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
        start = kind(project, keys)
        process, began = start(), time.monotonic()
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
            process = project.start("resume", project.out) if begun else start()
        ran = project.finish(process)
        billed = (
            server.billed.input * PRICE["input"] + server.billed.output * PRICE["output"]
        ) / 1e6

    assert ran.code == 0, ran
    events = ran.events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert billed <= ran.result["chain_usage"]["cost_usd"] + 1e-9
    assert ran.result["usage"]["cost_usd"] <= CAP
    merged = set()
    for event in events:
        assert event["type"] != "session.started" or event.get("task") not in merged
        merged.update(event.get("commits", ()))
    assert not processes_of(project)
    assert not list(root.glob("home/.cache/*/work/*/tasks/*"))
    assert project.git("branch", "--list", "engine/*").split() == [ran.branch]
    project.git("fsck", "--strict")
    return project.git("rev-parse", f"{ran.branch}^{{tree}}"), kills, time.monotonic() - began


def crash(root, wanted, seed, kind=first_run):
    """Make at least so many kills. Returns the numbers of missions and of kills."""
    tree, _, seconds = trial(root / "undisturbed", kind)
    dice, kills, missions = random.Random(seed), 0, 0
    while kills < wanted:
        missions += 1
        delivered, made, _ = trial(root / str(missions), kind, dice, seconds * dice.uniform(0.3, 1))
        assert delivered == tree
        kills += made
    return missions, kills


if __name__ == "__main__":
    wanted, seed, kind = [*sys.argv[1:], *["200", "1", "run"][len(sys.argv) - 1 :]]
    folder = Path(tempfile.mkdtemp(prefix="crashes-"))
    print(f"in {folder}, which stays if a trial fails")
    missions, kills = crash(
        folder, int(wanted), int(seed), revision if kind == "revision" else first_run
    )
    shutil.rmtree(folder)
    print(f"{kills} kills over {missions} missions: each delivered the undisturbed run's tree")
