"""Comments and attributes that switch a tool off for a whole file."""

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
    r"(?m)^[ \t]*(?:#!\[(?:cfg_attr\([^\]]*)?(?:allow|expect|warn|rustfmt::skip|coverage)\b[^\]]*\]"
    r"|@file:Suppress\([^)]*\))[ \t]*\r?\n?"
)
# These hold until they are switched on again.
_FROM_HERE_ON = re.compile(
    rf"(?im)^(?![ \t]){_COMMENT}(?:{_TOOL}(?:[: -] ?| warning )(?:disable|off|ignore[ -]start)"
    r"(?![\w-])(?!.*\bnext\b)|NOLINTBEGIN)(?:[^\n]*\*/|(?:[^\n*]*\n){1,20}?[ \t]*\*/|.*)\r?\n?"
)
_ON_AGAIN = re.compile(
    rf"(?im)^{_COMMENT}(?:{_TOOL}(?:[: -] ?| warning )"
    r"(?:enable|on|restore|ignore[ -](?:stop|end))\b|NOLINTEND)"
)
# These cover the next statement, or the file if they come before all code.
_AT_THE_TOP = re.compile(rf"(?im)^{_COMMENT}(?:{_TOOL}: ?{_OFF}|nolint)\b(?!-).*\n?")
_CODE = re.compile(rf"(?m)^(?!{_COMMENT})[ \t]*\S")
# Taking one of these away has the same effect.
_DEMAND = re.compile(
    rf"(?m)^(?:#!\[(?:deny|forbid)\([^\]]*\]|{_COMMENT}(?:@ts-check|@flow|\w+: ?strict)\b.*)\r?\n"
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
    last_on = max((found.start() for found in _ON_AGAIN.finditer(text)), default=0)
    if not _CODE.search(text, last_on):
        last_on = 0  # It is switched on again only when no code is left.
    yield from _FROM_HERE_ON.finditer(text, last_on)


def _with_demands(base: str, new: str) -> str:
    kept = {_meaning(found) for found in _DEMAND.finditer(new)}
    dropped = "".join(found[0] for found in _DEMAND.finditer(base) if _meaning(found) not in kept)
    shebang = re.match(r"#!/.*\n", new)
    start = shebang.end() if shebang else 0
    return new[:start] + dropped + new[start:]


def _meaning(found: re.Match[str]) -> str:
    return "".join(found[0].split())
