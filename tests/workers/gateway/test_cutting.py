"""No cut leaves a piece of a secret, and none disturbs what is not one."""

import random
import re

import pytest

from sandbox.streams import Excerpt
from workers.gateway.secrets.cutting import Cutter, StreamTail
from workers.gateway.secrets.masking import PLACEHOLDER, Masker
from workers.gateway.secrets.references import References

# Only the secrets hold these letters, so a single one that shows is a leak.
TELLTALE = re.compile("[QWXZ]")
NAMED = ["QWXZ-ZXWQ-QQWW", "QW XZ, ZX: WQ!", "QWX\nZZ\n  WQ XX", "QéW🙂XéZ🙂QQ"]
PATTERNS = [r"(?<=pin=)[QWXZ]{6}(?=;)", r"<<[QWXZ\n]+>>", r"(?m)^[QWXZ]{3}#$"]
PRINTED = [
    *NAMED,
    "QWXZ-\x1b[01;31mZXWQ\x1b[m-QQWW",
    "QWX\r\nZZ\r\n  WQ XX",
    "QW XZ,\n    ZX: WQ!",
    "ghp_" + "QWXZ" * 9,
    "QWXZ-ZXWQ-QQWWghp_" + "ZXWQ" * 9,
    "db://app:QWXZQWXZQW@host",
    "pin=QWXZQW;",
    "<<QW\nXZ>>",
    "\nQWX#\n",
    f"-----BEGIN PRIVATE KEY-----\n{'QWXZ' * 16}\n{'ZXWQ' * 16}\nQWXZ\n-----END PRIVATE KEY-----",
]
MASKER = Masker(References({}), secrets=NAMED, patterns=PATTERNS)
CUTTER = Cutter(lambda: MASKER)


def sample(chance):
    words = ["one", "two\n", "é🙂", "\x1b[0m", "\n\n"] * 3 + PRINTED
    return " ".join(chance.choices(words, k=8))


def leaks(text):
    return TELLTALE.findall(MASKER.mask(text))


@pytest.mark.parametrize("printed", PRINTED)
def test_no_place_of_a_cut_shows_a_piece(printed):
    text = f"before {printed} after"
    assert not leaks(text)
    assert any(leaks(text[:at]) or leaks(text[at:]) for at in range(len(text)))
    for at in range(len(text) + 1):
        assert not leaks(CUTTER.head(text, at))
        assert not leaks(CUTTER.tail(text, at))


@pytest.mark.parametrize("seed", range(5))
def test_any_part_is_safe_and_keeps_all_that_is_no_secret(seed):
    chance = random.Random(seed)
    for _ in range(100):
        text = sample(chance)
        start, end = sorted(chance.choices(range(len(text) + 1), k=2))
        part = CUTTER.part(text, start, end)
        assert not leaks(f"cut {part} here")
        assert re.fullmatch(
            ".+".join(map(re.escape, PLACEHOLDER.split(part))), text[start:end], re.S
        )
        assert part.count("one") == text[start:end].count("one")
        lines = CUTTER.lines(text, start, end)
        assert len(lines) == text[start:end].count("\n") + 1
        assert not leaks("\n".join(f"{number}\t{line}" for number, line in enumerate(lines)))


def test_a_secret_that_is_kept_whole_is_left_for_the_gateway_to_mask_and_restore():
    text = f"a {NAMED[1]} b {NAMED[0]}"
    assert CUTTER.head(text, len(text) - 3).startswith(f"a {NAMED[1]} b [masked:secret:")


@pytest.mark.parametrize("seed", range(3))
def test_an_excerpt_of_a_stream_splits_no_secret(seed):
    chance = random.Random(seed)
    for _ in range(100):
        data = (sample(chance) + " " * chance.choice([1, 1, 1, 200]) + sample(chance)).encode()
        limit, step = chance.randrange(len(data) + 20), chance.randrange(1, 99)
        excerpt = Excerpt(limit, CUTTER)
        for at in range(0, len(data), step):
            excerpt.add(data[at : at + step])
        assert not leaks(bytes(excerpt).decode(errors="replace"))
        assert (bytes(excerpt) == data) == (len(data) <= limit)


@pytest.mark.parametrize("margin", ["+", "E       ", "   12\t", "src/a b.py:7:"])
def test_the_short_lines_of_a_secret_are_found_behind_a_margin(margin):
    masker = Masker(References({}), secrets=["QWXZ\nZXWQ\n}\nQQ WW XX"])
    text = "".join(f"{margin}{line}\n" for line in ("QWXZ", "ZXWQ", "}", "QQ WW XX", "}"))
    masked = PLACEHOLDER.sub("*", masker.mask(text))
    assert masked == "".join(f"{margin}{line}\n" for line in "**}*}")


def test_a_private_key_is_known_by_its_last_line_too():
    commit = "0a1b" * 10
    key = f" {'QWXZ' * 16}\n {'ZXWQ' * 16}\n QWXZ\n -----END RSA PRIVATE KEY-----\n"
    masked = MASKER.mask(f"index {commit}\n@@ -20,4 +20,5 @@\n{key}")
    assert (TELLTALE.findall(masked), commit in masked) == ([], True)


def test_the_end_of_a_long_stream_splits_no_secret():
    for length in range(1, 30):
        tail = StreamTail(CUTTER, length)
        for _ in range(30):
            tail.add(f"{NAMED[3]} ".encode() * 500)
        assert "[masked:" in MASKER.mask(f"{tail}") or length == 1
        assert not leaks(str(tail))
