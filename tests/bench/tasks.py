"""A trivial task, from checkout to merge, against a shell script with no sandbox."""

from functools import partial
from operator import attrgetter

from tests.bench.meter import measure, measure_run, medians, ratio

FILES = {f"src/part{n % 4}/file{n}.txt": f"{n}\n" * 50 for n in range(20)}
# Each adds a file, in folders of ten.
WORKER = 'mkdir -p "done/${ENGINE_ITEM%?}" && echo x > "done/${ENGINE_ITEM%?}/$ENGINE_ITEM"'
CHECK = "test -d src"
# It needs a lock, since worktrees share files. It shares `node_modules`, which costs it nothing.
SCRIPT = f"""set -e
export ENGINE_ITEM=$1
flock "$PLACE/lock" git worktree add -q --no-checkout --detach "$PLACE/$1"
cd "$PLACE/$1"
git reset -q --hard
if [ -d "$REPO/node_modules" ]; then ln -s "$REPO/node_modules" .; fi
{WORKER}
git add -A
git commit -qm "Task $1"
sh -c '{CHECK}'
flock "$PLACE/lock" git -C "$REPO" cherry-pick "$(git rev-parse HEAD)"
cd "$REPO"
rm -rf "$PLACE/$1"
flock "$PLACE/lock" git worktree prune
"""


def rows(bench):
    tasks = 20 if bench.quick else 100
    for parallel in (4,) if bench.quick else (1, 4):
        trials = [
            partial(_on_a_new_project, bench, run, count, parallel)
            for run in (run_engine, run_script)
            for count in (tasks, 1)
        ]
        ours, our_start, theirs, their_start = medians(*trials, repeats=1 if bench.quick else 3)
        for name, field in (("time", "wall"), ("CPU", "cpu")):
            what, of = f"a trivial task, {parallel} at once: {name}", attrgetter(field)
            net = (of(ours) - of(our_start), of(theirs) - of(their_start))
            yield ratio(what, *(cost / (tasks - 1) for cost in net), 6)
            yield ratio("  with the run's start and end", of(ours) / tasks, of(theirs) / tasks)


def _on_a_new_project(bench, run, tasks, parallel):
    return run(bench.project(FILES), tasks, parallel)


def run_engine(project, tasks, parallel):
    """The whole command is counted: its start, the final gate and the reports too."""
    mission = project.mission(
        WORKER,
        checks=[CHECK],
        tasks=[{"id": "t", "for_each": _items(tasks)}],
        limits={"parallel": parallel},
    )
    cost, ran = measure_run(project, mission)
    assert len(project.changed(ran.branch)) == tasks
    return cost


def run_script(project, tasks, parallel):
    place, base = project.root / "worktrees", project.git("rev-parse", "HEAD").strip()
    place.mkdir()
    (items := place / "items").write_text("\n".join(_items(tasks)))
    for key, value in {"user.name": "a", "user.email": "a@localhost", "gc.auto": "0"}.items():
        project.git("config", key, value)
    argv = ["xargs", "-a", items, "-n1", f"-P{parallel}", "sh", "-c", SCRIPT, "task"]
    env = {**project.env, "PLACE": str(place), "REPO": str(project.path)}
    cost = measure(argv, cwd=project.path, env=env)
    assert len(project.changed(base)) == tasks
    return cost


def _items(tasks):
    return [f"n{number:04}" for number in range(tasks)]
