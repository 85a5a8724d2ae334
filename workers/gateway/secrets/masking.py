"""Finds secrets in text, and puts a stable placeholder in the place of each."""

import bisect
import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Self
from urllib.parse import quote

import attrs

from workers.errors import SetupError
from workers.gateway.secrets import shapes
from workers.gateway.secrets.references import References

KEY, SECRET, PATTERN = "key", "secret", "pattern"
_KINDS = "|".join(sorted({KEY, SECRET, PATTERN} | shapes.KINDS))
_DIGITS = 10
OPENING = "[masked:"
PLACEHOLDER = re.compile(rf"\[masked:(?:{_KINDS}):[0-9a-f]{{{_DIGITS}}}\]")
MIN_SECRET_LENGTH = 8  # a shorter value could be any word
# Of a secret with several lines, those this long are masked on their own too.
_MIN_LINE_LENGTH = 20
_MOST_PASSES = 8
_MOST_CACHED = 50_000  # texts, at about 100 bytes each
_WORD = re.compile(r"\w")
# A token or a pattern's match that is longer than this may go unrecognised beside a cut.
_LONGEST_MATCH = 20_000
# What a terminal obeys and does not show. A colour may change in the middle of a secret.
ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")
# A line break, and what a diff, a listing or a test runner puts in front of the next line.
_LINE_BREAK_AND_MARGIN = r"[^\S\n]*+\n[^\n]{0,200}?"

Span = tuple[int, int, str]  # start, end and kind


@attrs.frozen
class MaskedValue:
    kind: str
    placeholder: str
    value: str = attrs.field(repr=False)


class Masker:
    """One policy: a new policy is a new masker."""

    def __init__(
        self,
        references: References,
        keys: Iterable[str] = (),
        secrets: Iterable[str] = (),
        patterns: Iterable[str] = (),
    ) -> None:
        self._references = references
        kinds = dict.fromkeys(keys, KEY)
        kinds |= {value: SECRET for value in secrets if value not in kinds}
        self.secrets = tuple(value for value in kinds if value.strip())
        self._known = {form: kinds[value] for value in self.secrets for form in _spellings(value)}
        self._spaced = [(_any_spacing(v), kinds[v]) for v in self.secrets if len(v.split()) > 1]
        self._line_pairs = [(pair, kinds[v]) for v in self.secrets for pair in _line_pairs(v)]
        self._learned: dict[str, str] = {}
        self._found_clean: set[bytes] = set()  # the digests of texts with nothing to mask
        self.issued: set[str] = set()  # placeholders
        self._patterns = [_compile(pattern) for pattern in patterns]
        self._shortest = 1 if self._patterns else min([MIN_SECRET_LENGTH, *map(len, self._known)])
        # How far from a place in a text one must look to know whether it is part of a secret.
        self.reach = _LONGEST_MATCH + max(map(len, self._known), default=0)
        self.may_span_lines = bool(self._patterns) or any("\n" in form for form in self._known)

    def mask(self, text: str, findings: list[MaskedValue] | None = None) -> str:
        """Return the text with a placeholder for each secret, and add those to `findings`.

        Masking twice is masking once.
        """
        if len(text) < self._shortest:
            return text
        # A placeholder ends a word, and so can bring to light a secret that touches it.
        for _ in range(_MOST_PASSES):
            spans = self._find_all(text)
            masked = self.replace(text, spans, findings) if spans else text
            if masked == text:
                break
            text = masked
        return text

    def mask_cached(self, text: str, findings: list[MaskedValue]) -> str:
        """As `mask`, for text that will come again: each request repeats its conversation."""
        digest = hashlib.sha256(text.encode(errors="surrogatepass")).digest()
        if digest in self._found_clean:
            return text
        masked = self.mask(text, findings)
        if masked == text:
            if len(self._found_clean) >= _MOST_CACHED:
                self._found_clean.clear()
            self._found_clean.add(digest)
        return masked

    def spans(self, text: str) -> list[Span]:
        """Where `mask` would put its placeholders, in order."""
        found: list[Span] = []
        for _ in range(_MOST_PASSES):
            new = _outside_placeholders(text, self._find_all(blanked(text, found)))
            widened = _merged(found + new)
            if widened == found:
                break
            found = widened
        return found

    def mask_known(self, text: str, findings: list[MaskedValue] | None = None) -> str:
        """Only keys and named secrets, and none so short that it could be an ordinary word."""
        if len(text) < MIN_SECRET_LENGTH:
            return text
        spans = [
            span for span in _find(self._known, text) if span[1] - span[0] >= MIN_SECRET_LENGTH
        ]
        return self.replace(text, spans, findings) if spans else text

    def learn(self, finding: MaskedValue) -> None:
        """Mask this value from now on, even without the surroundings that gave it away."""
        self._learned[finding.value] = finding.kind
        self._found_clean.clear()
        self._shortest = min(self._shortest, len(finding.value))

    def inherit(self, earlier: Self) -> None:
        self.issued = earlier.issued
        for value, kind in earlier._learned.items():
            self.learn(MaskedValue(kind, "", value))

    def likely_kinds(self, text: str) -> list[str]:
        spans = _outside_placeholders(text, list(self._find_likely(text)))
        return sorted({kind for _, _, kind in spans})

    def _find_all(self, text: str) -> list[Span]:
        spans = list(self._find_plain(text))
        if "\x1b" in text:
            spans += self._find_across_escapes(text)
        return spans

    def _find_plain(self, text: str) -> Iterator[Span]:
        yield from _find(self._known, text)
        yield from _find(self._learned, text)
        for spaced, kind in self._spaced:
            yield from ((*match.span(), kind) for match in spaced.finditer(text))
        for pair, kind in self._line_pairs:
            for match in pair.finditer(text):
                lines = (line for line in (1, 2) if _WORD.search(match[line]))
                yield from ((*match.span(line), kind) for line in lines)
        yield from self._find_likely(text)

    def _find_across_escapes(self, text: str) -> Iterator[Span]:
        """Those that show once the escapes are taken out."""
        places: list[int] = []  # of each escape, in the text without them
        removed = [0]
        for escape in ESCAPES.finditer(text):
            places.append(escape.start() - removed[-1])
            removed.append(removed[-1] + len(escape[0]))
        for start, end, kind in self._find_plain(ESCAPES.sub("", text)):
            before_start = removed[bisect.bisect_right(places, start)]
            before_end = removed[bisect.bisect_left(places, end)]
            yield start + before_start, end + before_end, kind

    def _find_likely(self, text: str) -> Iterator[Span]:
        yield from shapes.find_shapes(text)
        for pattern in self._patterns:
            yield from ((*match.span(), PATTERN) for match in pattern.finditer(text) if match[0])

    def replace(
        self, text: str, spans: list[Span], findings: list[MaskedValue] | None = None
    ) -> str:
        """The text with a placeholder in each of these places."""
        pieces: list[str] = []
        position = 0
        for start, end, kind in _merged(_outside_placeholders(text, spans)):
            value = text[start:end]
            placeholder = f"{OPENING}{kind}:{self._references.to(value, _DIGITS)}]"
            self.issued.add(placeholder)
            if findings is not None:
                findings.append(MaskedValue(kind, placeholder, value))
            pieces += (text[position:start], placeholder)
            position = end
        return "".join(pieces) + text[position:]


