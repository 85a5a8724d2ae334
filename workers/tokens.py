"""Token counts without a tokenizer."""

import math
import re
import string

_MARK_TOKENS = 10
_LONGEST_WORD = 256
_IN_A_WORD = string.ascii_letters + string.digits + "_+/=.-"


def estimate_tokens(text: str) -> int:
    """Four ASCII characters a token. Other scripts count more, by their length in UTF-8."""
    if text.isascii():
        return math.ceil(len(text) / 4)
    continuation_bytes = len(text.encode(errors="replace")) - len(text)
    return math.ceil(len(text) / 4 + continuation_bytes * 0.6)


def count_words(text: str) -> int:
    """Close to the fewest tokens that any tokenizer could make of it."""
    return len(re.findall(r"[^\W_]+", text))


def clip(text: str, tokens: int) -> str:
    """Its start and its end."""
    whole = estimate_tokens(text)
    if whole <= tokens:
        return text
    half = max(0, len(text) * (tokens - _MARK_TOKENS) // whole // 2)
    head, tail = before_cut(text[: half + 1]), after_cut(text[len(text) - half - 1 :])
    return f"{head}\n[... {len(text) - len(head) - len(tail)} characters left out ...]\n{tail}"


def before_cut(head: str) -> str:
    """Without the word that a cut may have split, since half a secret would escape masking."""
    return head[:-_LONGEST_WORD] + head[-_LONGEST_WORD:].rstrip(_IN_A_WORD)


def after_cut(tail: str) -> str:
    return tail[:_LONGEST_WORD].lstrip(_IN_A_WORD) + tail[_LONGEST_WORD:]
