"""What all sessions of a run share: keys, the masking policy, the ledger, and each model's lane."""

import math
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager

import trio

from workers.errors import SetupError
from workers.events import Event, Notice
from workers.gateway.budget.ledger import Ledger
from workers.gateway.secrets.cutting import Cutter
from workers.gateway.secrets.keys import could_be_key, keys_in_entry, read_key
from workers.gateway.secrets.masking import PLACEHOLDER, Masker
from workers.gateway.secrets.references import References
from workers.gateway.shared.lanes import Lane
from workers.gateway.shared.receipts import Mode, Receipt
from workers.models import Model


class Gateway:
    """Made by `open_gateway`. A session reaches it through a `GatewayClient`."""

    def __init__(
        self,
        environ: Mapping[str, str],
        ledger: Ledger,
        on_receipt: Callable[[Receipt], Awaitable[None]],
        deadline: float,
        show_provider_errors: bool,
        outage: float = 0,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        self.environ = environ
        self.ledger = ledger
        self.on_receipt = on_receipt
        self.deadline = deadline
        self.outage = outage
        self.show_provider_errors = show_provider_errors
        self.mode: Mode = "developer"
        self.compress = False
        self.references = References(environ)
        self.masker = Masker(self.references)
        self.cutter = Cutter(lambda: self.masker)
        self.warn = warn  # takes a warning for the whole run
        self.warned: set[str] = set()
        self._keys: dict[str, str | None] = {}
        self._renewing: defaultdict[str, trio.Lock] = defaultdict(trio.Lock)
        self._lanes: defaultdict[str, Lane] = defaultdict(Lane)
        self._credentials: list[str] = []  # every one that it has held, expired or not
        self._named: tuple[str, ...] = ()
        self._patterns: tuple[str, ...] = ()

    @property
    def secrets(self) -> tuple[str, ...]:
        """The literal values that `mask` hides. A key that is renewed adds one."""
        return self.masker.secrets

    def warn_once(self, warning: str, emit: Callable[[Event], None]) -> None:
        """Give a warning once in the run: to `warn`, or without one as a notice to `emit`."""
        if warning in self.warned:
            return
        self.warned.add(warning)
        if self.warn:
            self.warn(warning)
        else:
            emit(Notice(warning))

    async def give_receipt(self, receipt: Receipt) -> None:
        """Record a request, even while its session is being cancelled."""
        with trio.CancelScope(shield=True):
            await self.on_receipt(receipt)

    def mask(self, text: str) -> str:
        return self.masker.mask(text)

    def looks_secret(self, text: str) -> list[str]:
        """The kinds of well-known shapes, and of `patterns`, that the text holds."""
        return self.masker.likely_kinds(text)

    def placeholders_in(self, text: str) -> list[str]:
        """Those that this gateway has put in the place of a real value."""
        return sorted(self.masker.issued.intersection(PLACEHOLDER.findall(text)))

    async def set_policy(
        self, models: Iterable[Model], secrets: Iterable[str], patterns: Iterable[str], mode: Mode
    ) -> None:
        """All at once, or with SetupError not at all. Requests that wait are judged anew."""
        models, patterns = list(models), tuple(patterns)
        Masker(self.references, patterns=patterns)  # refuses a bad one before anything changes
        keys = {}
        for model in models:
            if self.ledger.limits_cost and not model.priced:
                raise SetupError(
                    f"model {model.label} has no known price, so `limits.cost` cannot be enforced; "
                    "give it a `price`, or `price: {input: 0, output: 0}` if it is free",
                    key="price",
                )
            keys[model.label] = await read_key(model, self.environ)
        self._keys |= keys
        self._named, self._patterns, self.mode = tuple(secrets), patterns, mode
        credentials = []
        for model in models:
            self._lanes[model.label].slots.total_tokens = model.parallel or math.inf
            credentials += [keys[model.label] or "", *keys_in_entry(model)]
        self._make_masker(credentials)

    def guard(self, credentials: Iterable[str]) -> None:
        """Treat these as keys from now on."""
        if new := [value for value in credentials if value not in self._credentials]:
            self._make_masker(new)

    def key_for(self, model: Model) -> str | None:
        return self._keys[model.label]

    async def renew_key(self, model: Model, refused: str | None) -> bool:
        """Whether there is another key now. Sessions that were refused together share one run."""
        async with self._renewing[model.label]:
            if self._keys[model.label] == refused:
                key = self._keys[model.label] = await read_key(model, self.environ)
                self.guard([key or ""])
        return self._keys[model.label] != refused

    def lane_for(self, model: Model) -> Lane:
        return self._lanes[model.label]

    def _make_masker(self, credentials: Iterable[str]) -> None:
        real = filter(could_be_key, credentials)
        self._credentials = list(dict.fromkeys([*self._credentials, *real]))
        masker = Masker(self.references, self._credentials, self._named, self._patterns)
        masker.inherit(self.masker)
        self.masker = masker


@asynccontextmanager
async def open_gateway(
    models: Iterable[Model],
    environ: Mapping[str, str],
    *,
    ledger: Ledger,
    on_receipt: Callable[[Receipt], Awaitable[None]],
    secrets: Iterable[str] = (),
    patterns: Iterable[str] = (),
    mode: Mode = "developer",
    deadline: float = math.inf,
    show_provider_errors: bool = False,
    outage: float = 0,
    warn: Callable[[str], None] | None = None,
    compress: bool = False,
) -> AsyncIterator[Gateway]:
    """Read the models' keys, and yield the gateway that a run's sessions share.

    Raises SetupError for a missing key, a bad pattern, or an unpriced model under a cost limit.

    `deadline` is the trio time at which the run's time ends. A quota that resets before it is
    waited for; with none, only one that resets within five minutes.

    `outage` is how many seconds a session waits for a hosted provider that is down. With 0, a
    request has only its usual retries.

    `warn` takes warnings that bear on the whole run. Without it they are a session's notices.

    With `compress`, the results of a worker's shell tool are shortened on their way to the model.
    """
    gateway = Gateway(environ, ledger, on_receipt, deadline, show_provider_errors, outage, warn)
    await gateway.set_policy(models, secrets, patterns, mode)
    gateway.compress = compress
    yield gateway
