"""Finds the files that a mission's `extends` leads to, in the order that they are laid."""

from collections.abc import Callable, Mapping
from pathlib import Path

import attrs

from missions.collector import FaultCollector
from missions.model import MissionFile
from missions.reader import MAX_BYTES, MAX_VALUES, read_tree
from missions.structure import Builder
from missions.tree import MappingNode, Node, ScalarNode, as_list, child, is_null, walk

MAX_FILES = 50
MAX_LEVELS = 10

# Returns a file's bytes, or raises OSError.
Reader = Callable[[Path], bytes]
Layer = tuple[MissionFile, MappingNode]


def read_extended(path: Path) -> bytes:
    if path.exists() and not path.is_file():  # To open a pipe would wait for ever.
        raise OSError(0, "it is not a file")
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def read_layer(file: MissionFile, collector: FaultCollector) -> MappingNode:
    """Return an extended file's document, each node of which knows that file."""
    root, faults = read_tree(file.data, str(file.path))
    collector.faults += faults
    for _, node in walk(root):
        node.file = file.path
        for key in node.keys.values() if isinstance(node, MappingNode) else ():
            key.file = file.path
    collector.layers.append(root)
    if not isinstance(root, MappingNode):
        collector.stop(root, "expected a mapping with keys of a mission, such as `checks`")
    return root


def find_layers(
    path: Path, inputs: Mapping[str, str], read: Reader, collector: FaultCollector
) -> list[Layer]:
    """Return what lies under the collector's document, lowest first. Raises MissionError."""
    search = _Search(read, collector)
    search.follow(collector.root, (path.parent.resolve() / path.name,), inputs)
    return search.layers


@attrs.define
class _Search:
    read: Reader
    collector: FaultCollector
    layers: list[Layer] = attrs.Factory(list)
    seen: set[Path] = attrs.Factory(set)
    size: int = 0
    values: int = 0

    def follow(self, root: Node, chain: tuple[Path, ...], inputs: Mapping[str, str]) -> None:
        """Add the files under `root`, the document of the last file of `chain`."""
        inputs = {**_defaults(root), **inputs}
        builder = Builder(self.collector, folder=chain[0].parent, inputs=inputs)
        for entry in as_list(child(root, "extends")):
            path = builder.build(entry, Path)
            if not path.is_absolute():  # The builder noted a fault.
                self.collector.raise_any()
            if path in chain:
                cycle = " -> ".join(map(str, (*chain[chain.index(path) :], path)))
                self.collector.stop(entry, f"these files form a cycle: {cycle}")
            # Laid a second time, a file would undo what was laid over it the first time.
            if path in self.seen:
                continue
            if len(chain) > MAX_LEVELS:
                self.collector.stop(entry, f"this is deeper than the limit of {MAX_LEVELS} levels")
            file, layer = self._open(path, entry)
            self.follow(layer, (*chain, path), inputs)
            self.layers.append((file, layer))

    def _open(self, path: Path, entry: Node) -> Layer:
        self.seen.add(path)
        if len(self.seen) > MAX_FILES:
            self.collector.stop(entry, f"there are more files than the limit of {MAX_FILES}")
        try:
            file = MissionFile(path, self.read(path))
        except OSError as error:
            message = f"cannot read {path}: {error.strerror}; give a path from this file's folder"
            self.collector.stop(entry, message)
        self.size += len(file.data)
        if self.size > MAX_BYTES:
            self.collector.stop(entry, f"the files pass the limit of {MAX_BYTES >> 20} MiB in all")
        layer = read_layer(file, self.collector)
        self.values += sum(1 for _ in walk(layer))
        if self.values > MAX_VALUES:
            self.collector.stop(entry, f"the files pass the limit of {MAX_VALUES:,} values in all")
        return file, layer


def _defaults(root: Node) -> dict[str, str]:
    declared = child(root, "inputs")
    nodes = declared.nodes if isinstance(declared, MappingNode) else {}
    return {k: v.text for k, v in nodes.items() if isinstance(v, ScalarNode) and not is_null(v)}
