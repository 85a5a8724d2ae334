"""Reads shell text as the programs that it may start. Every branch counts as taken."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

import attrs

from engine.runners.shell import SimpleCommand, simple_commands

UNKNOWN = "\0"  # stands for what only running the script would tell
ENTERING = ("cd", "pushd")

_LONGEST_VALUE = 4000
_DEEPEST_NESTING = 6
_HERE_DOCUMENT = re.compile(r"(?ms)<<-? ?['\"]?(\w+)['\"]?([^\n]*)\n.*?^\s*\1$")
_QUOTE_OR_COMMENT = re.compile(r"""('[^']*'|"(?:\\.|[^"\\])*"|\\.)|(?<!\S)#.*""")
_ARITHMETIC = re.compile(r"\$?\(\([^()]*\)\)")
_SUBSTITUTION = re.compile(r"""[$<]\(((?:'[^'\n]*'|"[^"\n$]*"|[^()])*+)\)|`([^`]*)`""")
_TAKEN_OUT = re.compile("\2([0-9]+)\2")  # marks where the substitution of that number stood
_LISTING = re.compile(r"\s*(?:ls|find|echo|git ls-files) ([^|]*)")
_VARIABLE = re.compile(r"\$(?:\{(\w+)(?::?[-=]([^{}]*)|%+([^{}]*)|[^{}]*)\}|(\w+|[@*?#]))")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)
_REDIRECTION = re.compile(r"[<>&]*[<>][<>&]*")
_KEYWORDS = {"if", "then", "else", "elif", "while", "until", "do", "!", "{"}
_DECLARING = {"export", "local", "readonly", "declare"}
_WRAPPER = re.compile(
    r"(?:(?:/\S*/)?(?:env|exec|command|time|nice|timeout|xargs|xvfb-run|cross-env|npx|bunx|uvx)"
    r"|(?:(?:[/~\0]|\.venv/)\S*/)?(?:uv|poetry|pipenv|pipx|conda)(?: -\S+)* run"
    r"|(?:npm|pnpm|yarn|bundle) (?:exec|dlx)) "
)
_WRAPPERS_OPTION = re.compile(r"-.*|[\d.]+[smh]?|\{\}")
_TAKES_A_VALUE = {
    *("--with", "--group", "--extra", "--python", "--from", "--package", "--project"),
    *("--directory", "--env-file", "-p", "-u"),
}
_STARTS_PYTHON = {"-m": ["python", "-m"], "--module": ["python", "-m"], "--script": ["python"]}


@attrs.frozen(kw_only=True)
class Step:
    words: Sequence[str]  # the program and its arguments, past wrappers such as `env`
    entered: Sequence[str] = ()  # the folders that `cd` has led it through, in order
    reads: Sequence[str] = ()  # by `<`
    writes: Sequence[str] = ()  # by `>`
    piped_to: Sequence[str] = ()  # the programs after it in its pipeline
    is_fed: bool = False  # by a pipe
    is_captured: bool = False  # by `$(...)`

    @property
    def program(self) -> str:
        return posixpath.basename(self.words[0]).strip(UNKNOWN) if self.words else ""


@attrs.define
class _Substitution:
    text: str
    entered: tuple[str, ...] = ()  # where it stands, once that is known


def steps_of(script: str, variables: Mapping[str, str] | None = None) -> list[Step]:
    text = script.replace("\r\n", "\n").replace("\\\n", " ").replace("\2", "")
    text = _HERE_DOCUMENT.sub(r"\2", text)
    text = _QUOTE_OR_COMMENT.sub(lambda found: _without_plain_backticks(found[1] or ""), text)
    text = _ARITHMETIC.sub(":", text)  # It starts no program.
    functions = set(re.findall(r"(?m)^\s*(?:function +)?([\w-]+) *\(\)", text))
    substitutions: list[_Substitution] = []

    def take_out(found: re.Match[str]) -> str:
        inner = found[1] or found[2] or ""
        substitutions.append(_Substitution(inner))
        listing = _LISTING.match(inner)
        return f"\2{len(substitutions) - 1}\2{listing[1].lstrip() if listing else UNKNOWN}"

    for _ in range(_DEEPEST_NESTING):
        text = _SUBSTITUTION.sub(take_out, text)
    known = dict(variables or {})
    steps = list(_steps(text, substitutions, known, entered=()))
    # One may stand past a quote that seems unclosed, or in a function whose variables come later.
    seen = set(map(repr, steps))
    for each in reversed(substitutions):
        again = [step for step in _captured(each, substitutions, known) if repr(step) not in seen]
        seen.update(map(repr, again))
        steps += again
    # A script's own function may run its arguments.
    return [
        attrs.evolve(step, words=step.words[1:]) if step.program in functions else step
        for step in steps
    ]


