"""Lets a package list each public name once, and import it only when it is first used."""

import ast
import importlib
import sys
from collections.abc import Callable
from typing import Any


def lazy_exports(
    package: str,
) -> tuple[list[str], Callable[[str], object], Callable[[], list[str]]]:
    """Return `__all__`, `__getattr__` and `__dir__` for a package's `__init__.py`.

    The table of names is that file's `if TYPE_CHECKING:` block, so a type checker and the
    interpreter read the same list. `as` is how a type checker knows that a name is public:

        if TYPE_CHECKING:
            from sandbox.box import Box as Box
        else:
            __all__, __getattr__, __dir__ = lazy_exports(__name__)
    """
    module: Any = sys.modules[package]
    homes = _imports_for_type_checkers(module.__spec__.loader.get_source(package))

    def get(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(importlib.import_module(homes[name]), name)
        setattr(module, name, value)
        return value

    def names() -> list[str]:
        return sorted({*vars(module), *homes})

    return sorted(homes), get, names


def _imports_for_type_checkers(source: str) -> dict[str, str]:
    """Map each name that is imported under the source's one `if` to its module."""
    (block,) = (node for node in ast.parse(source).body if isinstance(node, ast.If))
    imports = [node for node in block.body if isinstance(node, ast.ImportFrom)]
    return {alias.name: str(node.module) for node in imports for alias in node.names}
