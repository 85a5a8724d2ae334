"""Where masking and cutting begin and end, case by case."""

import json
import re
import tracemalloc

import pytest

from workers.gateway.secrets.cutting import Cutter, StreamTail
from workers.gateway.secrets.masking import PLACEHOLDER, Masker
from workers.gateway.secrets.references import References
from workers.tokens import estimate_tokens

TOKEN = "ghp" + "_" + "a1B2" * 9


def masker(keys=(), secrets=(), patterns=()):
    return Masker(References({}), keys, secrets, patterns)


def cutter(**policy):
    made = masker(**policy)
    return Cutter(lambda: made)


def starred(text):
    return PLACEHOLDER.sub("*", text)


@pytest.mark.parametrize(
    ("secret", "text", "shown"),
    [
        ("QW", "QW", "*"),
        ("QWXZ", "QWXZQWXZ", "**"),
        ("QW XZ", "a QW\n  XZ b", "a * b"),
        (" ", "a b c d e f", "a b c d e f"),
        ('Q"é', json.dumps('Q"é'), '"*"'),
        ('Q"é', json.dumps('Q"é', ensure_ascii=False), '"*"'),
        (f"{'Q' * 20}\nW", f"a {'Q' * 20} b", "a * b"),
        (f"{'Q' * 19}\nW", f"a {'Q' * 19} b", f"a {'Q' * 19} b"),
        (f"{'Q' * 19}\n{'W' * 19}", f"+{'Q' * 19}\n+{'W' * 19}", "+*\n+*"),
        ("QQQQ\n\nWWWW", "+QQQQ\n+WWWW", "+*\n+*"),
        ("QQQQ\nWWW", "+QQQQ\n+WWW", "+QQQQ\n+WWW"),
        ("-----BEGIN A THING-----\nQW", "-----BEGIN A THING-----", "-----BEGIN A THING-----"),
        ("QWXZQWXZ", "a\x1b[1mQWXZ\x1b[0mQWXZ\x1b[0mb", "a\x1b[1m*\x1b[0mb"),
    ],
)
def test_what_a_named_secret_hides(secret, text, shown):
    assert starred(masker(secrets=[secret]).mask(text)) == shown


def test_a_placeholder_keeps_the_form_that_saved_conversations_hold():
    assert re.fullmatch(r"\[masked:key:[0-9a-f]{10}\]", masker(keys=["QWXZ"]).mask("QWXZ"))


def test_a_pattern_is_found_in_the_shortest_text():
    assert starred(masker(patterns=["Q"]).mask("Q")) == "*"


@pytest.mark.parametrize(("secret", "masked"), [("QWXZQWX", False), ("QWXZQWXZ", True)])
@pytest.mark.parametrize("before", ["", "a", "some words "])
def test_in_a_name_only_a_secret_of_eight_characters_is_masked(secret, masked, before):
    shown = starred(masker(secrets=[secret]).mask_known(before + secret))
    assert shown == before + ("*" if masked else secret)


@pytest.mark.parametrize(
    ("policy", "kind"),
    [
        ({"keys": [TOKEN[2:]], "secrets": [TOKEN]}, "key"),
        ({"keys": [TOKEN[:-2]], "secrets": [TOKEN[2:]]}, "key"),
        ({"keys": [TOKEN], "secrets": [TOKEN]}, "key"),
        ({"secrets": [TOKEN[2:]]}, "secret"),
        ({"patterns": ["=g"]}, "github-token"),
    ],
)
def test_secrets_that_overlap_are_one_of_the_most_guarded_kind(policy, kind):
    """A key must never pass for a kind that a model may write back."""
    found = []
    masker(**policy).mask(f"={TOKEN}", found)
    assert [each.kind for each in found] == [kind]
    assert TOKEN[4:-2] not in repr(found)


