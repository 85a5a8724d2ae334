"""Puts back all of a manifest but its dependencies, version and packaging."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterator

from engine.runners import ini
from engine.runners.sections import Data, Keys, restore_json, restore_toml, value_at

_PACKAGE_KEYS = re.compile(
    r"\w*[dD]ependencies\w*|name|version|description|keywords|homepage|bugs|licen[cs]es?|authors?"
    r"|contributors|maintainers|funding|repository|private|publishConfig|files|directories|man|bin"
    r"|main|module|browser|type|types|typings|typesVersions|exports|imports|sideEffects|source"
    r"|unpkg|jsdelivr|engines|os|cpu|workspaces|overrides|resolutions|packageManager|pnpm|volta"
    r"|contributes|activationEvents|require(?:-dev)?|autoload(?:-dev)?"
)
_PACKAGING_TOOLS = re.compile(
    r"setuptools.*|poetry.*|hatch|pdm|uv|rye|pixi|flit|maturin|scikit-build|meson-python"
    r"|cibuildwheel|versioneer|bumpversion|towncrier"
)
_PYPROJECT_TASKS: tuple[Keys, ...] = tuple(
    ("tool", tool, key) for tool, key in (("pdm", "scripts"), ("rye", "scripts"), ("pixi", "tasks"))
)
_PYTHON: Keys = ("project", "requires-python")
_CARGO_KEYS: tuple[Keys, ...] = (
    ("lints",),
    ("profile",),
    *(("package", key) for key in ("metadata", "autobins", "autoexamples", "autobenches")),
    *(("workspace", key) for key in ("lints", "metadata", "default-members")),
)
_INI_SETTINGS = (
    r"(?!(?:metadata|options|bdist|sdist|egg_info|build|bumpversion|versioneer)\b| )"
    r"(?!.* (?:deps|extras|dependency_groups|requires)$).*\S"
)


def is_manifest(path: str) -> bool:
    return posixpath.basename(path) in _RESTORERS


def restore_settings(path: str, base: str, new: str, *, lints: bool) -> str:
    """Raises ValueError for a text that cannot be parsed. A missing file is the empty text."""
    name = posixpath.basename(path)
    if name == "pyproject.toml" and lints and _oldest_python(new) < _oldest_python(base):
        new = restore_toml([_PYTHON], base, new)  # Linters leave out rules for older versions.
    return _RESTORERS[name](base, new)


def restore_scripts(names: Collection[str], base: str, new: str) -> str:
    """Put these scripts of a package.json back."""
    return restore_json([("scripts", name) for name in sorted(names)], base, new)


def _package(base: str, new: str) -> str:
    old, now = json.loads(base or "{}"), json.loads(new or "{}")
    keys = _keys(old, now)
    settings = [key for key in keys if key != "scripts" and not _PACKAGE_KEYS.fullmatch(key)]
    places: list[Keys] = [(key,) for key in settings]
    places += [("imports", name) for name in _keys(value_at(old, "imports"))]
    return restore_json([*places, *_shortened(old, now, ("workspaces",))], base, new)


def _composer(base: str, new: str) -> str:
    return restore_json([("scripts",)], base, new)


def _pyproject(base: str, new: str) -> str:
    return restore_toml(_tools(tomllib.loads(base), tomllib.loads(new)), base, new)


def _tools(*manifests: Data) -> Iterator[Keys]:
    yield from _PYPROJECT_TASKS
    for tool in _keys(*(each.get("tool") for each in manifests)):
        if not _PACKAGING_TOOLS.fullmatch(tool):
            yield "tool", tool
    for name in _keys(*(value_at(each, "tool", "hatch", "envs") for each in manifests)):
        yield from (("tool", "hatch", "envs", name, key) for key in ("scripts", "env-vars"))


def _cargo(base: str, new: str) -> str:
    if not base:
        return new
    features = _shortened(tomllib.loads(base), tomllib.loads(new), ("features", "default"))
    return restore_toml([*_CARGO_KEYS, *features], base, new)


def _shortened(base: Data, new: Data, place: Keys) -> list[Keys]:
    """Return the place of a list that selects what is checked, if it has only lost members."""
    old, now = value_at(base, *place), value_at(new, *place) or []
    if not isinstance(old, list) or not isinstance(now, list):
        return []
    gained = [each for each in now if each not in old and not str(each).startswith("!")]
    return [] if gained else [place]


def _oldest_python(text: str) -> int:
    found = re.search(r"3\.(\d{1,3})", str(value_at(tomllib.loads(text), *_PYTHON)))
    return int(found[1]) if found else 0


def _ini(base: str, new: str) -> str:
    return ini.restore(_INI_SETTINGS, base, new)


def _keys(*tables: object) -> list[str]:
    return sorted({key for table in tables if isinstance(table, dict) for key in table})


_RESTORERS: dict[str, Callable[[str, str], str]] = {
    "package.json": _package,
    "deno.json": _package,
    "composer.json": _composer,
    "pyproject.toml": _pyproject,
    "Cargo.toml": _cargo,
    "setup.cfg": _ini,
    "tox.ini": _ini,
}
