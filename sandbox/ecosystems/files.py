"""Finds and reads the files that tools keep in the user's home."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

_XDG = {
    ".cache/": "XDG_CACHE_HOME",
    ".config/": "XDG_CONFIG_HOME",
    ".local/share/": "XDG_DATA_HOME",
}
_CREDENTIAL = re.compile(r"(?im)token|pass|pwd|credential|secret|auth|key|://[^/]*@|/t/|^\[?env\b")


def home_folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or os.path.expanduser("~"))  # noqa: PTH111 (never raises)


@attrs.frozen
class Folder:
    """A tool's folder. A box has its own at the usual place in its HOME."""

    usual: str  # below HOME
    variable: str | None = None  # names another place

    def find(self, environ: Mapping[str, str]) -> Path:
        if self.variable and environ.get(self.variable):
            return Path(environ[self.variable]).absolute()
        for start, variable in _XDG.items():
            if self.usual.startswith(start) and environ.get(variable):
                return Path(environ[variable], self.usual.removeprefix(start)).absolute()
        return home_folder(environ) / self.usual


HOME = Folder(".")


def text_of(file: Path) -> str:
    """A missing file reads as empty."""
    try:
        return file.read_text("utf-8-sig", "replace")
    except OSError:
        return ""


def toml_of(file: Path) -> dict[str, Any]:
    """A missing or broken file reads as empty."""
    if not (text := text_of(file)):
        return {}
    import tomllib

    try:
        return tomllib.loads(text)
    except ValueError:
        return {}


def table_at(settings: Mapping[str, Any], key: str) -> dict[str, Any]:
    value = settings.get(key)
    return value if isinstance(value, dict) else {}


def may_hold_credentials(text: str) -> bool:
    return _CREDENTIAL.search(text) is not None
