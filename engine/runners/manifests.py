"""Files of which only a part belongs to the tests, and how to put that part back."""

import contextlib
import copy
import json
import re
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import Any

from engine.runners import ini, rust
from engine.runners.paths import is_runner_config

Keys = tuple[str | int, ...]
Data = dict[str, Any]

_PYPROJECT_KEYS: tuple[Keys, ...] = (
    ("tool", "pytest"),
    ("project", "entry-points", "pytest11"),
    ("tool", "poetry", "plugins", "pytest11"),
    ("tool", "tox"),
    ("tool", "pdm", "scripts", "test"),
    ("tool", "poe", "tasks", "test"),
    ("tool", "hatch", "envs", "default", "scripts", "test"),
)
_CARGO_KEYS: tuple[Keys, ...] = (
    ("package", "autotests"),
    ("profile", "test"),
    *(("lib", key) for key in ("test", "doctest", "harness")),
)
_PACKAGE_KEYS: tuple[Keys, ...] = (("jest",), ("mocha",), ("ava",), ("tap",), ("vitest",))


def is_manifest(path: str) -> bool:
    """Whether `restore_runner_section` knows the file. Rust source counts, for its inline tests."""
    return _restorer(path) is not None and not is_runner_config(path)


def restore_runner_section(path: str, base: bytes | None, new: bytes | None) -> bytes | None:
    """`new` with the runner's part as in `base`, or `new` itself if that part means the same.

    None stands for no file.
    """
    restore = _restorer(path)
    if restore is None or new == base or (new is None and restore is rust.restore):
        return new
    old_text, new_text = _decode(base), _decode(new)
    try:
        restored = restore(old_text, new_text)
    except (ValueError, RecursionError):
        # A runner may accept what we cannot read, so the base stands, unless it is what is broken.
        return base if _is_readable(restore, old_text) else new
    if restored == new_text:
        return new
    return base if new is None else restored.encode(errors="surrogateescape")


def _decode(data: bytes | None) -> str:
    return (data or b"").decode("utf-8-sig", errors="surrogateescape")


def _is_readable(restore: Callable[[str, str], str], text: str) -> bool:
    try:
        restore(text, text)
    except (ValueError, RecursionError):
        return False
    return True


def _restorer(path: str) -> Callable[[str, str], str] | None:
    name = PurePosixPath(path).name
    if name.endswith(".rs"):
        return rust.restore
    if re.fullmatch(r"vite\.config\.[cm]?[jt]s", name):
        return _vite_config
    return {
        "pyproject.toml": _pyproject,
        "Cargo.toml": _cargo,
        "package.json": _package,
        "setup.cfg": ini.restore_python,
        "tox.ini": ini.restore_python,
        ".npmrc": ini.restore_npm,
    }.get(name)


def _get(data: Any, keys: Keys) -> Any:
    for key in keys:
        data = (
            data[key] if isinstance(key, int) else data.get(key) if isinstance(data, dict) else None
        )
    return data


def _differences(base: Data, new: Data, places: Iterable[Keys]) -> dict[Keys, Any]:
    """The base's value at each place where the new one differs. None is no value."""
    return {keys: _get(base, keys) for keys in places if _get(base, keys) != _get(new, keys)}


def _apply(document: Any, changes: dict[Keys, Any]) -> None:
    for (*parents, last), value in changes.items():
        table = document
        for key in parents:
            if isinstance(key, str) and not isinstance(table.get(key), dict | list):
                table[key] = {}
            table = table[key]
        if not isinstance(table, dict):
            raise ValueError("a list stands in place of a table")
        if value is None:
            del table[last]
        else:
            table[last] = value


def _edit_toml(text: str, data: Data, changes: dict[Keys, Any]) -> str:
    if not changes:
        return text
    import tomllib

    import tomlkit

    wanted = copy.deepcopy(data)
    _apply(wanted, changes)
    # Keep the layout if that can be done, since a formatter may be among the checks.
    with contextlib.suppress(ValueError, LookupError, tomlkit.exceptions.TOMLKitError):
        document = tomlkit.parse(text)
        _apply(document, changes)
        edited = tomlkit.dumps(document)
        if _pruned(tomllib.loads(edited)) == _pruned(wanted) and not _differences(
            tomllib.loads(edited), wanted, changes
        ):
            return edited
    return tomlkit.dumps(wanted)


