"""One request over all its sends: whether it may leave, its headers, and its receipt."""

from __future__ import annotations

import hashlib
from collections.abc import Callable

import attrs

from workers.agent import Agent, context_limit
from workers.events import Cause, Usage
from workers.gateway.budget.caps import Cap
from workers.gateway.budget.gauge import Size
from workers.gateway.client.optional_fields import Field
from workers.gateway.client.refusals import Barred, OverContextBudget
from workers.gateway.core import Gateway
from workers.gateway.receipts import Attempt, Mode, Objection, Reason, Receipt, tally, timestamp
from workers.gateway.secrets.bodies import BodyMasker, Inspection, Screened
from workers.gateway.secrets.masking import Masker
from workers.models import Model
from workers.wire.base import Request
from workers.wire.registry import key_headers

_GAPS: dict[Inspection, Objection] = {"partial": "partly_inspected", "none": "opaque_body"}


@attrs.define
class Delivery:
    """One request, over all its sends."""

    model: Model
    request: Request
    allowed: Callable[[], bool]
    size: Size
    cap: Cap | None
    output: int | None  # the cap that `screened` holds
    masker: Masker  # the policy that `screened` was made under
    screened: Screened
    shortened: Cause | None = None
    key: str | None = None  # that was last sent
    at: str = attrs.Factory(timestamp)
    attempts: list[Attempt] = attrs.Factory(list)
    usage: Usage = attrs.Factory(Usage)
    reasons: list[Reason] = attrs.Factory(list)
    left_out: list[Field] = attrs.Factory(list)  # since a refusal named them

    def apply_policy(self, gateway: Gateway, agent: Agent) -> None:
        """Raise SessionFailed unless the policy, as it is now, lets these bytes leave."""
        masker, screened = gateway.masker, self.screened
        if masker is not self.masker:
            anew = BodyMasker().screen(screened.body, masker, None)
            if anew.findings or anew.leaks:
                raise Barred("policy_tightened")
            self.masker = masker
        if not self.allowed():
            raise Barred("policy_tightened")
        if screened.leaks:
            raise Barred("secret_in_attachment")
        if gateway.mode == "governed" and (gap := _GAPS.get(screened.inspection)):
            raise Barred(gap)
        limit = context_limit(agent, self.model)
        if limit is not None and self.size.estimate > limit:
            raise OverContextBudget(self.size.estimate, limit)

    def headers(self, gateway: Gateway) -> dict[str, str]:
        model, request, masker = self.model, self.request, gateway.masker
        return {
            "content-type": "application/json",
            "accept": "text/event-stream" if request.stream else "application/json",
            "accept-encoding": "identity",
            "user-agent": "mission-engine",
            **({} if model.quirks.keep_alive else {"connection": "close"}),
            **key_headers(model, gateway.key_for(model)),
            **{name: masker.mask_known(value) for name, value in request.headers.items()},
            **{name.lower(): value.strip() for name, value in model.headers.items()},
        }

    def receipt(self, session: str, caller: str | None, mode: Mode) -> Receipt:
        screened, attempts = self.screened, self.attempts
        reasons = list(self.reasons)
        gap = _GAPS.get(screened.inspection)
        if gap and gap not in reasons:
            reasons.insert(0, gap)
        return Receipt(
            at=self.at,
            session=session,
            caller=caller,
            model=self.model.label,
            route=self.request.path.partition("?")[0],
            mode=mode,
            sha256=attempts[-1].sha256 if attempts else hashlib.sha256(screened.body).hexdigest(),
            decision="sent" if attempts else "refused",
            reasons=tuple(reasons),
            inspection=screened.inspection,
            masked=tally(screened.findings),
            attempts=tuple(attempts),
            usage=self.usage,
        )
