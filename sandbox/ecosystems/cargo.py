"""Cargo's settings."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sandbox.ecosystems.files import Folder, may_hold_credentials, table_at, text_of, toml_of
from sandbox.ecosystems.loan import Loan

FOLDER = Folder(".cargo", "CARGO_HOME")
_SOURCE_KEYS = ("registry", "replace-with", "index")


def settings(environ: Mapping[str, str]) -> dict[str, Any]:
    return toml_of(_file(environ))


def sources(environ: Mapping[str, str]) -> Iterator[tuple[str, str, str, str]]:
    """(table, name, key, value) of each setting that says where crates come from."""
    found = settings(environ)
    for table in ("source", "registries"):
        for name, entry in table_at(found, table).items():
            for key in _SOURCE_KEYS:
                if isinstance(entry, dict) and isinstance(entry.get(key), str):
                    yield table, name, key, entry[key]


def lend(loan: Loan) -> None:
    # The cache is filed by source, so a mirror must be named even offline. Tokens stay behind.
    lines = [
        f"{table}.{json.dumps(name)}.{key} = {json.dumps(value)}\n"
        for table, name, key, value in sources(loan.environ)
        if "@" not in value
    ]
    if lines:
        loan.write(".cargo/config.toml", "".join(lines))
    # Cargo reads the settings above a workspace, and fails on a file that it sees but cannot.
    file = _file(loan.environ)
    is_seen = not loan.mounts and loan.policy.workspace.is_relative_to(file.parent.parent)
    if is_seen and not may_hold_credentials(text_of(file)):
        loan.read.append(file)


def _file(environ: Mapping[str, str]) -> Path:
    old = FOLDER.find(environ) / "config"
    return old if text_of(old) else old.with_suffix(".toml")
