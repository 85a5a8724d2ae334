"""Which files of a judge's checkout come from the base, so that a change cannot steer its judge."""

import posixpath
import re
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from engine.gate.rules import implied_files
from engine.globs import Globs
from engine.workspace.store import Change, Entry, Store

AGENT_SETTINGS = Globs([
    "AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", ".mcp.json",
    "opencode.json", "opencode.jsonc", ".agents", ".claude", ".codex", ".factory", ".gemini",
    ".kimi-code", ".opencode",
])  # fmt: skip
_RUNS_A_FILE = re.compile(
    r"python[\d.]*|(ba|da|z|k)?sh|source|\.|node|deno|bun|npx|tsx|ruby|perl|php|lua|uv|go|env|exec"
    r"|timeout|nice|poetry|run|if|then|else|do|!|\{|\d+[smh]?|\w+=.*|-.*"
)
_LOADS = re.compile(rb"^.*(?:\b(?:import|require|source|include|load)\b|^\s*\.\s).*$", re.MULTILINE)
_SOURCES = re.compile(rb"^\s*(?:source|\.)\s.*$", re.MULTILINE)
_PYTHON_LOADS = frozenset({*sys.stdlib_module_names, "sitecustomize", "usercustomize"})


async def program_files(
    store: Store, command: str, workdir: str, trusted: Mapping[str, Entry]
) -> set[str]:
    """The files that a command runs, and those that they load from their own folder.

    At the top of the project, what a script imports is as likely the code under judgement, so
    there only what a shell script sources is followed.
    """
    found = [posixpath.normpath(posixpath.join(workdir, word)) for word in _programs(command)]
    for path in found:  # grows as loaded files are found
        content = await store.read(entry := trusted.get(path)) or b""
        folder = posixpath.dirname(path)
        if entry and not entry.is_file:  # a link
            loaded = [posixpath.normpath(posixpath.join(folder, content.decode(errors="replace")))]
        else:
            at_top = (folder or ".") in (".", workdir)
            lines = b" ".join((_SOURCES if at_top else _LOADS).findall(content))
            words = set(re.findall(r"[\w-]+", lines.decode(errors="replace"))) | {"__init__"}
            loaded = [
                other
                for other in trusted
                if posixpath.dirname(other) == folder
                or (not at_top and other.startswith(folder + "/"))
                if PurePosixPath(other).stem in words
                if not at_top or other.endswith((".sh", ".bash", ".env"))
            ]
        found += [other for other in loaded if other not in found]
    return set(found)


def steering_changes(changes: Sequence[Change], programs: set[str], workdir: str) -> list[Change]:
    """Those of the changes that must not reach the judge."""
    folders = {folder for path in programs for folder in (posixpath.dirname(path) or ".", workdir)}
    stems = {PurePosixPath(path).stem for path in programs}

    def shadows(change: Change) -> bool:
        """An added module that Python would find before the one that the judge means."""
        path = PurePosixPath(change.path)
        module = path.parent if path.stem == "__init__" else path
        name = module.name.partition(".")[0]
        if path.parent.name == "__pycache__":
            return name in stems
        is_code = path.suffix in (".py", ".pyc", ".so") and change.old is None
        return (
            is_code and str(module.parent) in folders and (name in _PYTHON_LOADS or name in stems)
        )

    return [
        change
        for change in changes
        if change.path in AGENT_SETTINGS
        or change.path in programs
        or any(path.startswith(change.path + "/") for path in programs)  # a link on the way
        or shadows(change)
    ]


def _programs(command: str) -> Iterator[str]:
    """Each word that stands where a program does, and not those that are only its arguments."""
    lexer = shlex.shlex(command.replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:
        words = command.split()
    expecting, previous = True, ""
    for word in words:
        if word and not word.strip(";&|()"):
            expecting = True
        elif expecting and previous == "-m":
            module = word.replace(".", "/")
            yield from (f"{module}.py", f"{module}/__main__.py")
            expecting = False
        elif expecting and previous == "-c":
            yield from _programs(word)
            expecting = False
        elif expecting:
            yield from (word.removeprefix("$PWD/"), *implied_files(word))
            expecting = bool(_RUNS_A_FILE.fullmatch(posixpath.basename(word)))
        previous = word
