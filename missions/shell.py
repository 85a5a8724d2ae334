"""Puts template values into a shell command, as variables that are never split or evaluated.

A value is never pasted into the script. The scanner only finds out which quotes surround each
mark, to spell the variable for that place, and refuses the places that would evaluate it.
"""

import re
import shlex
import zlib
from collections.abc import Sequence
from typing import NoReturn

from missions.model import Command
from missions.templates import Mark, Piece, join

# The kernel takes at most 128 KiB for one argument or variable.
MAX_BYTES = 120_000

_HOLE = "\0"  # Stands for a mark. No text may hold it.
_WORD = '${@+"$@"}'  # One word both bare and in double quotes, once `@` is the variable's name.
_IN_SINGLE_QUOTES = f"'{_WORD}'"
_IN_DOCUMENT = "${@}"

_WORD_END = " \t\n;&|()<>"
_PREFIX = re.compile(r"!|\{|if|then|elif|else|while|until|do|time|command|builtin|\w+=.*", re.S)
_SHELL = re.compile(r"(.*/)?(a|ba|da|k|z)?sh")
_DELIMITER = re.compile(r"""<<(-?)[ \t]*((?:'[^']*'|"[^"\\]*"|\\.|[^\s;&|()<>'"\\])+)""")


def build_command(pieces: Sequence[Piece], *, has_item: bool) -> Command:
    """Raises ValueError where a mark cannot be made safe."""
    return _build(_with_holes(pieces), _marks(pieces), has_item)


def build_program(words: Sequence[Sequence[Piece]], *, has_item: bool) -> Command:
    """The command that runs exactly these words."""
    marks = [mark for word in words for mark in _marks(word)]
    return _build(shlex.join(map(_with_holes, words)), marks, has_item)


def check_size(text: str) -> str:
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise ValueError(f"a command, or a value in one, may have at most {MAX_BYTES:,} bytes")
    return text


def _with_holes(pieces: Sequence[Piece]) -> str:
    return "".join(piece if isinstance(piece, str) else _HOLE for piece in pieces)


def _marks(pieces: Sequence[Piece]) -> list[Mark]:
    return [piece for piece in pieces if isinstance(piece, Mark)]


def _build(source: str, marks: list[Mark], has_item: bool) -> Command:
    check_size(source)
    if not marks:
        return Command(source, text=join([source.strip()], has_item=has_item))
    scanner = _Scanner(source)
    try:
        scanner.commands()
    except RecursionError:
        _refuse("in a command that is nested so deeply")
    # A name depends on the mark alone, so that commands can share an environment.
    names = [f"ENGINE_VALUE_{zlib.crc32(mark.name.encode()):08X}" for mark in marks]
    spellings = (form.replace("@", name) for form, name in zip(scanner.forms, names, strict=True))
    for start, end, replacement in sorted(scanner.edits, reverse=True):
        scanner.text = scanner.text[:start] + replacement + scanner.text[end:]
    first, *rest = source.strip().split(_HOLE)
    shown = [first, *(piece for pair in zip(marks, rest, strict=True) for piece in pair)]
    values = (check_size(join([mark], has_item=has_item)) for mark in marks)
    return Command(
        script=check_size(re.sub(_HOLE, lambda _: next(spellings), scanner.text)),
        env=dict(zip(names, values, strict=True)),
        text=join(shown, has_item=has_item),
    )


def _refuse(where: str, remedy: str = "set a variable to it first (v=${{ ... }})") -> NoReturn:
    raise ValueError(f"a mark cannot be kept as plain text {where}; {remedy}")


