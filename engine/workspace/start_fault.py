"""Why `setup` or a service did not get a checkout ready."""

import attrs


@attrs.frozen
class StartFault:
    summary: str  # one line
    output: str | None = None  # the end of what the command printed
    keys: tuple[str, ...] = ("setup",)  # where the mission has the command that failed

    def __str__(self) -> str:
        return self.summary if self.output is None else f"{self.summary}:\n{self.output}"
