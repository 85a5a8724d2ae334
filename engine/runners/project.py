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


def run_by_ci(folder: Path, command: str) -> tuple[str, ...]:
    """Return the command, if the project's CI or Makefile runs its program and subcommand."""
    files = [*folder.glob(".github/workflows/*"), folder / ".gitlab-ci.yml", folder / "Makefile"]
    start = " ".join(command.split()[:2])
    return (command,) if any(start in text_of(file) for file in files) else ()