def _check_word(words: list[str], word: str) -> None:
    """Refuses a word with a mark in it if the command that `words` begin would evaluate it."""
    if not words and re.match(r"\w+\[", word):
        _refuse("in an array index")
    if words and words[0] in ("eval", "trap", "let", "alias", "[["):
        _refuse(f"after `{words[0]}`, which evaluates it", "pass it to an ordinary command")
    options: list[str] = []
    for earlier in reversed(words):
        if _SHELL.fullmatch(earlier):
            if any(re.fullmatch(r"-[a-z]*c[a-z]*", option) for option in options):
                _refuse(
                    "in the script of a second shell",
                    "pass it as an argument: sh -c 'echo \"$1\"' sh ${{ ... }}",
                )
            return
        if not earlier.startswith("-") and earlier != "pipefail":
            return
        options.append(earlier)


class _Scanner:
    """Follows the shell's quoting, and notes in `forms` how to spell each hole."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.forms: list[str] = []
        self.edits: list[tuple[int, int, str]] = []

    def commands(self, *, nested: bool = False) -> None:
        """Up to the end or, in `$(`, its closing bracket."""
        words: list[str] = []
        documents: list[re.Match[str]] = []
        depth = 0
        while character := self._peek():
            if self._take("\\\n") or self._take(" ") or self._take("\t"):
                continue
            if character == "#":
                self._comment()
            elif self._take("(("):
                self._opaque("(", ")", "in arithmetic", depth=2)
            elif character in "<>":
                self._redirection(documents)
            elif character in _WORD_END:
                self.at += 1
                depth += {"(": 1, ")": -1}.get(character, 0)
                if nested and depth < 0:
                    if documents:
                        self._lost("after a here-document that outlasts its $(...)")
                    return
                while character == "\n" and documents:
                    self._document(documents.pop(0))
                if words[:1] != ["[["] or "]]" in words:
                    words = []
            else:
                word = self._word()
                if _HOLE in word:
                    _check_word(words, word)
                if nested and word == "case":
                    self._lost("after a `case` inside $(...)")
                if words or not _PREFIX.fullmatch(word):
                    words.append(re.sub(r"""['"\\]""", "", word))
        if nested:
            self._unclosed("$(")

    def _peek(self) -> str:
        return self.text[self.at : self.at + 1]

    def _take(self, expected: str) -> bool:
        found = self.text.startswith(expected, self.at)
        self.at += found * len(expected)
        return found

    def _lost(self, where: str) -> None:
        """Shells disagree on what follows, so no mark may."""
        if _HOLE in self.text[self.at :]:
            _refuse(where)

    def _unclosed(self, opening: str) -> None:
        if self.forms or _HOLE in self.text[self.at :]:
            _refuse(f"where a {opening} is never closed", "close it")
        self.at = len(self.text)

    def _comment(self) -> None:
        comment = self.text[self.at :].partition("\n")[0]
        self.forms += [_WORD] * comment.count(_HOLE)
        self.at += len(comment)

    def _redirection(self, documents: list[re.Match[str]]) -> None:
        if match := _DELIMITER.match(self.text, self.at):
            if _HOLE in match[2]:
                _refuse("as the end marker of a here-document", "choose a fixed one")
            documents.append(match)
            self.at = match.end()
        elif self._take(">&") or self._take("<&"):
            while self._take(" ") or self._take("\t"):
                pass
            if _HOLE in self._word():
                _refuse("after >& or <&", "use > or <")
        elif not self._take("<<<"):
            self.at += 1

    def _word(self) -> str:
        start = self.at
        while self._peek() not in _WORD_END:  # The empty text at the end is in it too.
            if self._take("'"):
                self._single_quotes()
            elif self._take('"'):
                self._double_quotes()
            elif self._take("$'"):
                self._dollar_quotes()
            else:
                self._expansion(_WORD, quoted=False)
        return self.text[start : self.at]

    def _single_quotes(self) -> None:
        end = self.text.find("'", self.at)
        if end < 0:
            return self._unclosed("quote")
        self.forms += [_IN_SINGLE_QUOTES] * self.text.count(_HOLE, self.at, end)
        self.at = end + 1
        return None

    def _dollar_quotes(self) -> None:
        body = self.text[self.at :].partition("'")[0]
        if _HOLE in body or body.endswith("\\"):
            self._lost("in or after $'...'")
        self._single_quotes()

    def _double_quotes(self) -> None:
        while self._peek():
            if self._take('"'):
                return
            self._expansion(_WORD, quoted=True)
        self._unclosed("quote")

    def _expansion(self, form: str, *, quoted: bool) -> None:
        """One character, or the whole construct that it opens."""
        if self._take(_HOLE):
            self.forms.append(form)
        elif self._take("\\" + _HOLE):
            _refuse("right after a backslash", "remove the backslash, or double it")
        elif self._take("$" + _HOLE):
            _refuse("right after a $", "write \\$ for a dollar sign")
        elif self._take("$(("):
            self._opaque("(", ")", "in arithmetic", depth=2)
        elif self._take("$["):
            self._opaque("[", "]", "in arithmetic")
        elif self._take("${"):
            self._opaque("${", "}", "inside ${...}", quoted=quoted)
        elif self._take("$("):
            self.commands(nested=True)
        elif self._take("`"):
            self._backticks(quoted=quoted, in_document=form == _IN_DOCUMENT)
        elif not self._take("$$"):
            self.at += 2 if self._peek() == "\\" else 1

    def _opaque(
        self, opening: str, closing: str, where: str, *, depth: int = 1, quoted: bool = True
    ) -> None:
        """Passes over a construct in which no mark may stand."""
        holes = len(self.forms)
        while depth and self._peek():
            if self._take(opening):
                depth += 1
            elif self._take(closing):
                depth -= 1
            elif self._take('"'):
                self._double_quotes()
            elif self._take("'"):
                if quoted:
                    self._lost(f"after a single quote {where}")
                self._single_quotes()
            else:
                self._expansion(_WORD, quoted=quoted)
        if len(self.forms) > holes:
            _refuse(where, "pass it to a command, such as `expr` or `test`, as an argument")

    def _backticks(self, *, quoted: bool, in_document: bool) -> None:
        match = re.compile(r"((?:\\.|[^\\`])*)`", re.S).match(self.text, self.at)
        if match is None:
            return self._unclosed("backtick")
        self.at = match.end()
        if _HOLE not in match[1]:
            return None
        inner = _Scanner(re.sub(r'\\([$`\\"])' if quoted else r"\\([$`\\])", r"\1", match[1]))
        inner.commands()
        if inner.edits or "\\\n" in match[1] or (in_document and '\\"' in match[1]):
            _refuse("in these backticks", "write $(...)")
        self.forms += inner.forms
        return None

    def _document(self, opening: re.Match[str]) -> None:
        delimiter = re.sub(r"""'([^']*)'|"([^"]*)"|\\(.)""", r"\1\2\3", opening[2])
        tabs = r"\t*" if opening[1] else ""
        last = re.compile(f"^{tabs}{re.escape(delimiter)}$", re.M).search(self.text, self.at)
        start, end = self.at, last.start() if last else len(self.text)
        body = self.text[start:end]
        if delimiter == opening[2]:
            if body.endswith("\\\n"):
                self._lost("in or after a here-document that ends in a backslash")
            inner = _Scanner(body)
            while inner._peek():
                inner._expansion(_IN_DOCUMENT, quoted=True)
            self.forms += inner.forms
            self.edits += [(start + a, start + b, text) for a, b, text in inner.edits]
        elif _HOLE in body:
            # Nothing expands in a quoted document, so unquote it and escape its own text.
            if not re.fullmatch(r"\w[\w.-]*", delimiter):
                _refuse("in this here-document", "end it with a plain word, such as EOF")
            self.edits += [(*opening.span(2), delimiter)]
            self.edits += [(start, end, re.sub(r"[\\$`]", r"\\\g<0>", body))]
            self.forms += [_IN_DOCUMENT] * body.count(_HOLE)
        self.at = last.end() if last else end
