"""Joins a model's streamed text into whole lines, so that it makes fewer events."""


class LineBuffer:
    def __init__(self) -> None:
        self._unended: list[str] = []

    def add(self, text: str) -> str:
        """Return the lines that `text` completes, if any, and keep the rest."""
        ended, newline, rest = text.rpartition("\n")
        lines = self.flush() + ended + newline if newline else ""
        self._unended.append(rest)
        return lines

    def flush(self) -> str:
        """Return the line that has not ended, and forget it."""
        text = "".join(self._unended)
        self._unended.clear()
        return text
