"""Puts real values back where a model wrote their placeholders, so that no file is corrupted."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from workers.gateway.secrets.masking import KEY, PLACEHOLDER, MaskedValue, Masker


class Withheld(Exception):
    """A tool call holds a placeholder whose value it may not have. The text is for the model."""

    def __init__(self, placeholder: str) -> None:
        super().__init__(
            f"this call was not run. {placeholder} stands for a secret that cannot be written "
            "back. Leave the lines that hold it as they are, and edit around them. If it came "
            "from a file that you read earlier, and is not a key, read that file again first."
        )


class Vault:
    """The values that one session itself sent, and that it may therefore get back. Never a key."""

    def __init__(self, masker: Callable[[], Masker]) -> None:
        self.in_use = False  # its model has been shown a placeholder
        self._masker = masker
        self._findings: dict[str, MaskedValue] = {}

    def keep(self, findings: Sequence[MaskedValue]) -> None:
        self.in_use |= bool(findings)
        self._findings.update((f.placeholder, f) for f in findings if f.kind != KEY)

    def restore(self, value: Any) -> Any:
        """A tool call's parsed arguments. Raises Withheld."""
        if isinstance(value, str):
            return self._put_back(value, strict=True)
        if isinstance(value, list):
            return [self.restore(item) for item in value]
        if isinstance(value, dict):
            return {self.restore(name): self.restore(item) for name, item in value.items()}
        return value

    def restore_prose(self, text: str) -> str:
        """Some agents take their edits from the text. What is withheld stays a placeholder."""
        return self._put_back(text, strict=False)

    def _put_back(self, text: str, *, strict: bool) -> str:
        masker, used = self._masker(), []

        def value_of(match: re.Match[str]) -> str:
            if finding := self._findings.get(match[0]):
                used.append(finding)
                return finding.value
            if strict:
                raise Withheld(match[0])
            return match[0]

        restored = PLACEHOLDER.sub(value_of, text)
        if used:  # it comes back in the next request, and must be masked there again
            masked = masker.mask(restored)
            for finding in used:
                if finding.value in masked:
                    masker.learn(finding)
        return restored
