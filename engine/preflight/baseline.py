"""The mission tried on the base, before any model is called."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath

import attrs

from engine import runners
from engine.checks.ahead import running_ahead
from engine.checks.bound import BoundCheck, bind_checks, setup_for, without_final
from engine.checks.result import CheckResult
from engine.checks.run import CheckRun
from engine.gate.context import JobContext
from engine.preflight.declared import declared_packages
from engine.preflight.imports import ensure_checks_import_the_commit, find_installed
from engine.preflight.obstacles import NO_TEST_FOUND, Obstacle, find_obstacle
from engine.preflight.programs import NOT_FOUND, probe_programs
from engine.text import listing, one_line, tail
from missions import Mission, MissionError, Tests

_CANNOT_START = (126, 127)
_STRICT_ABOUT_TESTS = (Tests(), Tests(waivers="never"))
_UNNOTICED = (
    "so tests that stop running may go unnoticed. Have it write JUnit XML, and name that in "
    "`junit`."
)
_UNKNOWN_REF = re.compile(
    r"(?m)^fatal: (?:ambiguous argument|bad revision|Not a valid object name) '?([^\s':]+)"
)


async def try_the_base(
    context: JobContext, ignored: Sequence[str], recorded: Collection[str] = ()
) -> None:
    """Try the setup, the programs and the checks on the base, and record how the checks do there.

    Raise MissionError for whatever would fail however good the work was. `recorded` names the
    checks whose results the journal has already.
    """
    mission, workspace, base = context.mission, context.workspace, context.base
    async with workspace.checkout(base, setup_for(mission)) as checkout:
        final = [check for check in mission.checks if check.when]  # They may never run there.
        await probe_programs(context.roles, workspace.policies, checkout, checks=final)
        installed = await find_installed(mission, workspace, base, checkout)

    faults = [
        mission.fault(("tasks", index, "setup"), f"on the base, {fault}")
        for index, task in enumerate(mission.tasks)
        if task.setup and not task.needs and not task.for_each
        if (fault := await workspace.setup_fault(base, setup_for(mission, task)))
    ]
    if faults:
        raise MissionError(faults)
    runner, bound_checks = context.checker.runner, _bind_for_the_base(mission)
    carried = {item.path for item in workspace.policies.carried}
    left_behind = [path.rstrip("/") for path in ignored if path.rstrip("/") not in carried]
    early = without_final(bound_checks)
    async with running_ahead(runner, early[1:], base, may_be_cached=True):
        for bound in early:
            is_recorded = bound.check.name in recorded
            if why := await _try_check(context, bound, left_behind, is_recorded=is_recorded):
                faults.append(mission.fault(("checks", mission.checks.index(bound.check)), why))
    if faults:
        raise MissionError(faults)
    await ensure_checks_import_the_commit(installed, bound_checks, mission, workspace, runner, base)


def _bind_for_the_base(mission: Mission) -> Sequence[BoundCheck]:
    """Return the mission's checks, after the setup that they will have at the gate."""
    is_sole = len(mission.tasks) == 1 and not mission.tasks[0].for_each
    every = bind_checks(mission, mission.tasks if is_sole else [], sole=is_sole)
    return [bound for bound in every if bound.owner is None]


async def _try_check(
    context: JobContext, bound: BoundCheck, left_behind: Sequence[str], *, is_recorded: bool
) -> str | None:
    """Run one check on the base, and return why the mission must be refused, if it must."""
    checker, recorder, mission = context.checker, context.recorder, context.mission
    if not is_recorded:
        await recorder.post(checker.starting(bound, None, "base", context.base))
    result = await checker.result_on_base(bound)
    run, obstacle = result.run, await _obstacle(context, result)
    event = result.event(bound, None, "base", context.base)
    if event.holdout and event.code == "tests_failed":  # No attempt has earned their names.
        event = attrs.evolve(event, reason="some of its tests failed", output="")
    if not is_recorded or run.source == "now":
        await recorder.record(attrs.evolve(event, obstacle=obstacle.text if obstacle else ""))

    if run.exit_code is None or run.exit_code in _CANNOT_START:
        checker.runner.forget_failure(bound, run)  # A resume may find the machine mended.
        return _cannot_start(bound, run)
    if obstacle and obstacle.is_refused and mission.strict_base:
        checker.runner.forget_failure(bound, run)
        return _cannot_run(bound, run, obstacle)
    for warning in _warnings(mission, bound, result, obstacle, left_behind):
        recorder.warn(f"The check `{bound.label}` {warning}")
    return None


