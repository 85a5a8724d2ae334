"""A document as nodes that remember their place. Scalars stay text until a type asks for them."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs

from missions.faults import KeyPath

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,30})")
_DECIMAL = re.compile(r"[-+]?((0|[1-9][0-9]{0,30})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")


@attrs.define(eq=False)
class _Placed:
    line: int
    column: int
    file: Path | None = attrs.field(default=None, kw_only=True)  # if it is an extended one


@attrs.define(eq=False)
class ScalarNode(_Placed):
    text: str
    plain: bool  # Written without quotes, so it may be a number, a boolean or null.

    @property
    def value(self) -> object:
        """What JSON would make of it: `no`, `1:30` and `010` are text."""
        if not self.plain:
            return self.text
        if self.text in _WORDS:
            return _WORDS[self.text]
        if _INTEGER.fullmatch(self.text):
            return int(self.text)
        return float(self.text) if _DECIMAL.fullmatch(self.text) else self.text


@attrs.define(eq=False)
class SequenceNode(_Placed):
    nodes: list["Node"] = attrs.Factory(list)


@attrs.define(eq=False)
class MappingNode(_Placed):
    nodes: dict[str, "Node"] = attrs.Factory(dict)
    keys: dict[str, ScalarNode] = attrs.Factory(dict)


Node = ScalarNode | SequenceNode | MappingNode


def is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and node.plain and _WORDS.get(node.text, False) is None


def as_list(node: Node | None) -> list[Node]:
    """Where a list is expected, one value will do."""
    if node is None or is_null(node):
        return []
    return node.nodes if isinstance(node, SequenceNode) else [node]


def child(node: Node | None, key: str) -> Node | None:
    """The value that `node` gives to `key`, if it is a mapping and gives one."""
    found = node.nodes.get(key) if isinstance(node, MappingNode) else None
    return None if found is None or is_null(found) else found


def locate(root: Node, keys: KeyPath) -> Node:
    """The last of `keys` that the document has: a mapping's key, or a list's entry."""
    node = place = root
    for key in keys:
        if isinstance(key, int) and 0 <= key < len(as_list(node)):
            node = place = as_list(node)[key]
        elif isinstance(key, str) and isinstance(node, MappingNode) and key in node.nodes:
            place, node = node.keys[key], node.nodes[key]
        else:
            break
    return place


def walk(node: Node, keys: KeyPath = ()) -> Iterator[tuple[KeyPath, Node]]:
    """Every node, with the keys that lead to it."""
    yield keys, node
    if isinstance(node, MappingNode):
        for key, value in node.nodes.items():
            yield from walk(value, (*keys, key))
    elif isinstance(node, SequenceNode):
        for index, value in enumerate(node.nodes):
            yield from walk(value, (*keys, index))


def to_data(node: Node) -> object:
    """The node as dicts, lists and scalars."""
    if isinstance(node, MappingNode):
        return {key: to_data(value) for key, value in node.nodes.items()}
    if isinstance(node, SequenceNode):
        return [to_data(value) for value in node.nodes]
    return node.value


def from_data(data: object) -> Node:
    """Nodes, without places, for parsed JSON."""
    if isinstance(data, Mapping):
        nodes = {str(key): from_data(value) for key, value in data.items()}
        return MappingNode(0, 0, nodes, {key: ScalarNode(0, 0, key, False) for key in nodes})
    if isinstance(data, list | tuple):
        return SequenceNode(0, 0, [from_data(value) for value in data])
    if data is None or isinstance(data, bool):
        return ScalarNode(0, 0, {None: "null", True: "true", False: "false"}[data], True)
    return ScalarNode(0, 0, str(data), isinstance(data, int | float))
