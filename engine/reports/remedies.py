"""What to do about a run that a provider's error left unverified."""

import json
import shlex
from contextlib import suppress

from engine.journal.folder import RunFolder
from engine.journal.state import RunState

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