async def _obstacle(context: JobContext, result: CheckResult) -> Obstacle | None:
    if result.failure is None:
        return None
    files = await context.store.files(context.base)
    return find_obstacle(result.run, files, await declared_packages(context.store, files))


def _cannot_run(bound: BoundCheck, run: CheckRun, obstacle: Obstacle) -> str:
    lines = (
        f"the check `{bound.label}` {obstacle.text}",
        "If that is the very fault to mend, take `strict_base` out of the mission.",
        tail(run.output, 1000).strip(),
    )
    return "\n".join(filter(None, lines))


def _warnings(
    mission: Mission,
    bound: BoundCheck,
    result: CheckResult,
    obstacle: Obstacle | None,
    left_behind: Sequence[str],
) -> Iterator[str]:
    """Yield what is doubtful about a check's run on the base, each to follow the check's name."""
    check, run = bound.check, result.run
    is_strict = mission.tests in _STRICT_ABOUT_TESTS
    lacks_first_tests = is_strict and run.report_expected and not run.ran_tests
    for name in run.unread:
        yield f"runs `{one_line(run.mask(name))}`, whose tests the engine cannot read, {_UNNOTICED}"
    if not result.failure and (ref := _UNKNOWN_REF.search(run.output)):
        yield (
            f"passes on the base, though git does not know `{one_line(ref[1])}`, so it may check "
            "nothing. Fetch that ref, or mend its name."
        )
    if result.failure and (needed := _ignored_but_named(run.output, left_behind)):
        yield (
            "fails on the base, and its output names what git ignores. If checkouts need it, add "
            f"to the mission: carry: [{listing(needed)}]"
        )
    elif obstacle and not (obstacle is NO_TEST_FOUND and lacks_first_tests):
        yield obstacle.text
    elif check.allow_preexisting and run.failed and run.report_problem:
        yield (
            "does not run to its end on the base, so `allow_preexisting` can excuse nothing: "
            f"{run.report_problem}"
        )
    elif run.unread:
        return
    elif lacks_first_tests:
        other_remedy = "" if mission.tests.waivers else "set `tests.waivers`, or "
        yield (
            "runs no test on the base. If the first ones will need runner configuration, such as "
            f"a conftest.py, {other_remedy}name it in `tests.may_change`."
        )
    elif run.tests is None and not check.junit and runners.mentions_tests(check.run.text):
        yield f"gave no per-test report on the base, {_UNNOTICED}"


def _cannot_start(bound: BoundCheck, run: CheckRun) -> str:
    how = run.failure.reason if run.failure else f"cannot start (exit {run.exit_code})"
    remedy = "" if run.failure else f"\nInstall it in `setup`, or mend the command. {NOT_FOUND}"
    withheld = "It is held out, so its output goes to standard error, unless CI is set."
    output = tail(run.output, 1000).strip() or (withheld if bound.check.holdout else "")
    return f"on the base, the check `{bound.label}` {how}:\n{output}{remedy}"


def _ignored_but_named(output: str, ignored: Sequence[str]) -> list[str]:
    """The user's git-ignored files that an error in the output speaks of."""
    errors = re.findall(
        r"(?im)^.*(?:no module|no such file|not found|cannot (?:find|import|open)).*", output
    )
    words = set(re.findall(r"[\w-]+", " ".join(errors)))
    return [path for path in ignored if PurePosixPath(path).stem.lstrip(".") in words]
