"""Token counts without a tokenizer."""

import math
import re


def estimate_tokens(text: str) -> int:
    """Four ASCII characters a token. Other scripts count more, by their length in UTF-8."""
    if text.isascii():
        return math.ceil(len(text) / 4)
    continuation_bytes = len(text.encode(errors="replace")) - len(text)
    return math.ceil(len(text) / 4 + continuation_bytes * 0.6)


def count_words(text: str) -> int:
    """Close to the fewest tokens that any tokenizer could make of it."""
    return len(re.findall(r"[^\W_]+", text))
