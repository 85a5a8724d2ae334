"""Turns a task with `for_each` into a task for each item."""

import functools
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from missions import scalars, templates
from missions.faults import Fault, MissionError, shorten, suggest
from missions.model import Check, Command, Item, Task
from missions.shell import check_size
from missions.structure import ITEM_KEYS, check_text

MAX_TASKS = 20_000


def expand_task(task: Task, items: Iterable[Item]) -> tuple[Task, ...]:
    """A task `ID[ITEM]` for each distinct item. Raises MissionError for an unusable one."""
    try:
        return expand(task, items)
    except ValueError as error:
        raise MissionError([Fault(f"task {task.id}", 0, 0, str(error))]) from None


def expand(task: Task, items: Iterable[Item]) -> tuple[Task, ...]:
    by_text = {_text_of(item): item for item in items}
    if len(by_text) > MAX_TASKS:
        raise ValueError(f"{len(by_text):,} items are more than the limit of {MAX_TASKS:,} tasks")
    taken = task.for_each.taken_names if task.for_each else ()
    fields = (*ITEM_KEYS, "higher_rungs")
    templated = [key for key in fields if templates.OPEN in repr(getattr(task, key))]
    tasks = []
    for name, (text, item) in zip(_names(by_text), by_text.items(), strict=True):
        try:
            check_size(check_text(text))
            filled = {key: _fill(getattr(task, key), key, item) for key in templated}
        except ValueError as error:
            raise ValueError(f"for the item {shorten(name)}, {error}") from None
        if "checks" in filled:
            filled["checks"] = name_uniquely(filled["checks"], taken)
        identity: dict[str, Any] = {"id": f"{task.id}[{name}]", "item": text, "group": task.id}
        tasks.append(attrs.evolve(task, for_each=None, **identity, **filled))
    return tuple(tasks)


def name_uniquely(checks: Sequence[Check], taken: Collection[str]) -> tuple[Check, ...]:
    """Numbers each check whose name is already in use."""
    used, named = set(taken), []
    for check in checks:
        name, number = check.name, 1
        while name in used:
            number += 1
            name = f"{check.name} ({number})"
        used.add(name)
        named.append(check if number == 1 else attrs.evolve(check, name=name))
    return tuple(named)


def _text_of(item: Item) -> str:
    return item if isinstance(item, str) else json.dumps(dict(item), ensure_ascii=False)


def _names(items: Mapping[str, Item]) -> list[str]:
    """A mapping goes by the shortest name that tells the items apart."""
    for name_of in (_first_value, _all_values):
        names = [item if isinstance(item, str) else name_of(item) for item in items.values()]
        if len(set(names)) == len(names):
            return names
    return list(items)


def _first_value(item: Mapping[str, str]) -> str:
    return item.get("name") or item.get("id") or next(iter(item.values()), "")


def _all_values(item: Mapping[str, str]) -> str:
    return ",".join(item.values())


def _fill(value: Any, key: str, item: Item) -> Any:
    """`value`, which is held under `key`, with the item in all its text."""
    if isinstance(value, str):
        if templates.OPEN not in value:
            return value
        if key in ("paths", "may_change", "definition"):
            return scalars.tidy_glob(_fill_text(value, item, as_glob=True))
        text = _fill_text(value, item)
        return scalars.parse_inside(text) if key == "junit" else text
    if isinstance(value, tuple):
        return tuple([_fill(each, key, item) for each in value])
    if isinstance(value, dict):
        return {name: _fill(each, "", item) for name, each in value.items()}
    if isinstance(value, Path):
        return Path(_fill(str(value), key, item))
    if isinstance(value, Command):
        return Command(value.script, _fill(value.env, key, item), _fill(value.text, key, item))
    if attrs.has(cls := type(value)):
        return cls(
            **{f.name: _fill(getattr(value, f.name), f.name, item) for f in attrs.fields(cls)}
        )
    return value


@functools.lru_cache(maxsize=64)
def _split(template: str) -> tuple[templates.Piece, ...]:
    return tuple(templates.split(template))


def _fill_text(template: str, item: Item, *, as_glob: bool = False) -> str:
    def value_of(mark: templates.Mark) -> str:
        key = mark.name.partition(".")[2]
        if not key:
            value = _text_of(item)
        elif isinstance(item, str):
            raise ValueError(f"${{{{ {mark.name} }}}} needs a list of mappings, not text")
        elif key in item:
            value = item[key]
        else:
            raise ValueError(f"there is no key `{key}`{suggest(key, item)}")
        return scalars.escape_glob(value) if as_glob else value

    return "".join(p if isinstance(p, str) else value_of(p) for p in _split(template))
