"""Which of its models a session uses, and how long it waits for one that is down."""

from collections.abc import Iterable

from workers.gateway.core import Gateway
from workers.gateway.retries import Outage, ProviderFailed, StillDown
from workers.models import Model


class Fallbacks:
    """A role's model, and then those of its `fallback`."""

    def __init__(self, models: Iterable[Model], gateway: Gateway) -> None:
        self._models = list(models)
        self._gateway = gateway
        self._outages: dict[str, Outage] = {}  # by name, since a program may pick several
        self._worth_waiting_for: Model | None = None  # the first that was left for being down

    @property
    def current(self) -> Model:
        return self._models[0]

    def turn(self, failed: ProviderFailed) -> bool:
        """Go on to the next model, and return whether there is one that may serve.

        Where the last cannot be used at all, the next is an earlier one that was only down.
        """
        only_down = isinstance(failed, StillDown)
        if len(self._models) > 1 and failed.another_model_may_serve:
            left = self._models.pop(0)
            if only_down and self._worth_waiting_for is None:
                self._worth_waiting_for = left
        elif self._worth_waiting_for and not only_down and failed.cause == "provider":
            self._models, self._worth_waiting_for = [self._worth_waiting_for], None
        else:
            return False
        self._outages.clear()
        return True

    def outage_of(self, model: Model) -> Outage | None:
        """Return the wait for this model, or None if a count of retries holds for it."""
        gateway = self._gateway
        if not gateway.outage or not model.hosted or model.retries is not None:
            return None
        if model.name not in self._outages:
            has_fallback = len(self._models) > 1
            self._outages[model.name] = Outage(
                model, gateway.outage, gateway.deadline, has_fallback
            )
        return self._outages[model.name]

    def note_reply(self, model: Model) -> None:
        self._outages.pop(model.name, None)
