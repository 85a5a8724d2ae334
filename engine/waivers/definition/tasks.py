"""Programs that run a project's named tasks: where each keeps them, and what they run."""

import configparser
import contextlib
import fnmatch
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs

from engine.runners.sections import value_at
from engine.runners.task_files import task_files
from engine.waivers.definition import names
from engine.waivers.definition.makefiles import Makefile
from engine.waivers.definition.tree import Tree, folders_of, joined


@attrs.frozen
class Tasks:
    """What one call of such a program comes to."""

    folder: str  # where its commands run
    commands: Sequence[str] = ()  # shell text
    files: Sequence[str] = ()  # scripts as a whole. They count even if only the change has them
    programs: Sequence[str] = ()  # files of tasks that are not shell text
    package_scripts: Sequence[str] = ()  # names, in the folder's package.json


Reader = Callable[[Tree, str, Sequence[str]], Iterator[Tasks]]

_IN_WORKSPACES = re.compile(
    r"-r|--recursive|-ws?|--workspaces?(?:=.*)?|-F|--filter(?:=.*)?|workspaces?|turbo|lerna|nx"
)
_NPM_ALIASES = {"t": "test", "tst": "test"}
_YAML_COMMAND = re.compile(
    r"(?m)^\s*(?:(?:- )?(?:entry|cmd|run): +|- (?![\w-]+:))['\"]?(.*?)['\"]?$"
)


def tasks_of(tree: Tree, folder: str, words: Sequence[str]) -> list[Tasks]:
    """Return what a command runs, or nothing if it is no call of a task."""
    reader = _READERS.get(posixpath.basename(words[0]))
    return list(reader(tree, folder, words)) if reader else []


def _make(tree: Tree, folder: str, words: Sequence[str]) -> Iterator[Tasks]:
    folders, words = _take_option(words, "-C", "--directory")
    named, words = _take_option(words, "-f", "--file", "--makefile", "--justfile")
    folder = joined(folder, "/".join(folders))
    files = [joined(folder, name) for name in named or task_files(words[0])]
    makefile = Makefile()
    for path in files:  # It grows as we go.
        for name in makefile.read(tree.text(path)):
            files += [each for each in tree.matching(joined(folder, name)) if each not in files]
    makefile.read("\n".join(word for word in words[1:] if "=" in word))
    goals = [word for word in words[1:] if not re.fullmatch(r"-.*|.*=.*|\d+", word)]
    commands = list(makefile.recipes(goals))
    # A new file or folder with a target's name would keep its recipe from running.
    files += [path for name in makefile.made if (path := joined(folder, name)) in tree.added]
    products = [path for path in tree.added if not names.is_code(path)]
    as_folders = {joined(folder, name) for name in makefile.made}.difference(tree.folders)
    files += [path for path in products if not as_folders.isdisjoint(folders_of(path))]
    files += [
        path for path in products if makefile.has_pattern_for(path.removeprefix(f"{folder}/"))
    ]
    yield Tasks(folder, commands, files)


def _npm(tree: Tree, folder: str, words: Sequence[str]) -> Iterator[Tasks]:
    folders, words = _take_option(words, "--prefix", "-C", "--dir", "--cwd")
    start = joined(folder, "/".join([*folders, "package.json"]))
    upwards = (joined(each, "package.json") for each in folders_of(start))
    manifests = [path for path in upwards if tree.has(path)][:1]
    if any(map(_IN_WORKSPACES.fullmatch, words)):
        manifests += tree.matching(joined(folder, "*/**/package.json"))
    asked = [_NPM_ALIASES.get(word, word).removeprefix("npm:") for word in words[1:]]
    for path in manifests:
        scripts = _table(json.loads, tree.text(path), "scripts")
        names = [name for name in scripts if any(fnmatch.fnmatchcase(name, a) for a in asked)]
        may_be_new = path == manifests[0] and not {"run", "test"}.isdisjoint(asked)
        if not names and not may_be_new:
            continue
        # The change may add a script that the base lacks.
        names = [f"{hook}{name}" for name in names or asked for hook in ("pre", "", "post")]
        passed_on = " ".join(words[words.index("--") + 1 :]) if "--" in words else ""
        commands = [f"{scripts[name]} {passed_on}" for name in names if name in scripts]
        yield Tasks(posixpath.dirname(path), commands, package_scripts=names)