def _pruned(data: Any) -> Any:
    """Without the tables that hold nothing, which an edit may or may not leave behind."""
    if not isinstance(data, dict):
        return data
    return {key: kept for key, value in data.items() if (kept := _pruned(value)) != {}}


def _pyproject(base_text: str, new_text: str) -> str:
    import tomllib

    base, new = tomllib.loads(base_text), tomllib.loads(new_text)
    return _edit_toml(new_text, new, _differences(base, new, _PYPROJECT_KEYS))


def _cargo(base_text: str, new_text: str) -> str:
    import tomllib

    base, new = tomllib.loads(base_text), tomllib.loads(new_text)
    if not base:
        return new_text  # A new crate has no old tests.
    changes = _differences(base, new, _CARGO_KEYS)
    old_programs = {target.get("name"): target for target in _targets(base, "bin")}
    for index, target in enumerate(_targets(new, "bin")):
        old = old_programs.get(target.get("name"), {})
        for keys, value in _differences(old, target, [("test",), ("harness",)]).items():
            changes["bin", index, *keys] = value
    old_tests, new_tests = _targets(base, "test"), _targets(new, "test")
    old_names = [target.get("name") for target in old_tests]
    # A test that only asks for features may be a new one, which would not build without them.
    tests = old_tests + [
        target
        for target in new_tests
        if target.get("name") not in old_names
        and target.keys() <= {"name", "path", "required-features"}
        and target.get("path") in (None, f"tests/{target.get('name')}.rs")
    ]
    if sorted(map(_canonical, tests)) != sorted(map(_canonical, new_tests)):
        changes["test",] = tests or None
    return _edit_toml(new_text, new, changes)


def _targets(manifest: Data, kind: str) -> list[Data]:
    targets = manifest.get(kind, [])
    if not isinstance(targets, list) or not all(
        isinstance(target, dict) and isinstance(target.get("name", ""), str) for target in targets
    ):
        raise ValueError("not a list of targets")
    return targets


def _canonical(data: Data) -> str:
    return json.dumps(data, sort_keys=True, default=str)


def _package(base_text: str, new_text: str) -> str:
    base, new = json.loads(base_text or "{}"), json.loads(new_text or "{}")
    if not isinstance(new, dict):
        raise ValueError("not an object")
    scripts = [("scripts", name) for name in _test_scripts(_get(base, ("scripts",)))]
    changes = _differences(base, new, [*_PACKAGE_KEYS, *scripts])
    if not changes:
        return new_text
    _apply(new, changes)
    indent = re.search(r'\n([ \t]+)"', new_text)
    return json.dumps(new, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"


def _test_scripts(scripts: object) -> list[str]:
    """The base's test scripts, those that they call, and the hooks around them all.

    A first test script displaces nothing, and the build is the project's own.
    """
    if not isinstance(scripts, dict):
        return []
    names = [
        name
        for name, text in scripts.items()
        if re.fullmatch(r"test([:._-].*)?", name) and "no test specified" not in str(text)
    ]
    for name in names:  # It grows as we go.
        text = str(scripts.get(name, ""))
        called = re.findall(r"[\w:.-]+", text) if re.search(r"npm|yarn|run", text) else []
        related = [word for word in called if word in scripts and not word.startswith("build")]
        if name in scripts:
            related += [f"pre{name}", f"post{name}"]
        names += [each for each in dict.fromkeys(related) if each not in names]
    return names


def _vite_config(base_text: str, new_text: str) -> str:
    """It is a program, so if its `test` block has changed, the whole of it goes back."""
    if _test_block(base_text) == _test_block(new_text):
        return new_text
    return base_text or "export default {};\n"


def _test_block(text: str) -> str:
    start = re.search(r"""\btest['"]?\s*[:,=}]""", text)
    if start is None:
        return ""
    depth, end = 0, len(text)
    for brace in re.finditer("[{}]", text[start.start() :]):
        depth += 1 if brace[0] == "{" else -1
        if depth <= 0:
            end = start.start() + brace.end()
            break
    return "".join(text[start.start() : end].split())
