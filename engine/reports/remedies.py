"""What to do about a run that the gate refused, or that a provider's error left unverified."""

import json
import shlex
from collections.abc import Iterator
from contextlib import suppress

from engine.journal.failures import Code
from engine.journal.folder import RunFolder
from engine.journal.state import Evidence, RunState, TaskState
from engine.reports.evidence import changed_nothing
from engine.reports.findings import final_evidence

_IF_OLD_TESTS_ARE_WRONG = (
    "If the goal makes an old test wrong, set `tests.waivers` in the mission to `judges` or "
    "`approve`, so that a change to it is ruled on. Or free its file with `tests.may_change`."
)
# By a failure's code. The work may be right, and then only the mission can let it pass.
_IN_THE_MISSION: dict[Code | None, str] = {
    "old_tests_failed": _IF_OLD_TESTS_ARE_WRONG,
    "tests_vanished": _IF_OLD_TESTS_ARE_WRONG,
    "waiver_needed": (
        "`tests.waivers` is `never`. If the goal calls for this change to the checks, set it to "
        "`judges` or `approve`. Or free the files with `tests.may_change`."
    ),
    "waiver_refused": (
        "If the change to the checks is right, say in the goal that it is wanted. To rule on it "
        "yourself, set `tests.waivers` to `approve`. Or free the files with `tests.may_change`."
    ),
    "evidence_missing": (
        "Give the mission a check that can earn what `require` lists. For `fail_to_pass` that is "
        "one that runs the worker's new tests, or one that fails until the goal is met. If the "
        "goal changes no behaviour, as in a refactoring, take `fail_to_pass` out of `require`."
    ),
    "worker_gave_up": (
        "If the worker is right, mend the goal, or the check or rule that is in its way. If it "
        "lacks only a fact or a decision, tell it with `engine say`, and try again."
    ),
}
_IF_A_CHANGE_WAS_WANTED = (
    "If the goal is not met yet, add `fail_to_pass` to `require`, "
    "or add a check that fails until it is."
)
# By a receipt's reason. These are mended outside the mission, and then a resume helps.
_BEFORE_RESUMING = {
    "auth": "once the key is mended",
    "quota": "once the account has credit or quota",
    "offline": "once the model's server is running",
    "certificate": "once SSL_CERT_FILE names the certificate",
}
# A resume keeps the mission and its models, so it would meet these again.
_FOR_A_NEW_RUN = {
    "no_model": "with a model that the account has",
    "policy": "with the task reworded, or another model",
    "request": "with settings that the model takes",
    "opaque_body": "with `gateway.mode: developer`",
    "partly_inspected": "without the attachment, or with `gateway.mode: developer`",
    "secret_in_attachment": "without the attachment",
}
_SAY_NOTHING = ("provider", "cancelled", "session_over")  # of what went wrong first


def gate_remedies(state: RunState) -> list[str]:
    """Return the changes to the mission that may let refused work pass, once the run has ended."""
    if state.ended is None:
        return []
    if changed_nothing(state) and not state.is_review:
        return [_IF_A_CHANGE_WAS_WANTED]
    codes = [
        result.code
        for evidence in _refusing_gates(state)
        for results in (evidence.steps, evidence.checks)
        for result in results.values()
    ]
    codes += [task.code for task in _given_up(state)]
    return list(dict.fromkeys(_IN_THE_MISSION[code] for code in codes if code in _IN_THE_MISSION))


def new_run_remedies(state: RunState) -> list[tuple[str, str]]:
    """Return the command to type after one of the gate's remedies. A resume keeps the mission."""
    why = "start again, once the mission is changed"
    return [(_new_run(state), why)] if gate_remedies(state) else []


def worker_remedies(state: RunState, run: str) -> list[tuple[str, str]]:
    """Return the command that answers the first worker that gave up, if one did."""
    return [
        (f"engine say {run} {shlex.quote(task.id)} '...'", "tell the worker what it lacks")
        for task in _given_up(state)[:1]
    ]


def _given_up(state: RunState) -> list[TaskState]:
    return [task for task in state.tasks.values() if task.code == "worker_gave_up"]


def _refusing_gates(state: RunState) -> Iterator[Evidence]:
    for task in state.tasks.values():
        # A worker that then gave up left a last round with no gate.
        gated = [each.evidence for each in task.rounds if each.evidence.steps]
        if not task.gate_passed:
            yield from gated[-1:]
    if whole := final_evidence(state):
        yield whole


def provider_remedies(state: RunState, folder: RunFolder, run: str) -> list[tuple[str, str]]:
    """Commands, each with what it is for. There are none where a plain resume is all it takes."""
    reasons = _last_reasons(folder, _stopped_sessions(state))
    commands = []
    if conditions := [text for reason, text in _BEFORE_RESUMING.items() if reason in reasons]:
        commands.append((f"engine resume {run}", f"go on, {' and '.join(conditions)}"))
    changes = [text for reason, text in _FOR_A_NEW_RUN.items() if reason in reasons]
    if changes:
        if not commands and reasons - _FOR_A_NEW_RUN.keys():
            commands.append((f"engine resume {run}", "go on with the other tasks"))
        commands.append((_new_run(state), f"start again, {' and '.join(changes)}"))
    return commands


def _new_run(state: RunState) -> str:
    launch = state.started.launch
    words = ["engine", "review" if launch.review else "run", launch.mission]
    if launch.review and launch.trusted:
        words += ["--base", launch.trusted[:12]]
    for name, value in launch.inputs.items():
        words += ["--input", f"{name}={value}"]
    for model in launch.models:
        words += ["--model", model]
    return shlex.join(words)


def _stopped_sessions(state: RunState) -> set[str]:
    """Those that a provider stopped, and that no later one has made up for."""
    latest = {(each.started.task, each.started.name): each for each in state.sessions.values()}
    settled = {task.id for task in state.tasks.values() if task.status != "unverified"}
    return {
        each.started.session or ""
        for each in latest.values()
        if each.ended and each.ended.cause == "provider" and each.started.task not in settled
    }


def _last_reasons(folder: RunFolder, sessions: set[str]) -> set[str]:
    """Why each session's last request failed."""
    last = {}
    # Advice is not worth failing for, and the receipts may be absent or end in a torn line.
    with suppress(OSError, ValueError), folder.receipts.open("rb") as file:
        for receipt in map(json.loads, file):
            if receipt["session"] not in sessions:
                continue
            reasons = [each for each in receipt["reasons"] if each not in _SAY_NOTHING]
            if any(attempt["outcome"] == "ok" for attempt in receipt["attempts"]):
                last[receipt["session"]] = "provider"  # it got over whatever came before
            elif reasons:
                last[receipt["session"]] = reasons[-1]
    return set(last.values())
