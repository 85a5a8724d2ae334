"""What to change in the mission, where a run cannot pass under it or the gate refused the work."""

from collections.abc import Iterator

from engine.journal.events import CheckEnded
from engine.journal.failures import Code
from engine.journal.outcome import obstacles
from engine.journal.state import Evidence, RunState, TaskState
from engine.reports.evidence import changed_nothing
from engine.reports.standing_gates import standing_final_gate
from engine.text import one_line

_IF_OLD_TESTS_ARE_WRONG = (
    "If the goal makes an old test wrong, set `tests.waivers` in the mission to `judges` or "
    "`approve`, so that someone can allow the edit. Or name its file in `tests.may_change`."
)
# By a failure's code. The work may be right, and then only the mission can let it pass.
_IN_THE_MISSION: dict[Code | None, str] = {
    "old_tests_failed": _IF_OLD_TESTS_ARE_WRONG,
    "tests_vanished": _IF_OLD_TESTS_ARE_WRONG,
    "waiver_needed": (
        "`tests.waivers` is `never`. If the goal calls for this change to the checks, set it to "
        "`judges` or `approve`. Or name the files in `tests.may_change`."
    ),
    "waiver_refused": (
        "If the change to the checks is right, say in the goal that it is wanted. To rule on it "
        "yourself, set `tests.waivers` to `approve`. Or name the files in `tests.may_change`."
    ),
    "evidence_missing": (
        "For `fail_to_pass`, a test must fail without the change. If the worker wrote none, ask "
        "for one with `engine say`. If no check runs its new tests, give the mission one. If the "
        "goal changes no behaviour, as in a refactoring, take `fail_to_pass` out of `require`. "
        "For any other word, give the mission a check that can earn it."
    ),
    "check_timeout": (
        "If the check is only slow, raise its `timeout` in the mission. Its command must also end "
        "by itself, and not watch for changes."
    ),
    "worker_gave_up": (
        "If the worker is right, mend the goal, or the check or rule that is in its way. If it "
        "lacks only a fact or a decision, tell it with `engine say`, and try again."
    ),
}
# By the code of a run or a task that was left unjudged. A resume would meet these again.
_LASTING: dict[Code | None, str] = {
    "context_limit": "Split the task, or give the role a model with a larger context.",
    "diff_too_large": "Split the change, or give the judge a model with a larger context.",
    "mission_error": "Mend the fault in the mission.",
}
_IF_A_FAIL_WAS_WRONG = (
    "An earlier run's fail or rejection stands while the files are the same. If they are right, "
    "change the goal, the criteria or that judge in the mission."
)
_NEVER_STARTED = (
    "The shell could not start a check's program in any attempt. Mend the check's command, or "
    "install the program in `setup`."
)
_FAILS_ANYWAY = (
    "The check `{}` fails without the change too. Unless the goal is to make it pass, mend it "
    "first or take it out of the mission. `allow_preexisting` excuses tests that failed already."
)
_SHELL_CANNOT_RUN = (126, 127)  # its exit codes for a program that is no program, or is not there
_IF_A_CHANGE_WAS_WANTED = (
    "If the goal is not met yet, add `fail_to_pass` to `require`, "
    "or add a check that fails until it is."
)


def gate_remedies(state: RunState) -> list[str]:
    """Return the changes to the mission that may let refused work pass, once the run has ended."""
    if state.ended is None:
        return []
    if changed_nothing(state) and not state.is_review:
        return [_IF_A_CHANGE_WAS_WANTED]
    if state.ended.status == "passed":
        return []
    if causes := [_cause(on_base) for _, on_base in _hindered_checks(state)]:
        return list(dict.fromkeys(causes))
    codes = [
        result.code
        for evidence in _refusing_gates(state)
        for results in (evidence.steps, evidence.checks)
        for result in results.values()
    ]
    codes += [task.code for task in given_up(state)]
    found = [_IN_THE_MISSION[code] for code in codes if code in _IN_THE_MISSION]
    if _has_standing_failure(state):
        found.append(_IF_A_FAIL_WAS_WRONG)
    return list(dict.fromkeys([*_lasting_faults(state), *found]))