def test_a_new_policy_keeps_what_the_old_one_learned():
    old, found = masker(patterns=["(?<=pin=)[A-Z]+"]), []
    old.mask("pin=QWX", found)
    old.learn(found[0])
    new = masker()
    new.inherit(old)
    assert starred(new.mask("QWX")) == "*"
    assert found[0].placeholder in new.issued


def test_the_cache_hides_no_secret_whatever_it_begins_with():
    made = masker(secrets=["0QWXZ", "zQWXZ"])
    for text in ("0QWXZ", "zQWXZ") * 2:
        assert starred(made.mask_cached(text, [])) == "*"


@pytest.mark.parametrize(
    ("policy", "text", "waits"),
    [
        ({"secrets": ["QWXZ"]}, "text", False),
        ({"secrets": ["QW\nXZ"]}, "text", True),
        ({"patterns": ["Q"]}, "text", True),
        ({}, "-----BEGIN PRIVATE KEY", True),
    ],
)
def test_a_stream_is_held_back_only_if_a_later_line_could_complete_a_secret(policy, text, waits):
    made = cutter(**policy)
    assert made.unsettled(text) == (made.margin if waits else 0)


@pytest.mark.parametrize(
    ("policy", "secret"),
    [({"secrets": [f"<{'Q' * 30_000}>"]}, f"<{'Q' * 30_000}>"), ({"patterns": ["<Q+>"]}, "")],
    ids=["named", "matched"],
)
def test_a_long_secret_is_known_at_a_cut_far_into_a_text(policy, secret):
    secret = secret or f"<{'Q' * 19_000}>"
    made, padding = cutter(**policy), "." * 60_000
    text = padding + secret + padding
    assert starred(made.part(text, 59_998, 60_005)) == "..*"
    assert starred(made.tail(text, 60_005)) == "*" + padding


def test_the_end_of_a_stream_of_wide_characters_splits_no_long_secret():
    secret = f"<{'🙂' * 19_000}>"
    tail = StreamTail(cutter(patterns=["<🙂+>"]), 5)
    tail.add(f"start {secret}..".encode())
    assert starred(str(tail)) == "*.."


def test_the_end_of_a_stream_takes_bounded_memory():
    tail, piece = StreamTail(cutter(), 100), b"." * 100_000
    tracemalloc.start()
    for _ in range(50):
        tail.add(piece)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1_000_000


def test_a_secret_that_loses_what_gave_it_away_is_masked_at_the_cut():
    made, text = cutter(patterns=["(?<=pin=)[A-Z]+"]), "pin=QWXZ;"
    assert starred(made.tail(text, 5)) == "*;"


def test_a_cut_of_plain_text_is_a_slice():
    made, text = cutter(), "ab\ncd\nef"
    assert [made.head(text, 0), made.head(text, 4), made.head(text, 99)] == ["", "ab\nc", text]
    assert [made.tail(text, 0), made.tail(text, 4), made.tail(text, 99)] == ["", "d\nef", text]
    assert (made.lines(text), made.lines(text, 1, 7)) == (["ab", "cd", "ef"], ["b", "cd", "e"])
    assert made.parts(text, []) == []


def test_a_part_that_is_just_a_secret_or_just_beside_one_is_left_as_it_is():
    made, text = cutter(secrets=["QWXZ"]), "ab QWXZ cd"
    assert made.parts(text, [(0, 3), (3, 7), (7, 10), (1, 9)]) == ["ab ", "QWXZ", " cd", text[1:9]]


def test_a_clip_keeps_both_ends_and_says_how_much_it_left_out():
    made, text = cutter(), "".join(f"word{number} " for number in range(1000))
    assert made.clip(text, estimate_tokens(text)) == text
    head, gap, tail = made.clip(text, 200).split("\n")
    assert (head, tail) == (text[: len(head)], text[-len(head) :])
    assert gap == f"[... {len(text) - 2 * len(head)} characters left out ...]"
    assert 170 < estimate_tokens(head + tail) < 200
    assert made.clip(text, 0) == f"\n[... {len(text)} characters left out ...]\n"
