"""Lends a box the crates and Go modules that the user has downloaded, read-only."""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from sandbox.policy import Policy
from sandbox.toolchains import home_folder

# Cargo unpacks crates beside these, so the folders around them are the box's own.
_CARGO_DOWNLOADS = ("registry/index", "registry/cache", "git/db")
_SOURCE_KEYS = ("registry", "replace-with", "index")


@attrs.define
class Loan:
    read: list[Path] = attrs.Factory(list)
    env: dict[str, str] = attrs.Factory(dict)


def lend(environ: Mapping[str, str], policy: Policy, home: Path, *, mounts: bool) -> Loan:
    """A box that is meant to download gets no loan: it could not add to a read-only cache."""
    loan = Loan()
    downloads = policy.public_hosts or policy.env.get("CARGO_NET_OFFLINE") == "false"
    # An earlier box may have left anything in a kept home. It then does without.
    with contextlib.suppress(OSError):
        _lend_crates(environ, home, loan, downloads)
    if not mounts and policy.workspace.is_relative_to(cargo_home(environ).parent):
        # Cargo reads the settings above a workspace, and fails on a file that it sees but cannot.
        file, text = _cargo_file(environ)
        if text and not re.search(r"token|passw|secret|://[^/]*@|^\[?env\b", text, re.I | re.M):
            loan.read.append(file)
    go_path = environ.get("GOPATH", "").split(os.pathsep)[0] or home_folder(environ) / "go"
    modules = Path(environ.get("GOMODCACHE") or Path(go_path, "pkg/mod"), "cache/download")
    if not downloads and modules.is_absolute() and os.access(modules, os.R_OK):
        loan.read.append(modules)
        loan.env |= {"GOPROXY": modules.as_uri(), "GOSUMDB": "off"}
    return loan


def cargo_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CARGO_HOME") or home_folder(environ) / ".cargo").absolute()


def _cargo_file(environ: Mapping[str, str]) -> tuple[Path, str]:
    for name in ("config", "config.toml"):
        file = cargo_home(environ) / name
        with contextlib.suppress(OSError, ValueError):
            return file, file.read_text()
    return file, ""


def cargo_settings(environ: Mapping[str, str]) -> dict[str, Any]:
    if text := _cargo_file(environ)[1]:
        import tomllib

        with contextlib.suppress(ValueError):
            return tomllib.loads(text)
    return {}


def cargo_sources(settings: dict[str, Any]) -> Iterator[tuple[str, str, str, str]]:
    """(table, name, key, value) of each setting that says where crates come from."""
    for table in ("source", "registries"):
        entries = settings.get(table)
        for name, entry in entries.items() if isinstance(entries, dict) else ():
            for key in _SOURCE_KEYS:
                if isinstance(entry, dict) and isinstance(entry.get(key), str):
                    yield table, name, key, entry[key]


def _lend_crates(environ: Mapping[str, str], home: Path, loan: Loan, downloads: bool) -> None:
    for relative in _CARGO_DOWNLOADS:
        theirs = cargo_home(environ) / relative
        if not theirs.is_dir():
            continue
        link = _own_folder(home, Path(".cargo", relative).parent) / theirs.name
        if link.is_symlink():
            link.unlink()
        if not downloads and not link.exists():
            link.symlink_to(theirs)
            loan.read.append(theirs)
            loan.env["CARGO_NET_OFFLINE"] = "true"
    # The cache is filed by source, so a mirror must be named even offline. Tokens stay behind.
    lines = [
        f"{table}.{json.dumps(name)}.{key} = {json.dumps(value)}\n"
        for table, name, key, value in cargo_sources(cargo_settings(environ))
        if "@" not in value
    ]
    if lines:
        with (_own_folder(home, Path(".cargo")) / "config.toml").open("x") as settings:
            settings.writelines(lines)


def _own_folder(home: Path, relative: Path) -> Path:
    """Make a folder in a box's home, following no link that an earlier box left."""
    for name in relative.parts:
        home /= name
        if home.is_symlink():
            raise NotADirectoryError(home)
        home.mkdir(exist_ok=True)
    return home
