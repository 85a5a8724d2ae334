"""Lays one mission's document over another's: what adds up, what merges and what replaces."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args, get_origin

import attrs

from missions.collector import FaultCollector
from missions.model import Check, Command, Mission, Replacement, Role, file_keys
from missions.structure import Builder, is_union, label_of
from missions.tree import (
    MappingNode,
    Node,
    ScalarNode,
    SequenceNode,
    as_list,
    child,
    is_null,
    to_data,
)

Keys = tuple[str, ...]

_ADDED_UP = {
    ("checks",),
    ("roles", "validator"),
    ("criteria",),
    ("protect",),
    ("require",),
    ("gateway", "mask"),
    ("gateway", "patterns"),
}
# Every other key can change what passes, so a new one counts as the gate's until it is listed.
_OUTSIDE_THE_GATE = (
    ("extends",),
    ("goal",),
    ("title",),
    ("limits",),
    ("notify",),
    ("roles", "worker"),
    ("roles", "planner"),
)
_MAY_HOLD_SECRETS = (("inputs",), ("models",), ("sandbox", "env"))


@attrs.define
class Merger:
    """What it drops is still built, so that a fault there is reported too."""

    builder: Builder
    collector: FaultCollector
    replaced: list[Replacement] = attrs.Factory(list)

    def lay(self, under: Node, over: Node, kind: Any = Mission, keys: Keys = ()) -> Node:
        """Return `over` laid on `under`. Both are values of the type `kind`, found at `keys`."""
        if is_null(under):
            return over
        if keys in _ADDED_UP:
            entries = self._add_up(as_list(under), as_list(over), get_args(kind)[0], keys)
            return SequenceNode(over.line, over.column, entries, file=over.file)
        if isinstance(under, MappingNode) and _merges(kind):
            if isinstance(over, MappingNode):
                return self._merge(under, over, kind, keys)
            # A `roles:` with nothing under it must not drop the validators.
            if is_null(over) and kind is not object and not is_union(kind):
                return under
        differs = self._value(under, kind) != self._value(over, kind)
        if differs and not _is_under(keys, _OUTSIDE_THE_GATE):
            self._note(".".join(keys), under, over, _texts_to_show(keys, under, over))
        return over

    def _merge(self, under: MappingNode, over: MappingNode, kind: Any, keys: Keys) -> MappingNode:
        nodes = under.nodes | over.nodes
        for key, lower in under.nodes.items():
            if key in over.nodes and (inner := _kind_under(kind, key)):
                nodes[key] = self.lay(lower, over.nodes[key], inner, (*keys, key))
        return attrs.evolve(over, nodes=nodes, keys=under.keys | over.keys)

    def _add_up(self, under: list[Node], over: list[Node], kind: Any, keys: Keys) -> list[Node]:
        if kind in (Check, Role):
            return self._add_named(under, over, kind, keys)
        if keys == ("protect",):
            # The last glob that matches wins, and no `!` may free what a lower file protects.
            frees = any(self.builder.build(glob, str).startswith("!") for glob in over)
            return [*over, *under] if frees else [*under, *over]
        known = {self.builder.build(entry, kind) for entry in under}
        return [*under, *(entry for entry in over if self.builder.build(entry, kind) not in known)]

    def _add_named(
        self, under: Sequence[Node], over: Sequence[Node], kind: Any, keys: Keys
    ) -> list[Node]:
        """Only a name that is written out replaces an entry: one left to its default adds."""
        entries = list(under)
        lower = [self.builder.build(entry, kind) for entry in under]
        places = {value.name: index for index, value in enumerate(lower)}
        for entry in over:
            value = self.builder.build(entry, kind)
            index = places.get(value.name) if value.name else None
            if index is None or not (child(entry, "name") or value == lower[index]):
                entries.append(entry)
                continue
            del places[value.name]  # A second of that name is a fault, which the lint finds.
            if value != lower[index]:
                entries[index] = entry
                commands = (lower[index].run.text, value.run.text) if kind is Check else None
                self._note(f"{'.'.join(keys)}[{value.name}]", under[index], entry, commands)
        return entries

    def _value(self, node: Node, kind: Any) -> object:
        return to_data(node) if kind is object or is_null(node) else self.builder.build(node, kind)

    def _note(self, setting: str, old: Node, new: Node, values: tuple[str, str] | None) -> None:
        was, now = (f"{node.file or self.collector.file}:{node.line}" for node in (old, new))
        self.replaced.append(Replacement(setting, was, now, values))


def _texts_to_show(keys: Keys, old: Node, new: Node) -> tuple[str, str] | None:
    if not (isinstance(old, ScalarNode) and isinstance(new, ScalarNode)):
        return None
    return None if _is_under(keys, _MAY_HOLD_SECRETS) else (old.text, new.text or "null")


def _is_under(keys: Keys, places: Sequence[Keys]) -> bool:
    return any(keys[: len(place)] == place for place in places)


def _without_none(kind: Any) -> Any:
    return get_args(kind)[0] if is_union(kind) else kind


def _merges(kind: Any) -> bool:
    kind = _without_none(kind)
    if kind is object or get_origin(kind) is Mapping or label_of(kind) in ("inputs", "variables"):
        return True
    return isinstance(kind, type) and attrs.has(kind) and kind not in (Role, Command)


def _kind_under(kind: Any, key: str) -> Any:
    """Return the type of a mapping's value. It is None for a key that the class does not have."""
    kind = _without_none(kind)
    if isinstance(kind, type) and attrs.has(kind):
        return file_keys(kind)[key].type if key in file_keys(kind) else None
    return get_args(kind)[1] if get_origin(kind) is Mapping else object
