"""How a request that came to nothing is explained to a person."""

from __future__ import annotations

from workers.errors import SessionFailed
from workers.gateway.core import Gateway
from workers.gateway.receipts import Objection
from workers.models import Model
from workers.wire.failures import Failure

_SHOWN_BODY = 500
_REMEDIES = {
    "auth": "check its key",
    "quota": "check the account's credit and quota",
    "context": "set the model's `context` to its real window, or give it a larger one",
}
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


def describe(model: Model, failure: Failure, gateway: Gateway) -> str:
    """An error's body can echo a prompt, so a hosted provider's is shown only if asked for."""
    request_id = failure.request_id and f"request {failure.request_id}"
    facts = ", ".join(filter(None, (failure.detail, failure.code, request_id)))
    kind = "context overflow" if failure.kind == "context" else failure.kind
    reason = f"model {model.label} failed ({kind}): {facts}"
    if failure.body and (model.local or gateway.show_provider_errors):
        body = gateway.mask(failure.body.decode(errors="replace"))
        reason += f": {' '.join(body[-_SHOWN_BODY:].split())}"
    if failure.kind in _REMEDIES:
        reason += f"; {_REMEDIES[failure.kind]}"
    return gateway.mask(reason)