def _without_plain_backticks(quoted: str) -> str:
    """Such a one would pair with the next, and hide the commands between them."""
    if quoted.startswith("'") and quoted.count("`") % 2:
        return quoted.replace("`", "")
    return quoted.replace("\\`", "")


def _captured(
    one: _Substitution, substitutions: Sequence[_Substitution], variables: dict[str, str]
) -> Iterator[Step]:
    for step in _steps(one.text, substitutions, variables, one.entered):
        yield attrs.evolve(step, is_captured=True)


def _steps(
    text: str,
    substitutions: Sequence[_Substitution],
    variables: dict[str, str],
    entered: tuple[str, ...],
) -> Iterator[Step]:
    pipeline: list[Step] = []
    outer_shells: list[tuple[str, ...]] = []  # what each had entered when its subshell began
    for command in simple_commands(text):
        for number in _TAKEN_OUT.findall(" ".join(command.words)):
            inner = substitutions[int(number)]
            inner.entered = entered
            yield from _captured(inner, substitutions, variables)
        step = _step([_TAKEN_OUT.sub("", word) for word in command.words], variables)
        if outer_shells or not _is_case_label(command):
            pipeline.append(attrs.evolve(step, entered=entered, is_fed=bool(pipeline)))
        entered = _entered_after(step, entered)
        for operator in command.end:
            if operator == "(":
                outer_shells.append(entered)
            elif operator == ")" and outer_shells:
                entered = outer_shells.pop()
        if command.end.strip("\n()") in ("|", "|&"):
            continue
        for position, each in enumerate(pipeline, 1):
            yield attrs.evolve(each, piped_to=[later.program for later in pipeline[position:]])
        pipeline = []


def _is_case_label(command: SimpleCommand) -> bool:
    return command.end.startswith(")") and len(command.words) == 1 and "/" not in command.words[0]


def _entered_after(step: Step, entered: tuple[str, ...]) -> tuple[str, ...]:
    if step.program == "popd" or list(step.words) == ["cd", "-"]:
        return entered[:-1]
    if step.program in ENTERING and len(step.words) > 1:
        return (*entered, step.words[-1])
    return entered


def _step(written: Sequence[str], variables: dict[str, str]) -> Step:
    words: list[str] = []
    reads: list[str] = []
    writes: list[str] = []
    remaining = iter(written)
    for word in remaining:
        if not _REDIRECTION.fullmatch(word):
            words += _expanded(word, variables)
            continue
        if words and words[-1] in ("1", "2"):
            words.pop()
        (reads if "<" in word else writes).extend(_expanded(next(remaining, ""), variables))
    words = _unwrapped(words, variables)
    if words[:1] == ["for"] and len(words) > 3:
        variables[words[1]] = " ".join(words[3:])[:_LONGEST_VALUE]
    return Step(words=words, reads=reads, writes=writes)


def _expanded(word: str, variables: Mapping[str, str]) -> list[str]:
    def value_of(found: re.Match[str]) -> str:
        in_braces, default, cut_ending, bare = found.groups()
        value = variables.get(in_braces or bare, default or UNKNOWN)
        return posixpath.splitext(value)[0] if cut_ending else value

    value = _VARIABLE.sub(value_of, word)
    return value.split() if _VARIABLE.fullmatch(word) else [value]


def _unwrapped(words: list[str], variables: dict[str, str]) -> list[str]:
    """Drop what stands before the program, and note the variables that are set there."""
    while words:
        if assignment := _ASSIGNMENT.fullmatch(words[0]):
            variables[assignment[1]] = assignment[2][:_LONGEST_VALUE]
            words = words[1:]
        elif words[0] in _KEYWORDS | _DECLARING:
            words = words[1:]
        elif wrapper := _WRAPPER.match(" ".join(words[:6]) + " "):
            words = words[wrapper[0].count(" ") :]
            is_run = wrapper[0].endswith(" run ")
            while words and _WRAPPERS_OPTION.fullmatch(words[0]):
                if is_run and words[0] in _STARTS_PYTHON:
                    return [*_STARTS_PYTHON[words[0]], *words[1:]]
                words = words[2 if words[0] in _TAKES_A_VALUE else 1 :]
            if is_run and words and words[0].endswith(".py"):
                words = ["python", *words]
        else:
            break
    return words
