"""What to do after a send has failed: mend the request, wait, or give up."""

import attrs

from workers.errors import SetupError
from workers.gateway.client.delivery import Delivery
from workers.gateway.client.optional_fields import hint_for, refused_field
from workers.gateway.client.refusals import describe
from workers.gateway.core import Gateway
from workers.gateway.retries import Outage, ProviderFailed, Retries
from workers.wire.failures import SendFailure


@attrs.frozen
class Backoff:
    """A wait before the next send."""

    seconds: float
    reason: str
    lost: float = 0  # what the failed send took, where the session's timeout is not to count it


class Recovery:
    """Follows the failures of one delivery."""

    def __init__(self, delivery: Delivery, gateway: Gateway, outage: Outage | None) -> None:
        model = delivery.model
        self._delivery = delivery
        self._gateway = gateway
        self._retries = Retries(model, gateway.lane_for(model), gateway.deadline, outage)
        self._may_renew_key = model.key_command is not None

    async def after(self, failure: SendFailure, *, can_resend: bool) -> Backoff | None:
        """Return the wait before the next send, or None if the request is mended and can go now.

        Raises ProviderFailed if there is to be no other send.
        """
        delivery = self._delivery
        if can_resend and await self._renews_key(failure):
            return None
        reason = describe(delivery.model, failure, self._gateway)
        if field := refused_field(delivery.request, failure):
            if not field.dispensable:
                raise ProviderFailed(failure, f"{reason}; {field.remedy}")
            delivery.leave_out(field)
            return None
        if hint := hint_for(delivery.request, failure):
            reason += f"; {hint}"
        seconds, reason = self._retries.after(failure, reason, can_resend=can_resend)
        return Backoff(seconds, reason, failure.seconds if self._retries.outage else 0)

    async def _renews_key(self, failure: SendFailure) -> bool:
        """Run the model's `key_command` again after a refused key, once for each delivery."""
        if failure.kind != "auth" or not self._may_renew_key:
            return False
        self._may_renew_key = False
        try:
            return await self._gateway.renew_key(self._delivery.model, self._delivery.key)
        except SetupError as error:
            raise ProviderFailed(failure, f"a key was refused, and {error}") from None
