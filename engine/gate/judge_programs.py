"""Which files of the repository a judge's command runs. It is read from the text, so a guess."""

import functools
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

import attrs
import trio

from engine.runners.task_files import task_files
from engine.waivers.definition.started import started_by
from engine.waivers.definition.steps import UNKNOWN, steps_of
from engine.waivers.definition.tasks import tasks_of
from engine.waivers.definition.tree import Tree, joined, stored_tree
from engine.workspace.store import Entry, Store

_INTERPRETER = r"python[\d.]*|(?:ba|da|z|k)?sh|node|deno|bun|tsx|ruby|perl|php|lua|source|exec"
_RUNS_A_PACKAGE = re.compile(r"\b(?:npm|pnpm|yarn) +(?:exec|dlx) ")
_UV_ENTERS = re.compile(r"\buv [^;&|\n]*--directory[ =]([\w./-]+)")
_TOP = "/top-of-the-repository"
_NAMES_THE_TOP = re.compile(r"(?:\$\(|`)git rev-parse --show-toplevel[)`]")
_NAMES_ITS_FOLDER = re.compile(r"(?:\$\(|`)pwd[)`]")
_SOURCES = re.compile(r"^\s*(?:source|\.)\s.*", re.M)
_LOADS = re.compile(
    rf"^.*(?<![\w.])(?:import|require|include|load|{_INTERPRETER})\b.*|{_SOURCES.pattern}", re.M
)


async def program_files(
    store: Store, command: str, workdir: str, trusted: Mapping[str, Entry]
) -> set[str]:
    """Return the files and folders that a command runs, and what those load from their folder."""
    return await trio.to_thread.run_sync(_find, stored_tree(store, trusted), command, workdir)


def _find(tree: Tree, command: str, workdir: str) -> set[str]:
    top = joined("", workdir)
    found = list(_Programs(tree).in_script(command, top))
    for path in found:  # It grows as we go.
        if path in tree.links:
            loaded = [joined(posixpath.dirname(path), *tree.read([path]))]
        elif path in tree.files and posixpath.basename(path) != "package.json":
            loaded = _loaded_by(tree, path, top)
        else:
            loaded = []
        found += [other for other in loaded if other not in found]
    return set(found) - {"", top}


@attrs.frozen
class _Programs:
    """Yields each file that stands where a program does, and none that is only an argument."""

    tree: Tree
    _seen: set[tuple[str, str]] = attrs.Factory(set)

    def in_script(self, script: str, folder: str) -> Iterator[str]:
        if (script, folder) in self._seen:
            return
        self._seen.add((script, folder))
        if _RUNS_A_PACKAGE.search(script):  # These files can choose what it runs.
            yield from (joined(folder, name) for name in task_files("npm"))
        script = _NAMES_THE_TOP.sub(_TOP, _NAMES_ITS_FOLDER.sub(".", script))
        entered_by_uv = _UV_ENTERS.findall(script)
        for step in steps_of(script, {"PWD": "."}):
            if not step.words:
                continue
            entered = [name for name in step.entered if UNKNOWN not in name]
            here = functools.reduce(_path_from, entered, folder)
            for place in (here, *(joined(here, name) for name in entered_by_uv)):
                yield from self._in_command(step.words, place)

    def _in_command(self, words: Sequence[str], folder: str) -> Iterator[str]:
        started = started_by(words)
        yield from self.in_script(started.shell_text, folder)
        yield from self._in_tasks(started.words, folder)
        is_found_on_path = started.words == words and "/" not in words[0]
        if not is_found_on_path:
            yield from (_path_from(folder, name) for name in (*started.files, *started.preloaded))
        match [posixpath.basename(words[0]), *(w for w in words[1:] if not w.startswith("-"))]:
            case ["go", "run", package, *_]:
                yield joined(folder, package)
            case ["pdm" | "hatch" | "rye" | "pixi", "run", _, *_]:
                yield from self._in_command(words[words.index("run") + 1 :], folder)

    def _in_tasks(self, words: Sequence[str], folder: str) -> Iterator[str]:
        yield from (joined(folder, name) for name in task_files(words[0]))
        for tasks in tasks_of(self.tree, folder, words):
            yield from tasks.files
            # Only a package's scripts are followed. A recipe may well build or run the change.
            if tasks.package_scripts:
                yield joined(tasks.folder, "package.json")
                for script in tasks.commands:
                    yield from self.in_script(script, tasks.folder)


def _path_from(folder: str, path: str) -> str:
    if path.startswith(_TOP):
        return joined("", "." + path.removeprefix(_TOP))
    return joined(folder, path)


def _loaded_by(tree: Tree, script: str, top: str) -> list[str]:
    folder, text = posixpath.dirname(script), tree.text(script)
    if folder in ("", top):
        # What a script at the top imports or runs is as likely the code under judgement.
        names = _words(_SOURCES, text)
        near = [p for p in tree.files if posixpath.dirname(p) == folder]
        near = [p for p in near if p.endswith((".sh", ".bash", ".env"))]
    else:
        names = _words(_LOADS, text) | {"__init__", "index"}
        near = [path for path in tree.files if path.startswith(f"{folder}/")]
    return [path for path in near if PurePosixPath(path).stem in names]


def _words(lines: re.Pattern[str], text: str) -> set[str]:
    return set(re.findall(r"[\w-]+", " ".join(lines.findall(text))))