def _tox(tree: Tree, folder: str, words: Sequence[str]) -> Iterator[Tasks]:
    chosen = ",".join(_take_option(words, "-e")[0]).split(",")
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with contextlib.suppress(configparser.Error):
        parser.read_string(tree.text(joined(folder, "tox.ini")))
    own = [f"testenv:{name}" for name in chosen]
    if not all(parser.has_option(section, "commands") for section in own):
        own = [section for section in parser if section.startswith("testenv")]
    texts = [text for s in own for key, text in parser[s].items() if key.startswith("commands")]
    text = re.sub(r"\{posargs:?([^{}]*)\}", r"\1", "\n".join(texts))
    text = re.sub(r"\{env_?python\}", "python", text)
    yield Tasks(folder, [re.sub(r"\{[^{}]*\}", "$TOX", text)])


def _pyproject(tree: Tree, folder: str, words: Sequence[str]) -> Iterator[Tasks]:
    tools = _table(tomllib.loads, tree.text(joined(folder, "pyproject.toml")), "tool")
    tasks = dict(_tasks_in(tools))
    names = [name for word in words[1:] if (name := word.rpartition(":")[2]) in tasks]
    commands = []
    for name in names:  # It grows as we go.
        for text in _strings(tasks[name]):
            if text not in tasks:
                commands.append(text)
            elif text not in names:
                names.append(text)
    if commands:
        yield Tasks(folder, commands)


def _yaml(tree: Tree, folder: str, words: Sequence[str]) -> Iterator[Tasks]:
    files = [path for name in task_files(words[0]) if tree.has(path := joined(folder, name))]
    commands = [line for path in files for line in _YAML_COMMAND.findall(tree.text(path))]
    yield from _pyproject(tree, folder, words)
    # Its hooks or plugins may run anything, which an unknown program stands for.
    yield Tasks(folder, [*commands, "$MORE"], files)


def _program(tree: Tree, folder: str, words: Sequence[str]) -> Iterator[Tasks]:
    yield Tasks(folder, programs=[joined(folder, name) for name in task_files(words[0])])


def _take_option(words: Sequence[str], *spellings: str) -> tuple[list[str], list[str]]:
    """Return an option's values, and the other words."""
    values, others = [], []
    remaining = iter(words)
    for word in remaining:
        name, _, value = word.partition("=")
        if name in spellings:
            values.append(value or next(remaining, ""))
        else:
            others.append(word)
    return values, others


def _table(parse: Callable[[str], Any], text: str, key: str) -> dict[str, Any]:
    try:
        table = value_at(parse(text), key)
    except (ValueError, RecursionError):
        return {}
    return table if isinstance(table, dict) else {}


def _tasks_in(table: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from value.items() if key in ("tasks", "scripts") else _tasks_in(value)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings([each for key, each in value.items() if key != "help"])
    elif isinstance(value, list):
        for each in value:
            yield from _strings(each)


_READERS: dict[str, Reader] = {
    **dict.fromkeys(("make", "gmake", "just"), _make),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun", "turbo", "lerna", "nx"), _npm),
    **dict.fromkeys(("npm-run-all", "run-s", "run-p", "concurrently"), _npm),
    **dict.fromkeys(("poe", "pdm", "hatch", "pixi", "rye"), _pyproject),
    **dict.fromkeys(("task", "pre-commit"), _yaml),
    **dict.fromkeys(("invoke", "inv", "nox", "doit", "rake", "mage", "gulp", "grunt"), _program),
    "tox": _tox,
}
