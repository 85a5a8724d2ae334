"""Shortens an old and a new text to the places where they differ."""

import difflib

_CONTEXT_LINES = 3
_MOST_LINES = 2000  # comparing takes more than linear time
_GAP = "\n[...]\n"


def excerpts(old: str, new: str, limit: int) -> tuple[str, str]:
    """Return both texts whole if they fit the limit, and else each edit with some context."""
    old_lines, new_lines = old.split("\n"), new.split("\n")
    if max(len(old), len(new)) <= limit or max(len(old_lines), len(new_lines)) > _MOST_LINES:
        return old, new
    matcher = difflib.SequenceMatcher(None, old_lines, new_lines)
    old_parts, new_parts = [], []
    for hunk in matcher.get_grouped_opcodes(_CONTEXT_LINES):
        _, old_start, _, new_start, _ = hunk[0]
        _, _, old_end, _, new_end = hunk[-1]
        old_parts.append("\n".join(old_lines[old_start:old_end]))
        new_parts.append("\n".join(new_lines[new_start:new_end]))
    return _GAP.join(old_parts), _GAP.join(new_parts)
