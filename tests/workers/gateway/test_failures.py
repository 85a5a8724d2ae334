"""Providers' errors, as they word them, and the class and remedy of each."""

import json

import attrs
import pytest

from tests.support.model_server import Status
from tests.workers.gateway.door import open_door
from tests.workers.gateway.test_retries import ask_once, asker
from workers import Notice
from workers.wire.failures import classify


def anthropic(kind, message, **more):
    return {"type": "error", "error": {"type": kind, "message": message, **more}}


def openai(code, message="", kind="invalid_request_error"):
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def google(code, status, message, reason=None):
    details = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason}]
    return {"error": {"code": code, "message": message, "status": status, "details": details}}


def xai(message):
    return {"code": "Client specified an invalid argument", "error": message}


INVALID = "invalid_request_error"
NO_CREDIT = anthropic(INVALID, "Your credit balance is too low to access the Anthropic API.")
RETIRED = anthropic("not_found_error", "model: claude-sonnet-4-5")
SPEND_CAP = {"details": {"error_code": "enforced_spend_limit_reached"}}
ERRORS = [
    (400, NO_CREDIT, "quota"),
    (400, anthropic(INVALID, "You have reached your specified API usage limits."), "quota"),
    (
        400,
        anthropic(INVALID, "You have reached your specified workspace API usage limits"),
        "quota",
    ),
    (429, anthropic("rate_limit_error", "Over the threshold.", **SPEND_CAP), "quota"),
    (429, anthropic("rate_limit_error", "This request would exceed the rate limit"), "rate"),
    (400, anthropic(INVALID, "This organization has been disabled."), "auth"),
    (404, RETIRED, "no_model"),
    (429, openai("project_spend_limit_exceeded"), "quota"),
    (429, openai("organization_spend_limit_exceeded"), "quota"),
    (429, openai("organization_usage_limit_exceeded"), "quota"),
    (429, openai("credit_balance_exhausted"), "quota"),
    (403, openai("model_not_found", "Project `p` does not have access to model `m`"), "no_model"),
    (404, openai("model_not_found", "The model `gpt-5` does not exist"), "no_model"),
    (404, openai("DeploymentNotFound"), "no_model"),
    (200, {"error": {"code": "invalid_prompt", "message": "Invalid prompt: flagged."}}, "policy"),
    (400, google(400, "INVALID_ARGUMENT", "API key not valid.", "API_KEY_INVALID"), "auth"),
    (400, [google(400, "INVALID_ARGUMENT", "API key expired.", "API_KEY_INVALID")], "auth"),
    (403, google(403, "PERMISSION_DENIED", "Enable billing.", "BILLING_DISABLED"), "quota"),
    (404, google(404, "NOT_FOUND", "models/m is not found for API version v1beta"), "no_model"),
    (400, xai("Incorrect API key provided: ba***na. You can obtain an API key from"), "auth"),
    (400, xai("Incorrect%20API%20key%20provided:%20ba***na."), "auth"),
    (403, xai("Your newly created team doesn't have any credits yet."), "quota"),
    (400, {"error": {"message": "a/b is not a valid model ID", "code": 400}}, "no_model"),
    (400, openai(None, "Please reduce the length of the messages or completion."), "context"),
    (400, {"message": "Input is too long for requested model."}, "context"),
    (400, {"message": "The provided model identifier is invalid."}, "no_model"),
    (400, anthropic(INVALID, "messages.0: bad text 'Your credit balance is too low'"), "request"),
    (400, {"error": {"details": [None, 7, {"reason": []}]}}, "request"),
]


@pytest.mark.parametrize(("status", "body", "kind"), ERRORS)
def test_each_error_has_its_class(status, body, kind):
    assert classify(status, json.dumps(body).encode()).kind == kind


@pytest.mark.parametrize(
    ("status", "body", "remedy"),
    [(400, NO_CREDIT, "check the account's credit"), (404, RETIRED, "has not been retired")],
)
async def test_no_credit_and_no_model_have_a_remedy_and_use_the_fallback(
    rig, server, status, body, remedy
):
    server.always("m", Status(status, body=body))
    server.always("spare", "Hello.")
    assert remedy in (await ask_once(rig, asker(rig, {"retries": 4}))).outcome.reason
    spare = attrs.evolve(rig.model(), label="spare", name="spare")
    run = await ask_once(rig, asker(rig, {"retries": 4}, fallback=(spare,)))
    assert (run.outcome.text, len(server.requests_for("m"))) == ("Hello.", 2)
    assert remedy in run.of(Notice)[0].text


async def test_a_caller_gets_the_providers_own_404(rig, server):
    server.always("m", Status(404, body=RETIRED))
    async with open_door(rig, "anthropic") as door:
        response = await door.ask()
    assert (response.status_code, response.json()) == (404, RETIRED)
