"""What a task costs in a large run, against a small one."""

from tests.bench.meter import MIB, Row, measure_run, ratio

# The tree stays the same size, so that only the number of tasks differs.
FILES = {f"src/{number:02}.txt": "\n" for number in range(50)}
WORKER = "echo $ENGINE_ITEM > src/$(printf %02d $((ENGINE_ITEM % 50))).txt"


def rows(bench):
    few, *larger = (20, 200) if bench.quick else (50, 500, 5000)
    # Without the cost of starting, which would flatter the larger runs.
    start, small = _run(bench, 2), _run(bench, few)
    each = (small.cpu - start.cpu) / (few - 2)
    for tasks in larger:
        cost = _run(bench, tasks)
        what = f"at {tasks:,} tasks, against {few}"
        yield ratio(f"CPU a task {what}", (cost.cpu - start.cpu) / (tasks - 2), each, 1.3)
        sizes = f"{cost.peak_memory / MIB:.0f} against {small.peak_memory / MIB:.0f} MiB"
        yield Row(f"memory {what}", cost.peak_memory / small.peak_memory, tasks / few, sizes)


def _run(bench, tasks):
    project = bench.project(FILES)
    fan_out = {"id": "t", "for_each": [str(number) for number in range(tasks)]}
    cost, ran = measure_run(project, project.mission(WORKER, checks=["true"], tasks=[fan_out]))
    assert list(ran.statuses.values()) == ["passed"] * tasks
    return cost
