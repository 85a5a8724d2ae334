"""Keeps known secrets out of text that is shown or stored."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

PLACEHOLDER = "[masked]"


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        self.secrets = tuple(dict.fromkeys(secret for secret in secrets if secret.strip()))
        spellings = {
            spelling
            for secret in self.secrets
            for spelling in (
                secret,
                json.dumps(secret)[1:-1],
                json.dumps(secret, ensure_ascii=False)[1:-1],
            )
        }
        # Longest first, so that a secret that begins with another is masked whole.
        ordered = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, ordered))) if ordered else None

    def mask(self, text: str) -> str:
        return self._pattern.sub(PLACEHOLDER, text) if self._pattern else text
