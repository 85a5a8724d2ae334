"""`gateway.compress`: shortens the results of a shell tool, and counts what that saves."""

import json
import re
from collections.abc import Collection

import attrs

from workers.gateway.client.shortening import shorten
from workers.gateway.core import Gateway
from workers.gateway.secrets.masking import MaskedValue
from workers.gateway.secrets.restoring import Vault
from workers.tokens import estimate_tokens
from workers.wire.base import Request
from workers.wire.jsontext import decode_object, encode

# Some programs give a command's output as a string in a JSON object.
_WRAPPED = re.compile(r'([{,] ?"(?:output|stdout|stderr)": ?)("(?:[^"\\]|\\.)*+")')


@attrs.define
class Compressor:
    """Serves one conversation. Each of its results must pass here once."""

    _gateway: Gateway
    _vault: Vault
    tools: Collection[str]  # whose results are shortened
    _saved_tokens: int = 0
    _masked: tuple[str, ...] = ()

    def result(self, tool: str, text: str) -> str:
        """Return the text to send as a result of this tool."""
        if tool not in self.tools:
            return text
        if text.startswith('{"') and decode_object(text.encode(errors="replace")):
            return _WRAPPED.sub(self._in_json, text)
        return self._shortened(text)

    def with_counts(self, request: Request) -> Request:
        """Add to the conversation's request what its receipt must say of the results."""
        return attrs.evolve(request, saved_tokens=self._saved_tokens, masked=self._masked)

    def _in_json(self, member: re.Match[str]) -> str:
        output = json.loads(member[2])
        short = self._shortened(output)
        return member[0] if short == output else member[1] + encode(short).decode()

    def _shortened(self, text: str) -> str:
        """Mask it twice: a secret may be known only by a line that goes, or be joined by a cut."""
        masker = self._gateway.masker
        findings: list[MaskedValue] = []
        masked = masker.mask_cached(text, findings)
        short = shorten(masked)
        if len(short) >= len(masked):
            return text
        short = masker.mask_cached(short, findings)
        self._vault.keep(findings)
        self._masked += tuple(finding.kind for finding in findings)
        self._saved_tokens += max(0, estimate_tokens(masked) - estimate_tokens(short))
        return short