def blanked(text: str, spans: list[Span]) -> str:
    """The text at its own length, with a character that ends a word all over each span."""
    pieces: list[str] = []
    position = 0
    for start, end, _ in _merged(spans):
        pieces += (text[position:start], "\0" * (end - start))
        position = end
    return "".join(pieces) + text[position:]


def _any_spacing(value: str) -> re.Pattern[str]:
    """Finds the value however it was wrapped or indented, and with any line ends."""
    return re.compile(r"\s++".join(map(re.escape, value.split())))


def _line_pairs(value: str) -> Iterator[re.Pattern[str]]:
    """Each finds two lines of the value in a row, where one is too short to be known alone."""
    lines = [line.strip() for line in value.splitlines()]
    lines = [line for line in lines if line and not line.startswith("-----")]
    for first, second in itertools.pairwise(lines):
        has_short_line = min(len(first), len(second)) < _MIN_LINE_LENGTH
        if has_short_line and len(first + second) >= MIN_SECRET_LENGTH:
            yield re.compile(f"({re.escape(first)}){_LINE_BREAK_AND_MARGIN}({re.escape(second)})")


def _find(kinds: dict[str, str], text: str) -> Iterator[Span]:
    for value, kind in kinds.items():
        start = text.find(value)
        while start >= 0:
            yield start, start + len(value), kind
            start = text.find(value, start + len(value))


def _spellings(value: str) -> set[str]:
    """The value as it stands in plain text, in JSON and in a URL."""
    value = value.strip()
    lines = (line.strip() for line in value.splitlines())
    return {
        value,
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        quote(value, safe="", errors="replace"),
        *(line for line in lines if len(line) >= _MIN_LINE_LENGTH and not line.startswith("-----")),
    }


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise SetupError(
            f"the pattern {pattern!r} is not a regular expression: {error}", key="patterns"
        ) from None


def _outside_placeholders(text: str, spans: list[Span]) -> list[Span]:
    if not spans or OPENING not in text:
        return spans
    inside = bytearray(len(text))
    for match in PLACEHOLDER.finditer(text):
        inside[match.start() : match.end()] = b"\1" * len(match[0])
    free = re.compile(b"\0+")
    return [(*run.span(), kind) for *span, kind in spans for run in free.finditer(inside, *span)]


def _merged(spans: list[Span]) -> list[Span]:
    """Secrets that overlap are masked as one, of the kind that is guarded most closely."""
    rank = {KEY: 0, SECRET: 1, PATTERN: 3}
    merged: list[Span] = []
    for start, end, kind in sorted(spans):
        if merged and start < merged[-1][1]:
            first, last, other = merged[-1]
            merged[-1] = first, max(last, end), min(other, kind, key=lambda k: rank.get(k, 2))
        else:
            merged.append((start, end, kind))
    return merged
