"""Splits shell text into simple commands. Nothing is expanded, and no keyword is understood."""

import shlex
from collections.abc import Iterator

import attrs

_OPERATOR_CHARACTERS = ";&|()\n"


@attrs.frozen
class SimpleCommand:
    words: list[str]  # without their quotes; a redirection's operator is a word too
    end: str = ""  # the operators after it, such as `&&`
    is_unclosed: bool = False  # a quote opens after these words, and the text ends within it


def simple_commands(script: str) -> Iterator[SimpleCommand]:
    lexer = shlex.shlex(script, posix=True, punctuation_chars=_OPERATOR_CHARACTERS + "<>")
    lexer.whitespace = " \t"
    lexer.whitespace_split = True
    lexer.commenters = ""  # shlex would see a comment in the middle of a word
    words: list[str] = []
    try:
        for token in lexer:
            if token and not token.strip(_OPERATOR_CHARACTERS):
                yield SimpleCommand(words, token)
                words = []
            else:
                words.append(token)
    except ValueError:
        yield SimpleCommand(words, is_unclosed=True)
    else:
        yield SimpleCommand(words)
