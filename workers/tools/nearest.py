"""Finds the lines of a file that a passage, which is not in it, was most likely meant to be."""

import difflib
from collections import Counter
from collections.abc import Sequence

# They bound the work, whatever the sizes of the file and of the passage.
_MAX_LINES = 20_000
_MAX_WIDTH = 200
_MAX_WANTED = 200
_LEAST_LIKENESS = 0.6


def nearest_lines(lines: Sequence[str], passage: str) -> range | None:
    """The indexes of the lines most like `passage`, or None if none is much like it."""
    have = [_essence(line) for line in lines[:_MAX_LINES]]
    wanted = [_essence(line) for line in passage.strip().split("\n")[:_MAX_WANTED]]
    longest = max(wanted, key=len)
    if not longest:
        return None
    offsets = {line: offset for offset, line in enumerate(wanted) if line}
    if longest not in have:
        for similar in difflib.get_close_matches(longest, set(have), 1, _LEAST_LIKENESS):
            offsets.setdefault(similar, offsets[longest])
    # Each line that is found votes for where the passage would start. Long lines tell more.
    votes: Counter[int] = Counter()
    for index, line in enumerate(have):
        if line in offsets:
            votes[index - offsets[line]] += len(line)
    if not votes:
        return None
    [(start, _)] = votes.most_common(1)
    return range(max(start, 0), min(start + len(wanted), len(lines)))


def _essence(line: str) -> str:
    return "".join(line[: 2 * _MAX_WIDTH].split())[:_MAX_WIDTH]
