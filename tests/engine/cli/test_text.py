import json
import re

from hypothesis import given
from hypothesis import strategies as st

from engine.reports.styled import HANG, Styled, render, wrapped
from engine.text import clock, dollars, inert, inert_json, rounded
from tests.engine.cli.conftest import HOSTILE, assert_inert

BITS = ["#", "##", "[", "vso", ":", "::", "error", " ", "\n", "\r", "\x1b", "[0m", "\u00a0", "\\"]
TEXTS = st.lists(st.sampled_from([*BITS, "::error::", "##[error]"]), max_size=12).map("".join)


def obeyed(text):
    """As GitHub's runner reads a log."""
    return "##[" in text or any(re.match(r"::\w.*::", line.strip()) for line in text.split("\n"))


def test_commands_are_defused_and_stay_readable():
    assert_inert(inert(HOSTILE))
    assert ": :error file=a::forged" in inert(HOSTILE)
    assert "## [error]forged" in inert(HOSTILE)


def test_ordinary_text_is_left_alone():
    text = "## Heading [x]\nstd::vector<int> a::b;\n\t::global();\ntests/a.py::test_b 日本語"
    assert inert(text) == text


@given(st.lists(TEXTS, max_size=4), st.booleans(), st.integers(1, 30))
def test_no_pieces_add_up_to_a_command(texts, colour, width):
    line = [HANG, *(Styled(text, "red" if index % 2 else "") for index, text in enumerate(texts))]
    for row in (line, *wrapped(line, width)):
        shown = render(row, colour=colour).replace("\x1b[31m", "").replace("\x1b[0m", "")
        assert "\x1b" not in shown
        assert not obeyed(shown)


@given(TEXTS)
def test_json_keeps_its_value(text):
    line = inert_json(json.dumps({text: text}))
    assert json.loads(line) == {text: text}
    assert not obeyed(line)


def test_only_what_follows_a_hang_is_wrapped():
    rows = wrapped(["key  ", HANG, "one two three four"], 14)
    assert [render(row) for row in rows] == ["key  one two", "     three", "     four"]
    assert len(list(wrapped(["engine resume a very long command"], 14))) == 1


def test_figures():
    assert [clock(59.9), clock(3725)] == ["0:59", "1:02:05"]
    assert [dollars(0), dollars(0.0042), dollars(1234.5)] == ["$0.00", "$0.0042", "$1,234.50"]
    assert [rounded(950), rounded(12_340), rounded(2_000_000)] == ["950", "12.3k", "2M"]
