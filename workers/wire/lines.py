"""Splits a stream of bytes into lines, in bounded memory."""


class LineSplitter:
    """Only CR, LF and CRLF end a line. One longer than `limit` comes out as None."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._open_line = bytearray()
        self._overflowed = False
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes | None]:
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        pieces = chunk.splitlines()
        unended = pieces.pop() if pieces and not chunk.endswith((b"\n", b"\r")) else b""
        lines: list[bytes | None] = []
        for piece in pieces:
            if self._overflowed:
                self._overflowed = False
                continue
            if self._open_line:
                piece = bytes(self._open_line + piece)
                self._open_line.clear()
            lines.append(piece if len(piece) <= self._limit else None)
        if not self._overflowed:
            self._open_line += unended
            if len(self._open_line) > self._limit:
                self._open_line.clear()
                self._overflowed = True
                lines.append(None)
        return lines
