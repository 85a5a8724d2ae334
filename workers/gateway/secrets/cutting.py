"""Cuts text so that masking what is left hides as much as masking the whole would have."""

import bisect
import itertools
from collections.abc import Callable, Sequence

from workers.gateway.secrets.masking import Masker, Span, blanked
from workers.tokens import estimate_tokens

_MARK_TOKENS = 10
_WIDEST_CHARACTER = 4  # bytes


class Cutter:
    """Takes parts out of text that has not been masked yet.

    A secret that a part holds whole stays as it is: the gateway masks it later, and can put it
    back. What could no longer be recognised, such as half a secret, becomes a placeholder now.
    """

    def __init__(self, masker: Callable[[], Masker]) -> None:
        self._masker = masker

    @property
    def margin(self) -> int:
        """The characters that a bounded buffer must keep beyond a cut, for `part` to look at."""
        return self._masker().reach

    def mask(self, text: str) -> str:
        """For text that no model will write back. Once it is masked, any cut is safe."""
        return self._masker().mask(text)

    def unsettled(self, text: str) -> int:
        """How many of its last characters could be made a secret by lines that are yet to come."""
        may_go_on = self._masker().may_span_lines or "PRIVATE KEY" in text
        return self.margin if may_go_on else 0

    def part(self, text: str, start: int, end: int) -> str:
        """In place of `text[start:end]`. Neither position counts from the end."""
        return self.parts(text, [(start, end)])[0]

    def head(self, text: str, length: int) -> str:
        return self.part(text, 0, length)

    def tail(self, text: str, length: int) -> str:
        return self.part(text, len(text) - length, len(text))

    def lines(self, text: str, start: int = 0, end: int | None = None) -> list[str]:
        """The lines of `text[start:end]`, without their line feeds, each safe to show alone."""
        bounds = []
        for line in text[start:end].split("\n"):
            bounds.append((start, start + len(line)))
            start += len(line) + 1
        return self.parts(text, bounds)

    def clip(self, text: str, tokens: int) -> str:
        """The start and the end of a text that is longer than `tokens`."""
        whole = estimate_tokens(text)
        if whole <= tokens:
            return text
        half = max(0, len(text) * (tokens - _MARK_TOKENS) // whole // 2)
        gap = f"\n[... {len(text) - 2 * half} characters left out ...]\n"
        return self.head(text, half) + gap + self.tail(text, half)

    def parts(self, text: str, bounds: Sequence[tuple[int, int]]) -> list[str]:
        """As `part` for each start and end, with one search of the text."""
        masker = self._masker()
        bounds = [(max(start, 0), max(end, 0)) for start, end in bounds]
        first = max(0, min(itertools.chain(*bounds), default=0) - masker.reach)
        window = text[first : max(itertools.chain(*bounds), default=0) + masker.reach]
        secrets = masker.spans(window)
        return [_part(masker, window, secrets, start - first, end - first) for start, end in bounds]


class StreamTail:
    """The last `length` characters of a stream of bytes, in bounded memory."""

    def __init__(self, cutter: Cutter, length: int) -> None:
        self._cutter = cutter
        self._length = length
        self._held = bytearray()

    def add(self, data: bytes | bytearray) -> None:
        self._held += data
        del self._held[: -_WIDEST_CHARACTER * (self._length + self._cutter.margin)]

    def __str__(self) -> str:
        return self._cutter.tail(self._held.decode(errors="replace"), self._length)


def _part(masker: Masker, text: str, secrets: list[Span], start: int, end: int) -> str:
    part = text[start:end]
    if not part:
        return part
    first = bisect.bisect_right(secrets, start, key=lambda span: span[1])
    last = bisect.bisect_left(secrets, end, key=lambda span: span[0])
    split: list[Span] = []
    whole: list[Span] = []
    for begin, finish, kind in secrets[first:last]:
        is_whole = start <= begin and finish <= end
        inside = (max(begin, start) - start, min(finish, end) - start, kind)
        (whole if is_whole else split).append(inside)
    # A secret may be known by what stands near it, as a private key is by its first line.
    while whole:
        alone = f"\0{blanked(part, split)}\0"  # other text will be put around it
        recognised = {(begin - 1, finish - 1) for begin, finish, _ in masker.spans(alone)}
        lost = [span for span in whole if span[:2] not in recognised]
        if not lost:
            break
        split += lost
        whole = [span for span in whole if span[:2] in recognised]
    return masker.replace(part, split) if split else part
