"""How a request that came to nothing is explained to a person."""

from workers.errors import SessionFailed
from workers.gateway.core import Gateway
from workers.gateway.shared.receipts import Objection
from workers.models import Model
from workers.wire.failures import Kind, SendFailure

_SHOWN_BODY = 500
_REMEDIES: dict[Kind, str] = {
    "auth": "check its key",
    "quota": "check the account's credit and quota, and any spending limit set on it",
    "no_model": (
        "check the model's name and address, that it has not been retired, and that the account "
        "has access to it"
    ),
    "context": "set the model's `context` to its real window, or give it a larger one",
    "policy": "the provider's content rules refused it, so reword the task or use another model",
    "certificate": "if a private authority signed it, name that one's PEM file in SSL_CERT_FILE",
}
_TITLES: dict[Kind, str] = {"context": "context overflow", "no_model": "no such model"}
_GOVERNED = "which the gateway cannot inspect; `gateway.mode: developer` would send it"
_OBJECTIONS: dict[Objection, str] = {
    "opaque_body": f"its body is not JSON, {_GOVERNED}",
    "partly_inspected": f"it holds an image, a PDF or other binary data, {_GOVERNED}",
    "secret_in_attachment": "a key or a named secret is in a binary attachment; remove that file",
    "policy_tightened": "the gateway's policy changed while it waited; send it again",
}


class OverContextBudget(SessionFailed):
    def __init__(self, estimate: int, limit: int) -> None:
        super().__init__(
            "context",
            f"the request is over the context budget: about {estimate} tokens against a limit of "
            f"{limit}; raise `context_budget`, or make the task smaller",
        )
        self.estimate = estimate
        self.limit = limit


class Barred(SessionFailed):
    """The gateway's own policy stopped the request."""

    def __init__(self, objection: Objection) -> None:
        super().__init__("provider", f"the gateway refused a request: {_OBJECTIONS[objection]}")
        self.objection = objection


def masked_body(failure: SendFailure, gateway: Gateway) -> str:
    """Return the provider's own words, with no secret and no part of one."""
    text = failure.body.decode(errors="replace")
    if failure.body_is_cut:
        text = gateway.cutter.head(text, len(text) - gateway.cutter.margin)
    return gateway.mask(text)


def describe(model: Model, failure: SendFailure, gateway: Gateway) -> str:
    """Say how a send failed, and the remedy.

    An error's body can echo a prompt, so a hosted provider's is shown only if asked for.
    """
    request_id = failure.request_id and f"request {failure.request_id}"
    facts = ", ".join(filter(None, (failure.detail, failure.code, request_id)))
    reason = f"model {model.label} failed ({_TITLES.get(failure.kind, failure.kind)}): {facts}"
    hidden = model.hosted and not gateway.show_provider_errors
    if failure.body and not hidden:
        body = masked_body(failure, gateway)
        reason += f": {' '.join(body[-_SHOWN_BODY:].split())}"
    if failure.kind in _REMEDIES:
        reason += f"; {_REMEDIES[failure.kind]}"
    elif failure.kind == "request" and failure.body and hidden:
        reason += "; `--show-provider-errors` shows what the provider said"
    return gateway.mask(reason)
