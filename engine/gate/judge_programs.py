"""Which files of the repository a judge's command runs. It is read from the text, so a guess."""

import contextlib
import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from engine.gate.rules import implied_files
from engine.runners.shell import SimpleCommand, simple_commands, split_at_operators
from engine.workspace.store import Entry, Store

_SHELL = r"(?:ba|da|z|k)?sh"
_INTERPRETER = rf"python[\d.]*|{_SHELL}|node|deno|bun|tsx|ruby|perl|php|lua|source|exec"
# After one of these words, a program is still to come.
_LEADS_ON = re.compile(
    rf"{_INTERPRETER}|\.|npx|uv|go|poetry|run|env|timeout|nice|if|then|else|do|!|\{{"
    r"|\d+[smh]?|\w+=.*|-.*"
)
_IS_GIVEN_A_FILE = re.compile(rf"{_INTERPRETER}|\.|run")
_HERE_DOCUMENT = re.compile(r"""<<-?\s*['"]?(\w+)['"]?([^\n]*)\n.*?^\s*\1$""", re.M | re.S)
_SOURCES = re.compile(r"^\s*(?:source|\.)\s.*", re.M)
_LOADS = re.compile(
    rf"^.*(?<![\w.])(?:import|require|include|load|{_INTERPRETER})\b.*|{_SOURCES.pattern}", re.M
)


async def program_files(
    store: Store, command: str, workdir: str, trusted: Mapping[str, Entry]
) -> set[str]:
    """The files and folders that a command runs, and what those load from their own folder."""
    found = list(_programs(command, workdir))
    for path in found:  # grows as loaded files are found
        if (entry := trusted.get(path)) is None:
            continue
        text = (await store.read(entry) or b"").decode(errors="replace")
        folder = posixpath.dirname(path)
        if not entry.is_file:  # a link
            loaded = [_join(folder, text)]
        elif posixpath.basename(path) == "package.json":
            loaded = [p for script in _scripts(text, command) for p in _programs(script, folder)]
        else:
            loaded = _loaded_by(text, folder, workdir, trusted)
        found += [other for other in loaded if other not in found]
    return set(found) - {".", workdir}


def _loaded_by(text: str, folder: str, workdir: str, files: Mapping[str, Entry]) -> list[str]:
    if (folder or ".") in (".", workdir):
        # What a script at the top imports or runs is as likely the code under judgement.
        names = _words(_SOURCES, text)
        near = [p for p in files if posixpath.dirname(p) == folder]
        near = [p for p in near if p.endswith((".sh", ".bash", ".env"))]
    else:
        names = _words(_LOADS, text) | {"__init__", "index"}
        near = [path for path in files if path.startswith(f"{folder}/")]
    return [path for path in near if PurePosixPath(path).stem in names]


def _words(lines: re.Pattern[str], text: str) -> set[str]:
    return set(re.findall(r"[\w-]+", " ".join(lines.findall(text))))


def _scripts(manifest: str, command: str) -> list[str]:
    """Those scripts of a `package.json` that the command names."""
    with contextlib.suppress(ValueError, AttributeError):
        scripts = json.loads(manifest).get("scripts", {})
        return [str(scripts.get(word, "")) for word in re.findall(r"[\w:.-]+", command)]
    return []


def _programs(script: str, folder: str) -> Iterator[str]:
    """Yield each word that stands where a program does, and none that is only an argument."""
    for command in _commands(script):
        expects_program = True
        for position, word in enumerate(command.words):
            before = command.words[:position]
            previous = before[-1] if before else ""
            for substituted in re.findall(r"\$\(([^()]*)\)", word):
                yield from _programs(substituted, folder)
            if previous == "cd":
                folder = _join(folder, word)
            elif expects_program:
                found, expects_program = _read_program(word, before, folder)
                yield from found


def _read_program(word: str, before: list[str], folder: str) -> tuple[list[str], bool]:
    """Return the files that a word in a program's place runs, and whether a program follows."""
    previous = before[-1] if before else ""
    if previous in ("-c", "-e") and not _is_shell(before):
        return [], False  # code in another language
    if previous == "-c":
        return list(_programs(word, folder)), False
    if previous == "-m":
        module = _join(folder, word.replace(".", "/"))
        return [f"{module}.py", f"{module}/__main__.py"], False
    leads_on = _LEADS_ON.fullmatch(posixpath.basename(word)) is not None
    # A bare word is looked up on PATH, unless an interpreter is given it.
    is_given = any(_IS_GIVEN_A_FILE.fullmatch(posixpath.basename(each)) for each in before)
    names = list(implied_files(word))
    if "/" in word or (is_given and not leads_on):
        names.insert(0, word.removeprefix("$PWD/"))
    return [_join(folder, name) for name in names], leads_on


def _is_shell(words: list[str]) -> bool:
    return any(re.fullmatch(_SHELL, posixpath.basename(word)) for word in words)


def _commands(script: str) -> list[SimpleCommand]:
    """Return all of its commands. If a quote is never closed, quotes are taken for letters."""
    text = _HERE_DOCUMENT.sub(r"<< \2", script).replace("\\\n", " ")
    commands = list(simple_commands(text.replace("\n", " ; ").replace("\r", " ")))
    if commands[-1].is_unclosed:
        return list(split_at_operators(text.split()))
    return commands


def _join(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))
