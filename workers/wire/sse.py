"""Server-sent events. Every wire names an event's type in its data, so only data is kept."""

from workers.wire.failures import SendFailure
from workers.wire.lines import LineSplitter

MAX_EVENT = 8 * 2**20


class SSEDecoder:
    """Gives the same events however the bytes are split."""

    def __init__(self, limit: int = MAX_EVENT) -> None:
        self._limit = limit
        self._lines = LineSplitter(limit)
        self._data: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this chunk completes. Comments yield nothing."""
        events = []
        for line in self._lines.feed(chunk):
            if line is None or self._size > self._limit:
                raise SendFailure("oversized", f"an event is over {self._limit} bytes")
            if not line:
                if data := b"\n".join(self._data):
                    events.append(data)
                self._data, self._size = [], 0
            elif line.startswith((b"data:", b"\xef\xbb\xbfdata:")):
                self._data.append(line.partition(b":")[2].removeprefix(b" "))
                self._size += len(line)
        return events
