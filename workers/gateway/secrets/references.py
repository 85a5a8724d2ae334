"""Stable names for secrets, from which nobody can test a guess at the secret."""

import functools
import hmac
import os
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_KEY_BYTES = 32


class References:
    """Keyed digests. The key is the user's own, so that they are the same in every run."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        home = environ.get("HOME")
        state = environ.get("XDG_STATE_HOME") or (home and f"{home}/.local/state")
        self._path = Path(state, "mission-engine", "reference.key") if state else None

    def to(self, value: str, length: int) -> str:
        digest = hmac.digest(self._key, value.encode(errors="surrogatepass"), "sha256")
        return digest.hex()[:length]

    @functools.cached_property
    def _key(self) -> bytes:
        """Where none can be kept, references last as long as the process."""
        fresh = secrets.token_bytes(_KEY_BYTES)
        if self._path:
            with suppress(OSError):
                if not self._path.exists():
                    _publish(self._path, fresh)
            with suppress(OSError):
                if len(kept := self._path.read_bytes()) == _KEY_BYTES:
                    return kept
        return fresh


def _publish(path: Path, key: bytes) -> None:
    """Whole or not at all, and never over the key of a process that came first."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as file:
        file.write(key)
        os.link(file.name, path)
