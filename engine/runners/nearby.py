"""Reads the scripts that a command may run, and a runner's settings, for hints about the run."""

import os
import posixpath
import re
from collections import deque
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Self

import attrs

from engine.runners.reading import Unreadable, open_within
from engine.runners.task_files import task_files

_MOST_PATHS = 2000
_MOST_BYTES = 256 * 2**10
_SCRIPT_SUFFIXES = ("", ".sh", ".bash", ".mk")


@attrs.frozen
class Nearby:
    """Texts that may bear on a command. Nothing is parsed, so they may hold more than it uses."""

    scripts: str  # the command, the scripts and recipes that it names, and those that they name
    settings: str

    @classmethod
    def read(cls, command: str, cwd: Path, settings_files: Sequence[str]) -> Self:
        """The settings files are looked for in `cwd`, and in every folder that a script names."""
        scripts, folders, seen = [command], {"."}, set[str]()
        named_settings: set[str] = set()
        waiting = deque(scripts)
        while waiting and len(seen) < _MOST_PATHS:
            words = set(re.findall(r"[\w./-]{1,200}", waiting.popleft())[:_MOST_PATHS])
            folders.update(word for word in words if _is_folder(cwd, word))
            named_settings.update(word for word in words if word.endswith((".ini", ".toml")))
            names = {word for word in words if PurePosixPath(word).suffix in _SCRIPT_SUFFIXES}
            recipes = {name for word in words for name in task_files(word)}
            names.update(f"{folder}/{name}" for folder in folders for name in recipes)
            for name in sorted(set(map(posixpath.normpath, names)) - seen):
                seen.add(name)
                if text := _text_of(cwd, name):
                    scripts.append(text)
                    waiting.append(text)
        named_settings.update(f"{folder}/{name}" for folder in folders for name in settings_files)
        settings = [_text_of(cwd, name) for name in sorted(named_settings)]
        return cls("\n".join(scripts), "\n".join(settings))


def _is_folder(cwd: Path, name: str) -> bool:
    return not name.startswith(("/", "..")) and os.path.isdir(cwd / name)  # noqa: PTH112 (never raises)


def _text_of(cwd: Path, name: str) -> str:
    if not os.path.isfile(cwd / name):  # noqa: PTH113 (never raises)
        return ""  # Most are not there, and this is far quicker than resolving their links.
    try:
        with open_within(cwd / name, cwd) as file:
            return file.read(_MOST_BYTES).decode(errors="replace")
    except (Unreadable, OSError):
        return ""