def failures_on_the_base(state: RunState) -> list[str]:
    """Say which checks failed just as they do without the change. That may be the very goal."""
    if state.ended is None or state.ended.status == "passed":
        return []
    alike = (
        check.name
        for check in failed_checks(state)
        if (on_base := _on_base(state, check))
        if not on_base.obstacle and on_base.exit_code not in _SHELL_CANNOT_RUN
        if (on_base.code, on_base.reason) == (check.code, check.reason)
    )
    return [_FAILS_ANYWAY.format(one_line(name, 60)) for name in dict.fromkeys(alike)]


def _has_standing_failure(state: RunState) -> bool:
    """Such a failure ends an attempt that was handed in, before the gate's first step."""
    if not (state.started.parent and state.started.parent.standing):
        return False
    last_rounds = (task.last for task in state.tasks.values() if task.status == "failed")
    return any(each and each.finished and not each.evidence.steps for each in last_rounds)


def needs_another_mission(state: RunState) -> bool:
    """Return whether the run cannot pass under its mission, however often it is resumed."""
    # A hang may be the very bug that the worker is to mend.
    never_ran = (
        check.code != "check_timeout" and not (check.tests or {}).get("passed")
        for check, _ in _hindered_checks(state)
    )
    return any(never_ran) or any(_lasting_faults(state))


def failed_checks(state: RunState) -> list[CheckEnded]:
    """Return those of the last gate of each task that did not pass, and of the final gate."""
    checks = (check for gate in _refusing_gates(state) for check in gate.checks.values())
    return [check for check in checks if check.status == "failed"]


def given_up(state: RunState) -> list[TaskState]:
    return [task for task in state.tasks.values() if task.code == "worker_gave_up"]


def lacking_evidence(state: RunState) -> list[TaskState]:
    failed = (task for task in state.tasks.values() if task.status == "failed")
    return [task for task in failed if task.attempt_code == "evidence_missing"]


def _hindered_checks(state: RunState) -> Iterator[tuple[CheckEnded, CheckEnded]]:
    """Yield each failed check whose tests could not run on the base, with that run."""
    for check in failed_checks(state):
        on_base = _on_base(state, check)
        if on_base and on_base.obstacle:
            yield check, on_base


def _on_base(state: RunState, check: CheckEnded) -> CheckEnded | None:
    """A task's own check is not tried there, though it may share a name with one that is."""
    return state.baseline.get(check.name) if check.owner is None else None


def _cause(on_base: CheckEnded) -> str:
    return f"The check `{one_line(on_base.name, 60)}` {on_base.obstacle}"


def _lasting_faults(state: RunState) -> Iterator[str]:
    tasks = [task for _, task in obstacles(state)]
    for code in (state.code, *(task.code for task in tasks)):
        if code in _LASTING:
            yield _LASTING[code]
    for task in tasks:
        if task.status == "failed" and _has_check_that_never_started(state, task):
            yield _NEVER_STARTED


def _has_check_that_never_started(state: RunState, task: TaskState) -> bool:
    """Return whether a check's program was missing on the base, and in every attempt."""
    gates = [each.evidence.checks for each in task.rounds if each.evidence.checks]
    for key, check in gates[-1].items() if gates else ():
        on_base = _on_base(state, check)
        runs = filter(None, [on_base, *(gate.get(key) for gate in gates)])
        if all(run.exit_code in _SHELL_CANNOT_RUN for run in runs):
            return True
    return False


def _refusing_gates(state: RunState) -> Iterator[Evidence]:
    for task in state.tasks.values():
        # A worker that then gave up left a last round with no gate.
        gated = [each.evidence for each in task.rounds if each.evidence.steps]
        if not task.gate_passed:
            yield from gated[-1:]
    if whole := standing_final_gate(state):
        yield whole
