"""Reads a project's files for `find_suite`. A missing or broken one reads as empty."""

import tomllib
from pathlib import Path
from typing import Any


def text_of(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def toml_of(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text_of(path))
    except ValueError:
        return {}
