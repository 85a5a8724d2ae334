"""What all sessions of a run share: keys, the ledger, and each model's slots."""

from __future__ import annotations

import math
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Literal

import trio

from workers.errors import SetupError
from workers.gateway.ledger import Ledger
from workers.gateway.masking import Masker
from workers.gateway.receipts import Receipt
from workers.gateway.references import References
from workers.models import Model

Mode = Literal["developer", "governed"]

# A shorter key is a stand-in, such as "none" for a local server. Masking it would garble text.
_SHORTEST_REAL_KEY = 8
_SECRET_HEADER = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)


class Gateway:
    """Made by `open_gateway`. A session reaches it through a `Link`."""

    def __init__(
        self,
        models: Iterable[Model],
        environ: Mapping[str, str],
        ledger: Ledger,
        on_receipt: Callable[[Receipt], Awaitable[None]],
        secrets: Iterable[str],
        show_provider_errors: bool,
        patterns: Iterable[str],
        mode: Mode,
        deadline: float,
    ) -> None:
        self.mode = mode
        self.deadline = deadline
        self.environ = environ
        self.ledger = ledger
        self.on_receipt = on_receipt
        self.show_provider_errors = show_provider_errors
        self._keys: dict[str, str | None] = {}
        self._slots: dict[str, trio.CapacityLimiter] = {}
        credentials = []
        for model in models:
            if ledger.limits_cost and not model.priced:
                raise SetupError(
                    f"model {model.label} has no known price, so `limits.cost` cannot hold; give "
                    "it a `price`, or `price: {input: 0, output: 0}` if it is free",
                    key="price",
                )
            key = self._keys[model.label] = _read_key(model, environ)
            self._slots[model.label] = trio.CapacityLimiter(model.parallel or math.inf)
            credentials.append(key or "")
            credentials += [
                value.removeprefix("Bearer ")
                for name, value in model.headers.items()
                if _SECRET_HEADER.search(name)
            ]
        real = [key for key in credentials if len(key) >= _SHORTEST_REAL_KEY]
        self._masker = Masker(References(environ), real, secrets, patterns)

    @property
    def secrets(self) -> tuple[str, ...]:
        """The literal values that `mask` hides."""
        return self._masker.secrets

    def mask(self, text: str) -> str:
        return self._masker.mask(text)

    def looks_secret(self, text: str) -> list[str]:
        """The kinds of well-known shapes, and of `patterns`, that the text holds."""
        return self._masker.likely_kinds(text)

    def key_for(self, model: Model) -> str | None:
        return self._keys[model.label]

    def slot_for(self, model: Model) -> trio.CapacityLimiter:
        return self._slots[model.label]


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
) -> AsyncIterator[Gateway]:
    """Raises SetupError for a missing key, or for an unpriced model under a cost limit."""
    yield Gateway(
        models, environ, ledger, on_receipt, secrets, show_provider_errors, patterns, mode, deadline
    )


def _read_key(model: Model, environ: Mapping[str, str]) -> str | None:
    if model.key_env is None:
        return None
    key = environ.get(model.key_env, "").strip()
    if re.fullmatch(r"[ -~]+", key):
        return key
    if key:
        state = "holds a line break or a character that is not ASCII"
    else:
        state = "is empty" if model.key_env in environ else "is not set"
    raise SetupError(
        f"model {model.label} needs a key, but {model.key_env} {state}; export it and run again",
        key="key_env",
    )
