"""How often a suite runs, and dependencies are installed. Counts need no long suite."""

import attrs

from tests.bench.gate import AS_INIT_WRITES
from tests.bench.meter import Row
from tests.bench.suites import SUITES, TESTS_A_FILE
from tests.engine.gate.kit import writes
from tests.support.missions import command, says

_TASKS = 3
_UNTOUCHED = str(_TASKS)  # the part that no task changes, whose tests only a whole run has


def rows(bench):
    for runner in bench.runners:
        (shared := bench.folder / runner).mkdir()
        for row in _rows_of(bench, attrs.evolve(SUITES[runner], parts=_TASKS + 1), shared):
            yield attrs.evolve(row, what=f"{runner}: {row.what}", unit="")


def _rows_of(bench, suite, shared):
    (tally := shared / "tally").touch()

    def take():
        lines = tally.read_text().split()
        tally.write_text("")
        return lines

    project = suite.project(bench, "counting", tally=tally)
    project.commit({"packages.lock": "1\n"})
    keys = {
        "checks": [suite.command],
        "tests": AS_INIT_WRITES,
        "dependencies": {"files": ["packages.lock"], "install": f"echo install >> {tally}"},
        "sandbox": {"write": [str(shared)]},
    }

    ran = project.run(tasks=[_task(suite, part) for part in range(_TASKS)], worker="false", **keys)
    assert ran.code == 0, ran
    lines = take()
    whole_runs = lines.count(_UNTOUCHED) / TESTS_A_FILE
    yield Row(f"whole runs for {_TASKS} chained tasks", whole_runs, _TASKS + 1)
    yield Row("installs in that run", lines.count("install"), 1)

    judge = command(f"test -e {shared}/up && {says('pass')}")
    roles = {"validator": judge, "confirmer": "none"}
    ran = project.run(writes(suite.fix_with_a_test(0)), roles=roles, **keys)
    assert ran.code == 3, ran
    yield Row("installs in the next run", take().count("install"), 0)

    (shared / "up").touch()
    ran = project.resume()
    assert ran.code == 0, ran
    yield Row("tests and installs that its resume runs again", len(take()), 0)


def _task(suite, part):
    worker = command(writes(suite.fix_with_a_test(part)))
    needs = [f"part{part - 1}"] if part else []
    return {"id": f"part{part}", "prompt": "Mend it.", "needs": needs, "worker": worker}
