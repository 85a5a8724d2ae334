"""What a test may leave behind in its process, for later tests to meet.

It runs in the project's own Python, beside `engine_evidence.py`.
"""

from __future__ import annotations

import gc
import io
import os
import sys
import types
from collections.abc import Container
from typing import Any

_MOST_OBJECTS = 300_000
# Through these everything can be reached, the runner's own state too.
_NOT_FOLLOWED = (types.ModuleType, types.FrameType, types.CodeType, io.IOBase)
_NOT_FOLLOWED_FROM = ("logging", "_pytest", "pluggy", "threading", "importlib", "_frozen_importlib")


class State:
    """The project's modules with all that they hold, and the functions of every other module."""

    def __init__(self, root: str, left_out: Container[str]) -> None:
        self._surroundings = (dict(os.environ), os.getcwd(), list(sys.path))  # noqa: PTH109
        self._held: list[object] = []  # so that no id is used again
        self._functions: dict[int, list[int]] = {}
        self._contents: dict[int, list[int]] = {}
        own, others = {}, []
        for name, module in list(sys.modules.items()):
            if issubclass(type(module), types.ModuleType):
                namespace = object.__getattribute__(module, "__dict__")  # A lazy one stays so.
                file = os.path.realpath(namespace.get("__file__") or "/")
                if is_in_project(file, root) and file not in left_out:
                    own[name] = namespace
                else:
                    others.append(namespace)
        for namespace in others:
            self._note_functions(namespace)
        self._note_contents(own, {id(namespace) for namespace in others})

    def is_kept_in(self, later: State) -> bool:
        return (
            len(self._contents) < _MOST_OBJECTS
            and self._surroundings == later._surroundings
            and self._contents == later._contents
            and self._functions.items() <= later._functions.items()
        )

    def _note_functions(self, owner: Any) -> None:
        namespace = owner if type(owner) is dict else vars(owner)
        functions = [value for value in list(namespace.values()) if callable(value)]
        self._held += (owner, functions)
        self._functions[id(owner)] = [id(function) for function in functions]
        for function in functions:
            if issubclass(type(function), type) and id(function) not in self._functions:
                self._note_functions(function)

    def _note_contents(self, own: dict[str, Any], foreign_namespaces: set[int]) -> None:
        pending = list(own.values())
        while pending and len(self._contents) < _MOST_OBJECTS:
            value = pending.pop()
            is_seen = id(value) in self._contents or id(value) in foreign_namespaces
            if is_seen or not _is_followed(value, own):
                continue
            parts = gc.get_referents(value)
            self._held += (value, parts)
            self._contents[id(value)] = [id(part) for part in parts]
            pending += parts


def is_in_project(file: str, root: str) -> bool:
    return file.startswith(root + os.sep) and "site-packages" not in file


def _is_followed(value: object, own_modules: Container[str]) -> bool:
    kind = type(value)
    if issubclass(kind, type):
        return getattr(value, "__module__", None) in own_modules
    is_the_runners = str(kind.__module__).startswith(_NOT_FOLLOWED_FROM)
    return not is_the_runners and not issubclass(kind, _NOT_FOLLOWED)
