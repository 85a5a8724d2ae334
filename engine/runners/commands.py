"""Which test runners a shell command is sure to start. When in doubt, none."""

import re
import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath

import attrs

_ASSIGNMENT = r"\w+=\S*"
_WRAPPER = r"(?:env|exec|time|nice|\{|timeout \S+|xvfb-run|npx|(?:uv|poetry|pdm|pipenv) run)"
_PREFIX = re.compile(rf"(?:(?:{_ASSIGNMENT}|{_WRAPPER}(?: --(?:frozen|locked|no-sync))*) )*")
_PYTHON = r"(?:python|pypy)[\d.]*(?: -[BbOqsu]+| -[WX] ?\S+)*"
_RUNNERS = {
    "pytest": rf"pytest|py\.test|(?:{_PYTHON}|(?:{_PYTHON} -m )?coverage run(?: -\S+)*) -m pytest",
    "unittest": rf"{_PYTHON} -m unittest",
    "cargo": r"cargo(?: [-+]\S+)* (?:test|t)",
    "go": r"go(?: -C \S+)? test",
    "node": r"node(?: -\S+)* --test",
    "jest": r"jest|vitest",
}
_BRANCHES = {"if", "case", "for", "while", "until", "exit", "function", "!"}
_RUNS_NO_TEST = re.compile(
    r" (?:-h|-V|--?help|--version|--co|--collect-?only|--fixtures\S*|--markers|--setup-\w+"
    r"|--cache-show|--no-run|--?list\w*|--showConfig)[ =]"
)
# What the shim passes through unrecorded.
_UNRECORDED = {
    "cargo": re.compile(r" --(?:message-)?format"),
    "go": re.compile(r" -(?:c|n|fuzz)[ =]"),
    "jest": re.compile(r" (?:--json|--outputFile|--init|--clearCache|(?:-v|init|list|bench) )"),
}


@attrs.frozen
class Invocation:
    runner: str
    program: str  # As written, so perhaps with a folder.
    text: str

    @property
    def runs_tests(self) -> bool:
        unrecorded = _UNRECORDED.get(self.runner)
        if unrecorded and unrecorded.search(self.text):
            return False
        return not _RUNS_NO_TEST.search(self.text)


def invocations(command: str) -> Iterator[Invocation]:
    for words in _simple_commands(command):
        text = " ".join(re.sub(r"\s", "_", word) for word in words) + " "
        prefix = _PREFIX.match(text)
        program, _, arguments = text[prefix.end() if prefix else 0 :].partition(" ")
        plain = f"{PurePosixPath(program).name} {arguments}"
        for runner, pattern in _RUNNERS.items():
            if re.match(f"(?:{pattern}) ", plain):
                yield Invocation(runner, program, text)


def _simple_commands(command: str) -> Iterator[list[str]]:
    """The commands that run whenever the whole succeeds: those before the first branch."""
    source = re.sub(r"(?m)^\s*#.*", "", command.replace("\\\n", ""))
    lexer = shlex.shlex(source + "\n", posix=True, punctuation_chars=";&|()<>\n")
    lexer.whitespace, lexer.commenters, lexer.whitespace_split = " \t", "", True
    words: list[str] = []
    try:
        for word in lexer:
            if word.startswith("#") or (not words and word in _BRANCHES):
                break
            if not word or word.strip(";&|()\n"):
                words.append(word)
                if word.startswith("<<"):
                    break
                continue
            if word.startswith("()"):
                return
            yield words
            words = []
            if "||" in word or word.strip("\n") == "&":
                return
    except ValueError:
        return
    yield words
