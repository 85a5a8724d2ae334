"""Which test runners a shell command is sure to start. When in doubt, none."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from engine.runners import table
from engine.runners.runner import Invocation, TestRunner
from engine.runners.shell import simple_commands

_ASSIGNMENT = r"\w+=\S*"
_WRAPPER = r"(?:env|exec|time|nice|\{|timeout \S+|xvfb-run|npx|(?:uv|poetry|pdm|pipenv) run)"
_PREFIX = re.compile(rf"^(?:(?:{_ASSIGNMENT}|{_WRAPPER}(?: --(?:frozen|locked|no-sync))*) )*")
_BRANCHES = {"if", "case", "for", "while", "until", "exit", "function", "!"}
# With any runner, these ask for something other than a test run.
_RUNS_NO_TEST = re.compile(
    r" (?:-h|-V|--?help|--version|--co|--collect-?only|--fixtures\S*|--markers|--setup-\w+"
    r"|--cache-show|--no-run|--?list\w*|--showConfig)[ =]"
)


def invocations(script: str) -> Iterator[Invocation]:
    for words in _unconditional_commands(script):
        text = " ".join(re.sub(r"\s", "_", word) for word in words) + " "
        program, _, arguments = _PREFIX.sub("", text, count=1).partition(" ")
        unwrapped = f"{PurePosixPath(program).name} {arguments}"
        for runner in table.RUNNERS:
            if runner.command and re.match(f"(?:{runner.command}) ", unwrapped):
                yield Invocation(runner.name, program, text, script)


def must_report(runner: TestRunner, invocation: Invocation) -> bool:
    """Return whether this invocation cannot succeed without leaving a report."""
    if runner.read is None or _RUNS_NO_TEST.search(invocation.text):
        return False
    if runner.unrecorded and re.search(runner.unrecorded, invocation.text):
        return False
    return runner.must_report(invocation)


def mentions_tests(script: str) -> bool:
    """Return whether the command seems to run tests, by a runner that may leave no report."""
    mentions = [runner.mention for runner in table.RUNNERS if runner.mention]
    return any(re.search(rf"\b(?:{mention})\b", script) for mention in mentions)


def _unconditional_commands(script: str) -> Iterator[list[str]]:
    """Yield the commands that run whenever the whole succeeds: those before the first branch."""
    joined = script.replace("\\\n", "")
    without_comment_lines = re.sub(r"(?m)^\s*#.*", "", joined)
    for command in simple_commands(without_comment_lines + "\n"):
        words = command.words
        if words and words[0] in _BRANCHES:
            return
        for position, word in enumerate(words):
            # What follows a comment or a here-document's mark may not be shell text.
            if word.startswith(("#", "<<")):
                yield words[:position]
                return
        defines_function = command.end.startswith("()")
        if defines_function or command.is_unclosed:
            return
        yield words
        if "||" in command.end or command.end.strip("\n") == "&":
            return
