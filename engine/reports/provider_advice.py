"""What to do about a run that a provider's error left unverified."""

import json
from contextlib import suppress

import attrs

from engine.journal.events import SessionEnded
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
_FOR_ANOTHER_MISSION = {
    "no_model": "with a model that the account has",
    "policy": "with the task reworded, or another model",
    "request": "with settings that the model takes",
    "opaque_body": "with `gateway.mode: developer`",
    "partly_inspected": "without the attachment, or with `gateway.mode: developer`",
    "secret_in_attachment": "without the attachment",
}
_SAY_NOTHING = ("provider", "cancelled", "session_over")  # of what went wrong first


@attrs.frozen
class ProviderAdvice:
    resume: str | None  # what a resume is for; None if it would only meet the same errors
    changes: str  # what the mission needs, if anything


def provider_advice(state: RunState, folder: RunFolder) -> ProviderAdvice:
    """Return what the providers' errors that stopped the run call for, if any did."""
    reasons = _last_reasons(folder, _stopped_sessions(state))
    changes = " and ".join(
        text for reason, text in _FOR_ANOTHER_MISSION.items() if reason in reasons
    )
    if conditions := [text for reason, text in _BEFORE_RESUMING.items() if reason in reasons]:
        return ProviderAdvice(f"go on, {' and '.join(conditions)}", changes)
    if not changes:
        return ProviderAdvice("go on", "")
    others_can_go_on = bool(reasons - _FOR_ANOTHER_MISSION.keys())
    return ProviderAdvice("go on with the other tasks" if others_can_go_on else None, changes)


def last_endings(state: RunState) -> dict[str, SessionEnded]:
    """Return how each role's latest session of each task ended, by the session's id."""
    latest = {(each.started.task, each.started.name): each for each in state.sessions.values()}
    return {each.started.session or "": each.ended for each in latest.values() if each.ended}


def _stopped_sessions(state: RunState) -> set[str]:
    """Those that a provider stopped, and that no later one has made up for."""
    if state.ended is None:
        return set()
    settled = {task.id for task in state.tasks.values() if task.status != "unverified"}
    return {
        session
        for session, ended in last_endings(state).items()
        if ended.cause == "provider" and ended.task not in settled
    }


def _last_reasons(folder: RunFolder, sessions: set[str]) -> set[str]:
    """Why each session's last request failed."""
    if not sessions:
        return set()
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
