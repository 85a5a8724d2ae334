"""What a test may leave behind in its process, for later tests to meet.

It runs in the project's own Python, beside `engine_evidence.py`.
"""

from __future__ import annotations

import functools
import gc
import io
import os
import sys
import types
from collections.abc import Callable, Container
from typing import Any

_MOST_OBJECTS = 300_000
# Through these everything can be reached, the runner's own state too.
_NOT_FOLLOWED = (types.ModuleType, types.FrameType, types.CodeType, io.IOBase)
_RUNNER = ("_pytest", "pluggy")
_NOT_FOLLOWED_FROM = (*_RUNNER, "logging", "threading", "importlib", "_frozen_importlib")
_STANDARD_LIBRARY = os.path.realpath(os.__file__).rpartition(os.sep)[0]
# These are held, so that a new value cannot take the id of the old. To hold any other object would
# fail a test that expects it to be freed.
_PLAIN_VALUES = (str, bytes, int, float, complex)
# The C types of these modules never change, or show the garbage collector all that they hold.
_TRANSPARENT = {
    *("builtins", "types", "typing", "collections", "functools", "operator", "re"),
    *("datetime", "decimal", "_abc", "_thread", "weakref"),
}
_C_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)


def _loggers(logging: Any) -> object:
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    settings = [
        (each.name, each.level, each.disabled, each.propagate, [*map(id, each.handlers)])
        for each in loggers
        if isinstance(each, logging.Logger)
    ]
    return logging.root.manager.disable, settings


# What the standard library keeps for the whole process, by its module.
_SETTINGS: dict[str, Callable[[Any], object]] = {
    "os": lambda os: (dict(os.environ), os.getcwd()),
    "sys": lambda sys: (list(sys.path), list(sys.meta_path), sys.getrecursionlimit()),
    "time": lambda time: time.tzname,
    "locale": lambda locale: locale.setlocale(locale.LC_ALL),
    "random": lambda random: random.getstate(),
    "decimal": lambda decimal: repr(decimal.getcontext()),
    "socket": lambda socket: socket.getdefaulttimeout(),
    "csv": lambda csv: (csv.list_dialects(), csv.field_size_limit()),
    "copyreg": lambda copyreg: dict(copyreg.dispatch_table),
    "mimetypes": lambda mimetypes: dict(mimetypes.types_map),
    "sqlite3": lambda sqlite3: (dict(sqlite3.adapters), dict(sqlite3.converters)),
    "logging": _loggers,
}


class State:
    """The modules of the project and its libraries, with all that they hold.

    Of the standard library it has the functions and the settings. Of the runner, and of what was
    imported before the project, it has the functions.
    """

    def __init__(self, root: str, left_out: Container[str], early: Container[str]) -> None:
        """`left_out` are files, and `early` the names of the modules that came with the runner."""
        self._settings = {
            name: read(sys.modules[name])
            for name, read in _SETTINGS.items()
            if name in sys.modules and not is_in_project(_file_of(vars(sys.modules[name])), root)
        }
        self._held: list[object] = []
        self._functions: dict[int, list[int]] = {}
        self._contents: dict[int, list[int]] = {}
        followed, others = {}, []
        for name, module in list(sys.modules.items()):
            if issubclass(type(module), types.ModuleType):
                namespace = object.__getattribute__(module, "__dict__")  # A lazy one stays so.
                file = _file_of(namespace)
                is_library = not (name in early or name.startswith(_RUNNER) or _is_standard(file))
                if (is_library or is_in_project(file, root)) and file not in left_out:
                    followed[name] = namespace
                else:
                    others.append(namespace)
        for namespace in others:
            self._note_functions(namespace)
        self.is_whole = self._note_contents(followed, {id(namespace) for namespace in others})

    def is_kept_in(self, later: State) -> bool:
        return (
            self.is_whole
            and later.is_whole
            and self._settings == later._settings
            and self._contents == later._contents
            and self._functions.items() <= later._functions.items()
        )

    def _note_functions(self, owner: Any) -> None:
        namespace = owner if type(owner) is dict else vars(owner)
        functions = [value for value in list(namespace.values()) if callable(value)]
        self._functions[id(owner)] = [id(function) for function in functions]
        for function in functions:
            if issubclass(type(function), type) and id(function) not in self._functions:
                self._note_functions(function)

    def _note_contents(self, modules: dict[str, Any], other_namespaces: set[int]) -> bool:
        """Return False if they hold too much, or something that cannot be looked into."""
        pending = list(modules.values())
        is_opaque: Callable[[type], bool] = functools.lru_cache(None)(_is_opaque)
        while pending:
            value = pending.pop()
            is_seen = id(value) in self._contents or id(value) in other_namespaces
            if is_seen or not _is_followed(value, modules):
                continue
            if is_opaque(type(value)) or len(self._contents) >= _MOST_OBJECTS:
                return False
            parts = gc.get_referents(value)
            if type(value) is dict:  # The collector passes over keys that are text.
                parts += value
            elif type(value) in _PLAIN_VALUES:
                self._held.append(value)
            self._contents[id(value)] = [id(type(value)), *map(id, parts)]
            pending += parts
        return True


def is_in_project(file: str, root: str) -> bool:
    return file.startswith(root + os.sep) and "site-packages" not in file


def _file_of(namespace: dict[str, Any]) -> str:
    file = namespace.get("__file__")
    return os.path.realpath(file) if file else ""


def _is_standard(file: str) -> bool:
    return not file or (file.startswith(_STANDARD_LIBRARY) and "-packages" not in file)


def _is_followed(value: object, modules: Container[str]) -> bool:
    kind = type(value)
    if issubclass(kind, type):
        return getattr(value, "__module__", None) in modules
    is_the_runners = str(kind.__module__).startswith(_NOT_FOLLOWED_FROM)
    return not is_the_runners and not issubclass(kind, _NOT_FOLLOWED)


def _is_opaque(kind: type) -> bool:
    """Whether its objects can change unseen, as an array or a database's connection can."""
    in_c = [
        base
        for base in kind.__mro__
        if any(
            type(each) in _C_METHODS and each.__objclass__ is base for each in vars(base).values()
        )
    ]
    return any(
        base.__module__ not in _TRANSPARENT or base is bytearray or "__next__" in vars(base)
        for base in in_c
    )
