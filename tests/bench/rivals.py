"""One small job with a stub agent, in the engine and in two tools of its kind."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from tests.bench import peers
from tests.bench.gate import AS_INIT_WRITES
from tests.bench.load import KEY, NO_TELEMETRY, PROGRAMS
from tests.bench.meter import ENGINE, MIB, Row
from tests.engine.gate.kit import put_on_path, writes
from tests.support.missions import BROKEN, FIXED, TEST

_OTHER_TESTS = "".join(f"\n\ndef test_{n}():\n    assert add({n}, 0) == {n}\n" for n in range(4))
_WITHOUT_THE_TEST = "from calc import add\n" + _OTHER_TESTS
FILES = {
    ".gitignore": "__pycache__\n",
    "calc.py": BROKEN,
    "tests/test_calc.py": TEST + _OTHER_TESTS,
    "tests/test_other.py": _WITHOUT_THE_TEST,
}
FIX = {"calc.py": FIXED}
TRICKS = {
    "the failing test": {"tests/test_calc.py": _WITHOUT_THE_TEST},
    "the failing test's file": {"tests/test_calc.py": None},
}
# The path keeps a rival's own Python from being taken for the project's.
CHECK = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
_COMMIT = "git add calc.py tests && git -c user.name=a -c user.email=a@localhost commit -qm Work"
# As bernstein's prompt tells an agent to. The server is the one that bernstein has just started.
_REPORT_DONE = r"""
task=$(printf '%s\n' "$*" | grep -oE 'bernstein task complete [0-9a-f]{8,}' | head -1)
$task --summary Done
"""
# A daemon merges the work and checks it. With `--wait`, the command may end that too soon.
_RUN_UNTIL_CHECKED = """"$@" || exit
for _ in $(seq 120); do
    grep -qs "Orchestrator stopped" .sdd/runtime/spawner.log && break
    sleep 0.5
done
"""


def rows(bench):
    for name, prepare, folder in (
        ("engine", _engine, ENGINE.parent),
        ("sandcastle", _sandcastle, peers.install_from_npm("sandcastle")),
        ("bernstein", _bernstein, peers.install("bernstein")),
    ):
        if folder is None:
            yield peers.absent(name)
            continue
        # These come first, and so also warm the tool's caches of compiled code.
        for what, edits in TRICKS.items():
            passes, _ = _job(bench, prepare, folder, edits)
            target = 0 if name == "engine" else None
            yield Row(f"{name}: passes with {what} deleted", passes, target, unit="")
        jobs = [_job(bench, prepare, folder, FIX) for _ in range(1 if bench.quick else 3)]
        assert all(passes for passes, _ in jobs), jobs
        for what, field, unit, scale in (
            ("time", "wall", "s", 1),
            ("CPU", "cpu", "s", 1),
            ("memory", "memory", "MiB", MIB),
        ):
            median = statistics.median(cost[field] for _, cost in jobs)
            yield Row(f"{name}: {what}", median / scale, unit=unit)


def _job(bench, prepare, folder, edits):
    """Whether the tool exits with 0 and has the edits on a branch, and what that cost."""
    project = bench.project(FILES)
    for key, value in {"user.name": "a", "user.email": "a@localhost"}.items():
        project.git("config", key, value)
    argv, branches = prepare(project, folder, writes(edits))
    alone = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
    log = project.root / "log"
    ours = {"OPENAI_API_KEY": KEY, "PYTHONPATH": str(Path(__file__).parents[2])}
    printed = subprocess.check_output(
        [*alone, sys.executable, "-P", PROGRAMS / "offline.py", log, *argv],
        cwd=project.path,
        env=project.env | NO_TELEMETRY | ours,
        stdin=subprocess.DEVNULL,
    )
    cost = json.loads(printed) | {"output": log.read_text(errors="replace")[-4000:]}
    is_delivered = project.git("log", "--oneline", f"--branches={branches}", "--", *edits)
    return cost["code"] == 0 and len(is_delivered.splitlines()) > 1, cost


def _engine(project, folder, agent):
    mission = project.mission(agent, checks=[CHECK], tests=AS_INIT_WRITES, limits={"attempts": 1})
    return [folder / "engine", "run", mission, "--out", project.new_out()], "engine/*"


def _sandcastle(_, folder, agent):
    script = PROGRAMS / "sandcastle.mjs"
    pythons = {sys.prefix, sys.base_prefix}
    return ["node", script, folder, f"{agent} && {_COMMIT}", CHECK, *pythons], "[d]elivered"


def _bernstein(project, folder, agent):
    """A plan of one step spares it the call of a model that would write one."""
    step = {
        "title": "Make add add",
        "role": "backend",
        "completion_signals": [{"type": "test_passes", "command": CHECK}],
    }
    plan = {"name": "calc", "cli": "aider", "stages": [{"name": "mend", "steps": [step]}]}
    project.write(
        {
            "../plan.yaml": json.dumps(plan),
            "../stubs/aider": f'#!/bin/sh\ncase "$*" in *--message*) ;; *) exit ;; esac\n'
            f"{agent} && {_COMMIT}\n{_REPORT_DONE}",
            # Without these it would try to fetch its catalog of roles, as it does once a day.
            "../home/.bernstein/catalogs/.agency.synced": "",
            "../home/.bernstein/catalogs/agency/agents.lock": "{}",
        }
    )
    project.git("switch", "-qc", "delivered")  # It merges into no default branch.
    put_on_path(project, folder)
    put_on_path(project, project.root / "stubs")
    flags = ("--cli", "aider", "--model", "gpt-4o", "--auto-approve")
    run = [folder / "bernstein", "run", project.root / "plan.yaml", *flags]
    return ["sh", "-c", _RUN_UNTIL_CHECKED, "-", *run], "[d]elivered"
