"""A command from the mission file."""

from collections.abc import Mapping

import attrs


@attrs.frozen
class Shell:
    """`script` runs under `sh -c`, with `env` added to its environment."""

    script: str
    env: Mapping[str, str] = attrs.field(factory=dict, hash=False, repr=False)
    text: str = ""  # as the user wrote it

    def __str__(self) -> str:
        return self.text or self.script
