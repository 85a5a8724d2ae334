"""Puts a runner's keys back in a TOML or JSON manifest, and leaves the rest as it is."""

import contextlib
import copy
import json
import re
import tomllib
from collections.abc import Iterable
from typing import Any

Keys = tuple[str | int, ...]  # the way to one value
Data = dict[str, Any]


def restore_toml(places: Iterable[Keys], base_text: str, new_text: str) -> str:
    base, new = tomllib.loads(base_text), tomllib.loads(new_text)
    return edit_toml(new_text, new, differences(base, new, places))


def restore_json(places: Iterable[Keys], base_text: str, new_text: str) -> str:
    base, new = json.loads(base_text or "{}"), json.loads(new_text or "{}")
    if not isinstance(new, dict):
        raise ValueError("not an object")
    changes = differences(base, new, places)
    if not changes:
        return new_text
    _apply(new, changes)
    indent = re.search(r'\n([ \t]+)"', new_text)
    return json.dumps(new, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"


def value_at(data: Any, *keys: str | int) -> Any:
    """Return the value that the keys lead to, or None."""
    for key in keys:
        if isinstance(key, int):
            data = data[key]
        else:
            data = data.get(key) if isinstance(data, dict) else None
    return data


def differences(base: Data, new: Data, places: Iterable[Keys]) -> dict[Keys, Any]:
    """Return the base's value at each place where the new one differs. None is no value."""
    in_base = {keys: value_at(base, *keys) for keys in places}
    return {keys: value for keys, value in in_base.items() if value != value_at(new, *keys)}


def edit_toml(text: str, data: Data, changes: dict[Keys, Any]) -> str:
    """Return the text, which parses as `data`, with the changes made."""
    if not changes:
        return text
    import tomlkit

    wanted = copy.deepcopy(data)
    _apply(wanted, changes)
    # Keep the layout if that can be done, since a formatter may be among the checks.
    with contextlib.suppress(ValueError, LookupError, tomlkit.exceptions.TOMLKitError):
        document = tomlkit.parse(text)
        _apply(document, changes)
        edited = tomlkit.dumps(document)
        result = tomllib.loads(edited)
        if _pruned(result) == _pruned(wanted) and not differences(result, wanted, changes):
            return edited
    return tomlkit.dumps(wanted)


def _apply(document: Any, changes: dict[Keys, Any]) -> None:
    for (*parents, last), value in changes.items():
        table = document
        for key in parents:
            if isinstance(key, str) and not isinstance(_as_table(table).get(key), dict | list):
                table[key] = {}
            table = table[key]
        if value is None:
            del _as_table(table)[last]
        else:
            _as_table(table)[last] = value


def _as_table(value: Any) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise ValueError("a list stands in place of a table")
    return value


def _pruned(data: Any) -> Any:
    """Return it without the tables that hold nothing, which an edit may or may not leave behind."""
    if not isinstance(data, dict):
        return data
    return {key: kept for key, value in data.items() if (kept := _pruned(value)) != {}}
