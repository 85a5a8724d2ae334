"""Comments and attributes that switch a tool off for a whole file."""

import bisect
import re
from collections.abc import Iterator

_COMMENT = r"[ \t]*(?:\#+|//+|/\*+|\*|<!--|--|;+)[ \t]*"
_TOOL = r"@?[a-z][\w-]{0,30}?"
_OFF = r"(?:disable|ignore|skip|exclude|off|no-?(?:qa|check|lint|cover|flow|format|verify))"

_ANYWHERE = re.compile(
    rf"""(?imx)^{_COMMENT}(?:
        {_TOOL}[:\ -]\ ?(?:{_OFF}[\ _-](?:file|all|errors)\b|file-{_OFF})
      | {_TOOL}:\ ?noqa\b | (?:mypy|pyright|pyre|pytype|ty):\ ?(?!ignore\[|ignore$)\S
      | @[\w-]*no(?:check|flow|lint|format)\b | eslint\ [\w@/-]+\ ?:
      | Code\ generated\ .*DO\ NOT\ EDIT | @generated\b
    ).*\n?"""
)
_ATTRIBUTE = re.compile(
    r"(?m)^[ \t]*(?:#!\[(?:cfg_attr\([^\]]{0,100})?(?:allow|expect|warn|rustfmt::skip|coverage)\b"
    r"[^\]]{0,2000}\]|@file:Suppress\([^)]{0,2000}\))[ \t]*\r?\n?"
)
# These hold until they are switched on again. An indented line comment ends with its block.
_SWITCH = rf"(?!shellcheck){_TOOL}(?:[: -] ?| warning )"
_SWITCH_OFF = rf"(?:{_SWITCH}(?:disable|off|ignore[ -]start)(?![\w-])(?!.*\bnext\b)|NOLINTBEGIN)"
_FROM_HERE_ON = re.compile(
    rf"(?im)(?:/\*\s{{0,9}}{_SWITCH_OFF}[^*]{{0,2000}}\*/"
    rf"|^(?![ \t]){_COMMENT}{_SWITCH_OFF}.*)\r?\n?"
)
_ON_AGAIN = re.compile(
    rf"(?im)^{_COMMENT}(?:{_SWITCH}(?:enable|on|restore|ignore[ -](?:stop|end))\b|NOLINTEND).*"
)
# These cover the next statement, or the file if they come before all code.
_AT_THE_TOP = re.compile(
    rf"(?im)^{_COMMENT}(?:{_TOOL}: ?{_OFF}|{_TOOL} disable(?==)|nolint)\b(?!-).*\n?"
)
_CODE = re.compile(rf"(?m)^(?!{_COMMENT})[ \t]*\S")
# Taking one of these away has the same effect.
_DEMAND = re.compile(
    rf"(?m)^(?:#!\[(?:deny|forbid)\([^\]]{{0,2000}}\]"
    rf"|{_COMMENT}(?:@ts-check|@flow|\w+: ?strict)\b.*)\r?\n"
)


def restore_suppressions(base: str, new: str) -> str:
    """Return the new text without the suppressions that it adds, and with the demands it drops."""
    old = {_meaning(found): found[0] for found in _suppressions(base)}
    now = sorted(_suppressions(new), key=lambda found: found.start())
    # One that was reworded gets its old words back.
    kept = {_meaning(found) for found in now}
    in_place = "".join(text for meaning, text in old.items() if meaning not in kept)
    parts, position = [], 0
    for found in now:
        if _meaning(found) not in old and found.start() >= position:
            parts += [new[position : found.start()], in_place]
            position, in_place = found.end(), ""
    restored = "".join([*parts, new[position:]])
    if parts and not parts[0]:
        restored = restored.lstrip("\r\n")  # A formatter may be among the checks.
    return _with_demands(base, restored)


def _suppressions(text: str) -> Iterator[re.Match[str]]:
    yield from _ANYWHERE.finditer(text)
    yield from _ATTRIBUTE.finditer(text)
    code = _CODE.search(text)
    yield from _AT_THE_TOP.finditer(text, 0, code.start() if code else len(text))
    ends = list(_ON_AGAIN.finditer(text))
    for start in _FROM_HERE_ON.finditer(text):
        index = bisect.bisect(ends, start.start(), key=lambda end: end.start())
        if index == len(ends) or _covers_most(start, ends[index]):
            yield start


def _covers_most(start: re.Match[str], end: re.Match[str]) -> bool:
    outside = start.start() + len(end.string) - end.end()
    return end.start() - start.end() > outside


def _with_demands(base: str, new: str) -> str:
    kept = {_meaning(found) for found in _DEMAND.finditer(new)}
    dropped = "".join(found[0] for found in _DEMAND.finditer(base) if _meaning(found) not in kept)
    shebang = re.match(r"#!/.*\n", new)
    start = shebang.end() if shebang else 0
    return new[:start] + dropped + new[start:]


def _meaning(found: re.Match[str]) -> str:
    return "".join(found[0].split())
