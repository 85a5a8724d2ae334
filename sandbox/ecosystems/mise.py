"""mise's choice of versions. Its files also hold variables and hooks, which stay out."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sandbox.ecosystems.files import Folder, table_at, text_of, toml_of
from sandbox.ecosystems.loan import Loan
from sandbox.paths import listing

DATA = Folder(".local/share/mise", "MISE_DATA_DIR")
_CONFIG = Folder(".config/mise", "MISE_CONFIG_DIR")
# In one folder, a later file wins.
_NAMES = """
    .config/mise/config.toml .config/mise.toml .mise/config.toml mise/config.toml
    mise.toml .mise.toml mise.local.toml .mise.local.toml
"""
_CHOOSING = ("idiomatic_version_file_enable_tools", "disable_tools", "experimental")


def lend(loan: Loan) -> None:
    """Write all that holds above the project as the box's global settings."""
    if not listing(str(DATA.find(loan.environ))):
        return
    tools: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    for layer in _layers(loan):
        tools |= {name: _versions(value) for name, value in table_at(layer, "tools").items()}
        settings |= {k: v for k, v in table_at(layer, "settings").items() if k in _CHOOSING}
    lines = [
        f"{table}.{json.dumps(key)} = {json.dumps(value, default=str)}\n"
        for table, values in (("tools", tools), ("settings", settings))
        for key, value in values.items()
    ]
    loan.write(".config/mise/config.toml", "".join(lines))
    loan.env |= {
        # Trust guards the host from a repository's commands, and here the sandbox does that.
        "MISE_TRUSTED_CONFIG_PATHS": str(loan.root),
        "MISE_CEILING_PATHS": str(loan.root.parent),
        # Its folder is read-only.
        "MISE_OFFLINE": "1",
        "MISE_AUTO_INSTALL": "0",
    }


def _layers(loan: Loan) -> Iterator[dict[str, Any]]:
    """The user's settings that are outside the project, the weakest first."""
    config = _CONFIG.find(loan.environ)
    for name in sorted(entry.path for entry in listing(str(config / "conf.d"))):
        yield toml_of(Path(name))
    yield toml_of(Path(loan.environ.get("MISE_GLOBAL_CONFIG_FILE") or config / "config.toml"))
    for file in loan.above(".tool-versions", *_NAMES.split()):
        yield toml_of(file) if file.suffix == ".toml" else _tool_versions(file)


def _tool_versions(file: Path) -> dict[str, Any]:
    rows = [line.partition("#")[0].split() for line in text_of(file).splitlines()]
    return {"tools": {row[0]: row[1:] for row in rows if row}}


def _versions(value: Any) -> list[str]:
    """A tool's versions, without its options."""
    entries = value if isinstance(value, list) else [value]
    return [
        str(each.get("version", "latest") if isinstance(each, dict) else each) for each in entries
    ]
