"""Puts the runner's options back in an INI file, and leaves every other line as it is."""

import re

import attrs

_HEADING = re.compile(r"\[([^\]]*)\]\s*([#;][^\]]*)?")
_ODD_LINE_ENDS = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"  # pytest's parser heeds them, and Python's not


@attrs.define
class _Entry:
    section: str
    key: str
    lines: list[str]

    @property
    def name(self) -> str:
        return f"{self.section} {self.key}"

    @property
    def meaning(self) -> tuple[str, list[str]]:
        if not self.key:
            return self.name, []
        text = " ".join(line.strip() for line in self.lines if not _is_blank(line))
        value = re.split("[=:]", text, maxsplit=1)[-1]
        return self.name, value.split()


def restore(options: str, base_text: str, text: str, *, indent_continues: bool = True) -> str:
    """Put back the options whose "SECTION KEY" matches the regular expression `options`.

    A section's heading has the empty key. Raises ValueError if the text brings something that
    parsers read in different ways.
    """
    is_runners = re.compile(options).fullmatch
    base = _entries(base_text, indent_continues=indent_continues)
    new = _entries(text, indent_continues=indent_continues)
    if not _ambiguities(text, new) <= _ambiguities(base_text, base):
        raise ValueError("its sections cannot be told apart")
    wanted = [entry for entry in base if is_runners(entry.name)]
    found = [entry for entry in new if is_runners(entry.name)]
    if sorted(entry.meaning for entry in wanted) == sorted(entry.meaning for entry in found):
        return text
    kept = [entry for entry in new if not is_runners(entry.name)]
    for entry in wanted:
        if not any(each.section == entry.section for each in kept):
            kept.append(_Entry(entry.section, "", [f"[{entry.section}]"]))
        if entry.key:
            last = max(i for i, each in enumerate(kept) if each.section == entry.section)
            kept.insert(last + 1, entry)
    return "".join(line + "\n" for entry in kept for line in entry.lines)


def _entries(text: str, *, indent_continues: bool) -> list[_Entry]:
    entries = [_Entry("", "", [])]
    for line in text.splitlines():
        last = entries[-1]
        continues = indent_continues and last.key and _indent(line) > _indent(last.lines[0])
        if continues or _is_blank(line):
            last.lines.append(line)
        elif heading := _HEADING.fullmatch(line.strip()):
            entries.append(_Entry(heading[1], "", [line]))
        else:
            key = re.split("[=:]", line, maxsplit=1)[0].strip().strip("'\"").lower()
            entries.append(_Entry(last.section, key, [line]))
    return entries


def _ambiguities(text: str, entries: list[_Entry]) -> set[str]:
    odd_headings = {entry.lines[0] for entry in entries if entry.key.startswith("[")}
    return odd_headings | {end for end in _ODD_LINE_ENDS if end in text}


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_blank(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#", ";")
