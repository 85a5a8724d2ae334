"""One request over all its sends: its masked body, whether it may leave, and its receipt."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

import attrs

from workers.events import Cause, Notice, Usage
from workers.gateway.budget.caps import Cap
from workers.gateway.budget.counting import count_request, counted
from workers.gateway.budget.gauge import Size
from workers.gateway.budget.ledger import Hold
from workers.gateway.client.optional_fields import Field, without
from workers.gateway.client.refusals import Barred, OverContextBudget
from workers.gateway.client.upstream import Exchange, Upstream, request_headers
from workers.gateway.core import Gateway
from workers.gateway.secrets.bodies import Inspection, screen_body
from workers.gateway.secrets.restoring import Vault
from workers.gateway.shared.receipts import Attempt, Objection, Reason, Receipt, tally, timestamp
from workers.models import Model
from workers.wire.base import Request
from workers.wire.failures import SendFailure
from workers.wire.registry import WIRES

_GAPS: dict[Inspection, Objection] = {"partial": "partly_inspected", "none": "opaque_body"}


class Delivery:
    """One request, over all its sends. Only its masked body can be sent."""

    def __init__(
        self,
        gateway: Gateway,
        vault: Vault,
        model: Model,
        request: Request,
        *,
        size: Size,
        cap: Cap | None,
        allowed: Callable[[], bool],
    ) -> None:
        self.model = model
        self.request = request
        self.cap = cap
        self.output = cap.wanted if cap else None  # the cap that the body holds
        self.shortened: Cause | None = None  # the limit that forced that cap down
        self.key: str | None = None  # that was last sent
        self.attempts: list[Attempt] = []
        self.usage = Usage()
        self.reasons: list[Reason] = []
        self._gateway = gateway
        self._vault = vault
        self._allowed = allowed
        self._at = timestamp()
        self._left_out: list[Field] = []  # since a refusal named them
        self._masker = gateway.masker  # the policy that the body was last held to
        unmasked = request.render(self.output)
        self._mask(unmasked)
        growth = max(0, len(self._screened.body) - len(unmasked))
        self.size = attrs.evolve(size, bound=size.bound + growth)

    def apply_policy(self, context_budget: int | None) -> None:
        """Raise SessionFailed unless the policy, as it is now, lets the body leave."""
        masker, screened = self._gateway.masker, self._screened
        if masker is not self._masker:
            anew = screen_body(screened.body, masker)
            if anew.findings or anew.leaks:
                raise Barred("policy_tightened")
            self._masker = masker
        if not self._allowed():
            raise Barred("policy_tightened")
        if screened.leaks:
            raise Barred("secret_in_attachment")
        gap = _GAPS.get(screened.inspection)
        if gap and self._gateway.mode == "governed":
            raise Barred(gap)
        limit = self.model.input_limit(context_budget)
        if limit is not None and self.size.estimate > limit:
            raise OverContextBudget(self.size.estimate, limit)

    def fit_to(self, hold: Hold) -> None:
        """Write the output cap that the ledger granted into the body."""
        if hold.output != self.output:
            self.output, self.shortened = hold.output, hold.shortened
            self._mask(self.request.render(self.output))
        # A retry sends the same bytes, unless what is left no longer covers their cap.
        self.cap = Cap(hold.output, hold.output) if hold.output else None

    def leave_out(self, field: Field) -> None:
        self._left_out.append(field)
        self.request = without(self.request, [field.path])
        self._mask(self.request.render(self.output))

    def remember_left_out(self) -> list[Notice]:
        """Have no later request hold the fields that this one succeeded without, and say so."""
        refused = self._gateway.lane_for(self.model).refused_fields
        notices = []
        for field in self._left_out:
            if field.path not in refused:
                refused.add(field.path)
                what = f"model {self.model.label} refuses `{field.path}`, so it is no longer sent"
                notices.append(Notice(f"{what}; {field.remedy} from the start"))
        return notices

    def new_exchange(self) -> Exchange:
        """Return the next send, with the key as it is now."""
        self.key = self._gateway.key_for(self.model)
        url = self.model.url(self.request.path)
        return Exchange(url, self._headers(), self._screened.body, WIRES[self.model.api].reader())

    async def count_input(self, upstream: Upstream, session: str, caller: str | None) -> None:
        """Tighten the bound on the input by the provider's own count, if that can be had."""
        counting = count_request(self.model, self.request.path, self._screened.body)
        if counting is None:
            return
        path, body = counting
        try:
            with suppress(SendFailure):
                page = await upstream.get(self.model, path, self._headers(), body)
                self.size = counted(self.size, page)
        finally:
            # The same text left, under the same policy, but nothing was generated or charged.
            receipt = attrs.evolve(
                self.receipt(session, caller),
                route=path,
                sha256=hashlib.sha256(body).hexdigest(),
                decision="sent",
                reasons=(),
            )
            await self._gateway.give_receipt(receipt)

    def receipt(self, session: str, caller: str | None) -> Receipt:
        screened, attempts = self._screened, self.attempts
        reasons = list(self.reasons)
        gap = _GAPS.get(screened.inspection)
        if gap and gap not in reasons:
            reasons.insert(0, gap)
        return Receipt(
            at=self._at,
            session=session,
            caller=caller,
            model=self.model.label,
            route=self.request.path.partition("?")[0],
            mode=self._gateway.mode,
            sha256=attempts[-1].sha256 if attempts else hashlib.sha256(screened.body).hexdigest(),
            decision="sent" if attempts else "refused",
            reasons=tuple(reasons),
            inspection=screened.inspection,
            masked=tally([*self.request.masked, *(found.kind for found in screened.findings)]),
            attempts=tuple(attempts),
            usage=self.usage,
            saved_tokens=self.request.saved_tokens if attempts else 0,
        )

    def _mask(self, body: bytes) -> None:
        self._screened = screen_body(body, self._gateway.masker)
        self._vault.keep(self._screened.findings)

    def _headers(self) -> dict[str, str]:
        model, request, masker = self.model, self.request, self._gateway.masker
        own = {
            "content-type": "application/json",
            "accept": "text/event-stream" if request.stream else "application/json",
            **({} if model.quirks.keep_alive else {"connection": "close"}),
            **{name: masker.mask_known(value) for name, value in request.headers.items()},
        }
        return request_headers(model, self._gateway.key_for(model), own)
