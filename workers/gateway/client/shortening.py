"""Shortens a command's output. The result depends on that text alone.

A model also reads files through its shell. So a line is left out only if it is known to be noise,
and never because it merely resembles its neighbours.
"""

import functools
import itertools
import re
from collections.abc import Iterator

from workers.gateway.secrets.masking import ESCAPES

_SHORTEST_RUN = 5  # lines
_LONGEST_PROGRESS_LINE = 400

# A line with one of these is never left out, unless an equal one stays.
_TROUBLE = re.compile(
    r"err(?:or|!|no)|fail|fatal|panic|warn|exception|traceback|abort|denied|refused|cannot|not ok"
    r"|timed? ?out|skip|\[masked:|[\u2715\u2716\u2717\u2718\u00d7\u25cf]",
    re.IGNORECASE,
)
# Lines that say only that one more step went well.
_STEP = re.compile(
    r"""
    \S+::.*\ PASSED (?:\ +\[\ *\d+%\])? $                     # pytest
    | \[gw\d+\]\ \[\ *\d+%\]\ PASSED\ .*                      # pytest-xdist
    | (?:\S+\ )? \.+\ +\[\ *\d+%\] $                          # pytest's dots
    | (?:test\ )? \S.*\ \.\.\.\ ok $                          # Cargo, unittest
    | ===\ (?:RUN|PAUSE|CONT|NAME)\ | \ *---\ PASS:\ .*       # Go
    | go:\ downloading\ .*
    | \ +[\u2713\u2714]\ .* | \ ?PASS\ +\S+\.\w+ (?:\ \(.*\))? $    # Jest, Vitest, Mocha
    | \ *ok\ \d+ (?:\ [^\#]*)? $                              # TAP
    | \ +(?:Compiling|Checking|Downloaded|Downloading|Fresh|Adding)\ \S+\ v\d   # Cargo
    | \ *(?:Collecting|Downloading|Using\ cached|Processing)\ \S+ (?:\ \(.*\))? $   # pip
    | Requirement\ already\ satisfied:
    | npm\ (?:http|timing)\ .*
    | (?:Get|Hit):\d+\ | (?:Unpacking|Setting\ up)\ \S+\ \(   # apt
    | Selecting\ previously\ unselected\ | Preparing\ to\ unpack\ .*
    | \[(?:\ *\d+%|\d+/\d+)\]\ (?:Building|Built|Linking|Compiling)\ .*   # CMake, Ninja
    | (?:\[INFO\]\ )? Download(?:ing|ed)\ from\ \S+:          # Maven
    """,
    re.VERBOSE,
)
# How far a job has come: `45%` or `9/20`, but not a part of a date, an address or a CSV row.
_AMOUNT = re.compile(r"(?<![\w./,;\t\"])(\d{1,9}(?:\.\d{1,9})?) ?(?:%|/ ?\d{1,9}(?![\w./]))")
_CHANGING = re.compile(r"[\d\W_]+")  # what differs between two states of a meter
_TO_LINE_START = re.compile(r"\x1b\[[01]?G")
_CURSOR_UP = re.compile(r"\x1b\[(\d{0,4})[AF]")


@functools.lru_cache(maxsize=1024)  # each request repeats the results before it
def shorten(text: str) -> str:
    """Return the output without colours, text that was drawn over, progress and repeats."""
    lines = _as_shown(text)
    return "\n".join(_fold_meters(_fold_steps(_fold_repeats(lines))))


def _as_shown(text: str) -> list[str]:
    """Return the lines that a terminal would be left showing, and any error that it drew over."""
    if "\x1b" in text:  # else a carriage return at a line's end may be a file's own
        text = _TO_LINE_START.sub("\r", text).replace("\r\n", "\n")
    lines: list[str] = []
    standing: list[int] = []  # the lines that the cursor has not gone back over
    for raw in text.split("\n"):
        for count in _CURSOR_UP.findall(raw):
            del standing[-(int(count or 1) or 1) :]
        lines += _last_state(ESCAPES.sub("", raw))
        standing.append(len(lines) - 1)
    return _without_redrawn(lines, set(standing))


def _last_state(line: str) -> list[str]:
    """Return what was last written on a line, after any errors that it replaced."""
    if "\r" not in line.removesuffix("\r"):
        return [line]
    *earlier, last = [state for state in line.split("\r") if state.strip()] or [""]
    return [*filter(_TROUBLE.search, earlier), last]


def _without_redrawn(lines: list[str], standing: set[int]) -> list[str]:
    """Drop each line that was drawn over, if a later one shows the same thing.

    Output that was cut can move the cursor too far, so the movement alone is not believed.
    """
    if len(standing) == len(lines):
        return lines
    kept: list[str] = []
    later = {""}
    for number, line in reversed(list(enumerate(lines))):
        subject = line.strip() if _TROUBLE.search(line) else _CHANGING.sub("", line)
        if number in standing or subject not in later:
            kept.append(line)
        later.add(subject)
    return kept[::-1]


def _fold_repeats(lines: list[str]) -> Iterator[str]:
    for line, group in itertools.groupby(lines):
        run = list(group)
        folded = [line, f"[... the line above comes {len(run) - 1} more times ...]"]
        yield from _shorter(run, folded)


def _fold_steps(lines: Iterator[str]) -> Iterator[str]:
    for is_step, group in itertools.groupby(lines, _is_step):
        run = list(group)
        yield from _ends_of(run) if is_step else run


def _fold_meters(lines: Iterator[str]) -> Iterator[str]:
    """Fold lines that differ only in numbers and bars, if their amount keeps rising."""
    for subject, group in itertools.groupby(lines, _meter_subject):
        run = list(group)
        yield from _ends_of(run) if subject is not None and _rises(run) else run


def _may_be_progress(line: str) -> bool:
    return len(line) <= _LONGEST_PROGRESS_LINE and not _TROUBLE.search(line)


def _is_step(line: str) -> bool:
    return _may_be_progress(line) and bool(_STEP.match(line.rstrip()))


def _meter_subject(line: str) -> str | None:
    is_meter = _may_be_progress(line) and _AMOUNT.search(line)
    return _CHANGING.sub("", line) if is_meter else None


def _rises(run: list[str]) -> bool:
    amounts = [float(_AMOUNT.findall(line)[0]) for line in run]
    return amounts == sorted(amounts) and amounts[0] < amounts[-1]


def _ends_of(run: list[str]) -> list[str]:
    """The last line stays, since it names the step that any output after it belongs to."""
    return _shorter(run, [run[0], f"[... {len(run) - 2} progress lines left out ...]", run[-1]])


def _shorter(run: list[str], folded: list[str]) -> list[str]:
    is_worth_it = len(run) >= _SHORTEST_RUN and len("\n".join(folded)) < len("\n".join(run))
    return folded if is_worth_it else run
