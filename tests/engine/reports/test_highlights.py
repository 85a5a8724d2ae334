"""Syntax colours and changed words."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.reports.pages.highlights import Highlighter


def styles_of(lines, path="a.py", first=1):
    diff = {"files": [{"path": path, "hunks": [{"old": first, "new": first, "lines": lines}]}]}
    return Highlighter().highlighted(diff)["files"][0]["hunks"][0]["styles"]


def marked(lines, style, **place):
    """For each line, the text that has this class."""
    found = []
    for line, stretches in zip(lines, styles_of(lines, **place), strict=True):
        pairs = zip(stretches[::2], stretches[1::2], strict=True)
        classes = [each.split() for length, each in pairs for _ in range(length)]
        found.append("".join(c for c, own in zip(line[1:], classes, strict=False) if style in own))
    return found


@pytest.mark.parametrize(
    ("lines", "changed"),
    [
        (["-fee = 3 + x", "+fee = 4 + x"], ["3", "4"]),
        (["-f(a, b)", "+# A new line", "+f(a, c)"], ["b", "", "c"]),
        (["-import os", "+return [1]"], ["", ""]),
        (["-😀 = old(1)", " x", "+😀 = new(1)"], ["", "", ""]),
    ],
)
def test_only_an_edited_line_has_changed_words(lines, changed):
    assert marked(lines, "x") == changed


@pytest.mark.parametrize("path", ["a.py", "a.mjs", "a.ts", "a.go", "a.rs", "A.java", "a.h"])
def test_the_language_comes_from_the_name(path):
    assert marked(["+return 1;"], "k", path=path) == ["return"]


def test_a_hunk_that_begins_in_a_docstring_keeps_its_code_as_code():
    assert marked([' the end."""', "+return 1"], "k", first=9) == ["", "return"]


def test_a_change_past_the_room_is_left_plain():
    assert styles_of(["+return 1"] * 40_000) == []


def test_a_highlighter_that_is_out_of_time_leaves_lines_plain(monkeypatch):
    monkeypatch.setattr("engine.reports.pages.highlights._MOST_SECONDS", -1)
    assert styles_of(["+return 1"]) == []


@given(st.lists(st.tuples(st.sampled_from(" +-"), st.text("ab \"'#`\\\t😀(", max_size=12))))
def test_the_stretches_cover_each_line_exactly(pairs):
    lines = [sign + text for sign, text in pairs]
    for line, stretches in zip(lines, styles_of(lines), strict=True):
        assert sum(stretches[::2]) == (len(line) - 1 if stretches else 0)
