"""Gathers the faults of one document, so that all are reported together."""

from typing import NoReturn

import attrs

from missions.faults import Fault, KeyPath, MissionError
from missions.tree import MappingNode, Node, locate, walk


@attrs.define
class FaultCollector:
    file: str
    root: Node
    faults: list[Fault] = attrs.Factory(list)
    # Keys that were probably meant. Their absence is not reported a second time.
    misspelt: set[str] = attrs.Factory(set)
    # The documents that were laid together to make `root`.
    layers: list[Node] = attrs.Factory(list)
    _notes: list[tuple[Node, str]] = attrs.Factory(list)

    def at_node(self, node: Node, message: str) -> None:
        self._notes.append((node, message))

    def at(self, keys: KeyPath, message: str) -> None:
        self.at_node(locate(self.root, keys), message)

    def stop(self, node: Node, message: str) -> NoReturn:
        """For a fault that nothing can get past."""
        self.at_node(node, message)
        raise self._error()

    def raise_any(self) -> None:
        if self.faults or self._notes:
            raise self._error()

    def _error(self) -> MissionError:
        """Each fault's keys, as its own file has them, go before its message."""
        paths: dict[Node, tuple[Node, KeyPath]] = {}
        for root in (*self.layers, self.root):
            for keys, node in walk(root):
                paths.setdefault(node, (root, keys))
                if isinstance(node, MappingNode):
                    for name, key in node.keys.items():
                        paths.setdefault(key, (root, (*keys, name)))
        for node, message in self._notes:
            where = _spell(*paths.get(node, (self.root, ())))
            text = f"{where}: {message}" if where else message
            self.faults.append(Fault(str(node.file or self.file), node.line, node.column, text))
        return MissionError(self.faults)


def _spell(node: Node, keys: KeyPath) -> str:
    """`tasks[lexer].checks[0].run`: a list's entry goes by its id, if it has one."""
    text = ""
    for key in keys:
        node = node.nodes[key]  # type: ignore[union-attr, index]
        if isinstance(key, str):
            text += f".{key[:40]}"
        else:
            label = node.nodes.get("id") if isinstance(node, MappingNode) else None
            text += f"[{getattr(label, 'text', '')[:40] or key}]"
    return text.removeprefix(".")
