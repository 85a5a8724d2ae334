"""The Python environment that `poetry run` and `uv run` use in the user's shell."""

import base64
import functools
import hashlib
import os
from pathlib import Path

from sandbox.ecosystems.files import Folder, table_at, text_of, toml_of
from sandbox.ecosystems.loan import Loan
from sandbox.paths import listing, real, within_any

POETRY_ENVIRONMENTS = ".cache/pypoetry/virtualenvs"  # in a box's HOME
_POETRY_SETTINGS = Folder(".config/pypoetry", "POETRY_CONFIG_DIR")
_POETRY_CACHE = Folder(".cache/pypoetry", "POETRY_CACHE_DIR")
_DEEPEST_PROJECT = 3
# The variable that names an activated environment, and those that go with it.
_ACTIVATED = {"VIRTUAL_ENV": (), "CONDA_PREFIX": ("CONDA_DEFAULT_ENV",)}


def lend_uv(loan: Loan) -> None:
    """In a new checkout `uv run` would build the project again, which needs the network."""
    if loan.has_venv and not (loan.installs or loan.policy.allow_hosts):
        loan.env["UV_NO_SYNC"] = "1"


def lend_poetry(loan: Loan) -> None:
    """Lend this project's environments, unless the box has one or is to make one."""
    own = listing(str(loan.home / POETRY_ENVIRONMENTS))
    for entry in own:
        loan.unlink(f"{POETRY_ENVIRONMENTS}/{entry.name}")
    has_its_own = loan.has_venv or any(entry.is_dir(follow_symlinks=False) for entry in own)
    borrows = not (loan.installs or has_its_own)

    settings = toml_of(_POETRY_SETTINGS.find(loan.environ) / "config.toml")
    chosen = table_at(settings, "virtualenvs")
    cache = loan.environ.get("POETRY_CACHE_DIR") or settings.get("cache-dir")
    place = loan.environ.get("POETRY_VIRTUALENVS_PATH") or chosen.get("path")
    place = str(place or "{cache-dir}/virtualenvs")
    place = place.replace("{cache-dir}", str(cache or _POETRY_CACHE.find(loan.environ)))
    _lend_environments(loan, Path(os.path.expanduser(place)), borrows)  # noqa: PTH111 (never raises)
    if borrows:
        _pass_activated(loan)
        creates = loan.environ.get("POETRY_VIRTUALENVS_CREATE", str(chosen.get("create")))
        if creates.lower() in ("false", "0"):
            loan.env["POETRY_VIRTUALENVS_CREATE"] = "false"


def _lend_environments(loan: Loan, theirs: Path, borrows: bool) -> None:
    if not (entries := listing(str(theirs))):
        return
    pythons_in_use = text_of(theirs / "envs.toml")
    for folder in _projects(loan.project, _DEEPEST_PROJECT):
        outside, inside = _digest(folder), _digest(loan.root / folder.relative_to(loan.project))
        pythons_in_use = pythons_in_use.replace(outside, inside)
        for entry in entries:
            if borrows and f"-{outside}-py" in entry.name:
                name = entry.name.replace(outside, inside)
                loan.link(f"{POETRY_ENVIRONMENTS}/{name}", theirs / entry.name)
    if borrows and pythons_in_use:
        loan.write(f"{POETRY_ENVIRONMENTS}/envs.toml", pythons_in_use)


def _pass_activated(loan: Loan) -> None:
    hidden = [real(path) for path in (*loan.policy.hidden, loan.project)]
    for name, companions in _ACTIVATED.items():
        if loan.environ.get(name) and not within_any(real(loan.environ[name]), hidden):
            names = (name, *companions)
            loan.env |= {each: loan.environ[each] for each in names if each in loan.environ}


@functools.cache
def _projects(folder: Path, depth: int) -> list[Path]:
    entries = listing(str(folder))
    found = [folder for entry in entries if entry.name == "pyproject.toml"]
    for entry in entries if depth else ():
        is_searched = not entry.name.startswith(".") and entry.name != "node_modules"
        if is_searched and entry.is_dir(follow_symlinks=False):
            found += _projects(folder / entry.name, depth - 1)
    return found


def _digest(folder: Path) -> str:
    """The part of an environment's name by which Poetry knows its project's folder."""
    return base64.urlsafe_b64encode(hashlib.sha256(bytes(folder)).digest()).decode()[:8]
