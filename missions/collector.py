"""Gathers the faults of one document, so that all are reported together."""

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
    _notes: list[tuple[Node, str]] = attrs.Factory(list)

    def at_node(self, node: Node, message: str) -> None:
        self._notes.append((node, message))

    def at(self, keys: KeyPath, message: str) -> None:
        self.at_node(locate(self.root, keys), message)

    def raise_any(self) -> None:
        """Raises MissionError if anything was found, with each fault's keys before its message."""
        if not self.faults and not self._notes:
            return
        paths: dict[Node, KeyPath] = {}
        for keys, node in walk(self.root):
            paths.setdefault(node, keys)
            if isinstance(node, MappingNode):
                for name, key in node.keys.items():
                    paths.setdefault(key, (*keys, name))
        for node, message in self._notes:
            where = self._spell(paths.get(node, ()))
            text = f"{where}: {message}" if where else message
            self.faults.append(Fault(self.file, node.line, node.column, text))
        raise MissionError(self.faults)

    def _spell(self, keys: KeyPath) -> str:
        """`tasks[lexer].checks[0].run`: a list's entry goes by its id, if it has one."""
        text, node = "", self.root
        for key in keys:
            node = node.nodes[key]  # type: ignore[union-attr, index]
            if isinstance(key, str):
                text += f".{key[:40]}"
            else:
                label = node.nodes.get("id") if isinstance(node, MappingNode) else None
                text += f"[{getattr(label, 'text', '')[:40] or key}]"
        return text.removeprefix(".")
