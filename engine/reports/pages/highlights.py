"""Syntax colours and changed words for a saved diff, and which of its files are tests."""

import difflib
import functools
import itertools
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from pygments.lexers import get_lexer_by_name  # type: ignore[import-untyped]
from pygments.util import ClassNotFound  # type: ignore[import-untyped]

from engine.runners import is_test_path

Json = dict[str, Any]
Styles = list[str]  # for each character of a line, its classes in files.css
Stretches = list[int | str]  # of a line: each one's length, and then its classes

_ROOM = 300_000  # characters that one highlighter reads
_LONGEST_LINE = 500
# On some texts a lexer's time grows with the square of their length.
_LONGEST_HUNK = 80_000
_MOST_SECONDS = 5.0  # of CPU
_LEAST_ALIKE = 0.5  # the share that a line keeps, if it was edited and not replaced
_PAIRED_WITHIN = 4  # lines
_CHANGED = "x"
_WORDS = re.compile(r"\w+|\s+|.")
# By the start of Pygments' name for a token. The first that matches counts.
_CLASSES = {
    "Token.Comment": "c",
    "Token.Keyword": "k",
    "Token.Operator.Word": "k",
    "Token.Literal.String": "s",
    "Token.Literal.Number": "n",
    "Token.Name.Builtin": "n",
    "Token.Name.Function": "f",
    "Token.Name.Class": "f",
    "Token.Name.Decorator": "f",
    "Token.Name.Tag": "f",
    "Token.Generic.Heading": "f",
    "Token.Generic.Subheading": "f",
}
# Pygments' own search by file name takes longer than a whole report.
_ENDINGS_THAT_ARE_ALIASES = frozenset({
    "bash", "c", "cpp", "cs", "css", "dart", "dockerfile", "go", "html", "ini", "java", "js",
    "json", "jsx", "lua", "makefile", "md", "php", "py", "rb", "rs", "scala", "scss", "sh", "sql",
    "swift", "tf", "toml", "ts", "tsx", "xml", "yaml", "zig",
})  # fmt: skip
_OTHER_ENDINGS = {
    "cc": "cpp", "h": "cpp", "hpp": "cpp", "cjs": "js", "mjs": "js", "cts": "ts", "mts": "ts",
    "ex": "elixir", "exs": "elixir", "gradle": "groovy", "kt": "kotlin", "kts": "kotlin",
    "pyi": "py", "yml": "yaml",
}  # fmt: skip


class Highlighter:
    """Once its room or its time is used up, it leaves lines plain. Use it on one thread."""

    def __init__(self) -> None:
        self._room = _ROOM
        self._deadline = time.thread_time() + _MOST_SECONDS
        self._done: dict[tuple[str, ...], list[Stretches]] = {}  # a task's hunk recurs in the whole

    def highlighted(self, diff: Json) -> Json:
        return diff | {"files": [self._file(file) for file in diff["files"]]}

    def _file(self, file: Json) -> Json:
        hunks = [hunk | {"styles": self._styles(file["path"], hunk)} for hunk in file["hunks"]]
        return file | {"is_test": is_test_path(file["path"]), "hunks": hunks}

    def _styles(self, path: str, hunk: Json) -> list[Stretches]:
        key = (path, *hunk["lines"])
        if key not in self._done:
            self._done[key] = self._work_out(path, hunk)
        return self._done[key]

    def _work_out(self, path: str, hunk: Json) -> list[Stretches]:
        lines = [line if len(line) <= _LONGEST_LINE else line[0] for line in hunk["lines"]]
        size = sum(map(len, lines))
        if size > min(self._room, _LONGEST_HUNK) or time.thread_time() > self._deadline:
            return []
        self._room -= size
        styles = _syntax(path, lines, self._deadline, from_the_top=hunk["new"] <= 1)
        for old, new in _edited_pairs(lines):
            _mark_changes(lines[old][1:], lines[new][1:], styles[old], styles[new])
        return [_stretches(each) for each in styles]


def _stretches(styles: Styles) -> Stretches:
    runs = ((len(list(run)), style) for style, run in itertools.groupby(styles))
    return [part for run in runs for part in run] if any(styles) else []


def _syntax(
    path: str, lines: Sequence[str], deadline: float, *, from_the_top: bool
) -> list[Styles]:
    """Colour the old text and the new text, each as a whole."""
    styles = [[""] * (len(line) - 1) for line in lines]
    file = PurePosixPath(path)
    lexer = _lexer((file.suffix[1:] or file.name).lower())
    if lexer is None:
        return styles
    has_removals = any(line.startswith("-") for line in lines)
    for side in ("- ", "+ ") if has_removals else ("+ ",):
        places = [at for at, line in enumerate(lines) if line[0] in side]
        texts = [lines[at][1:] for at in places]
        # A hunk that begins within a long string would have its strings and its code swapped.
        may_begin_in_string = not from_the_top and sum(t.count('"""') for t in texts) % 2
        for group in [[at] for at in places] if may_begin_in_string else [places]:
            classes = _classes(lexer, "".join(f"{lines[at][1:]}\n" for at in group), deadline)
            for at in group:
                styles[at] = list(itertools.islice(classes, len(lines[at])))[:-1]
    return styles


@functools.cache
def _lexer(ending: str) -> Any:
    alias = ending if ending in _ENDINGS_THAT_ARE_ALIASES else _OTHER_ENDINGS.get(ending)
    try:
        return get_lexer_by_name(alias, startinline=True)  # a hunk of PHP has no opening tag
    except ClassNotFound:
        return None


def _classes(lexer: Any, text: str, deadline: float) -> Iterator[str]:
    for _, token, value in lexer.get_tokens_unprocessed(text):
        if time.thread_time() > deadline:
            break
        yield from itertools.repeat(_class_of(token), len(value))
    yield from itertools.repeat("")


@functools.cache
def _class_of(token: object) -> str:
    return next((style for name, style in _CLASSES.items() if str(token).startswith(name)), "")


def _edited_pairs(lines: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the place of each removed line with that of the added line which it became."""
    signs = "".join(line[0] for line in lines)
    for block in re.finditer(r"(?<!-)(-+)(\++)", signs):
        first, end = block.span(2)
        for old in range(*block.span(1)):
            candidates = range(first, min(end, first + _PAIRED_WITHIN))
            likeness = {new: _likeness(lines[old][1:], lines[new][1:]) for new in candidates}
            best = max(likeness, key=likeness.__getitem__, default=None)
            if best is not None and likeness[best] >= _LEAST_ALIKE:
                yield old, best
                first = best + 1


def _likeness(old: str, new: str) -> float:
    return difflib.SequenceMatcher(None, _visible_words(old), _visible_words(new)).quick_ratio()


def _visible_words(text: str) -> list[str]:
    return [word for word in _WORDS.findall(text) if not word.isspace()]


def _mark_changes(old: str, new: str, old_styles: Styles, new_styles: Styles) -> None:
    old_words, new_words = _WORDS.findall(old), _WORDS.findall(new)
    for tag, *span in difflib.SequenceMatcher(None, old_words, new_words).get_opcodes():
        if tag != "equal":
            _mark(old_words, old_styles, *span[:2])
            _mark(new_words, new_styles, *span[2:])


def _mark(words: Sequence[str], styles: Styles, first: int, end: int) -> None:
    start = sum(map(len, words[:first]))
    for at in range(start, start + sum(map(len, words[first:end]))):
        styles[at] = f"{styles[at]} {_CHANGED}".lstrip()
