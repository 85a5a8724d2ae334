"""Bytes to a tree of nodes: YAML or JSON, however an editor saved it."""

import re
from pathlib import Path
from typing import Any, NoReturn

import attrs
import yaml

from missions.decoding import decode_text
from missions.faults import Fault, MissionError, shorten
from missions.tree import MappingNode, Node, ScalarNode, SequenceNode, as_list, is_null, to_data

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 50
# With every alias written out:
MAX_VALUES = 1_000_000
MAX_CHARACTERS = 64 * 2**20

_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_JSON_PAIR = re.compile(r"\\\\|\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})", re.IGNORECASE)
# The parser takes these for line ends, as YAML 1.1 did. Noncharacters stand in while it reads.
_BREAKS, _STAND_INS = "\x85\u2028\u2029", "\ufdd0\ufdd1\ufdd2"


def read_yaml(path: Path) -> object:
    """A YAML or JSON file as plain data, read as a mission is. Raises MissionError."""
    root, faults = read_tree(read_bytes(path), str(path))
    if faults:
        raise MissionError(faults)
    return to_data(root)


def read_bytes(path: Path) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        message = f"cannot read the file: {error.strerror}"
        raise MissionError([Fault(str(path), 0, 0, message)]) from None


def read_tree(data: bytes, file: str) -> tuple[Node, list[Fault]]:
    """The document, with the faults that reading could get past. Others raise MissionError."""
    text = _decode(data, file)
    if text.lstrip().startswith(("{", "[")):
        text = _JSON_PAIR.sub(_join_surrogates, text)
    composer = _Composer(file, stand_ins=any(c in text for c in _BREAKS))
    if composer.stand_ins:
        text = text.translate(str.maketrans(_BREAKS, _STAND_INS))
    try:
        return composer.compose(text), composer.faults
    except yaml.MarkedYAMLError as error:
        raise MissionError([*composer.faults, _explain(error, text, file)]) from None


def _decode(data: bytes, file: str) -> str:
    def refuse(before: str, message: str) -> NoReturn:
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        raise MissionError([Fault(file, line, column, message)])

    if len(data) > MAX_BYTES:
        refuse("", f"the file is larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        text, _ = decode_text(data)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "replace")
        refuse(before, f"this is not valid {error.encoding.upper()}; save the file as UTF-8")
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if found := _CONTROL.search(text):
        refuse(text[: found.start()], f"remove the control character U+{ord(found[0]):04X}")
    return text


def _join_surrogates(match: re.Match[str]) -> str:
    """JSON writes an emoji as two escapes, and YAML as one."""
    if match[1] is None:
        return match[0]
    character = bytes.fromhex(match[1] + match[2]).decode("utf-16-be")
    return f"\\U{ord(character):08x}"


def _explain(error: yaml.MarkedYAMLError, text: str, file: str) -> Fault:
    """A syntax error in the words of its usual cause."""
    mark, problem, context = error.problem_mark, error.problem or "", error.context or ""
    if error.context_mark and ("end of stream" in problem or "simple key" in context):
        mark = error.context_mark
    row, column = (mark.line, mark.column) if mark else (0, 0)
    lines = text.split("\n")
    line = lines[row] if row < len(lines) else ""
    indent = line[: len(line) - len(line.lstrip())]
    if "tab character" in problem or line[column : column + 1] == "\t":
        message = "a tab cannot indent YAML; use spaces"
    elif "nesting depth" in problem:
        message = _TOO_DEEP
    elif indent.strip(" \t"):
        message = "this line is indented with non-breaking spaces; use ordinary ones"
    elif ":\xa0" in "".join(lines[max(row - 1, 0) : row + 1]):
        message = "a non-breaking space follows a colon, here or just above; use an ordinary one"
    elif line.startswith("```"):
        message = "a Markdown code fence; remove it"
    elif any(re.search(r"(^|[\s,])//", each) for each in lines[max(row - 1, 0) : row + 1]):
        message = "a comment starts with #, not with //"
    elif line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        message = "a merge conflict marker; resolve the conflict"
    elif "mapping values are not allowed" in problem:
        message = "a colon and a space start a mapping; quote the text, or mend the indentation"
    elif "flow" in context and line[:column].endswith("$"):
        message = "inside [...] or {...}, text that holds ${{ ... }} or ${...} needs quotes"
    elif "end of stream" in problem and "quoted" in context:
        message = "this quote is never closed"
    elif "simple key" in context:
        message = "expected `key: value`, with a space after the colon"
    elif "escape" in problem:
        message = "in double quotes a backslash starts an escape; use single quotes"
    elif "alias" in context or "anchor" in context or "cannot start any token" in problem:
        message = "text that starts with *, &, @, % or a backtick needs quotes"
    else:
        start = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
        message = f"{problem} {context}{start}; check the indentation, quotes and brackets"
    return Fault(file, row + 1, column + 1, message)


@attrs.frozen
class _Anchor:
    """A node, with what each use of it adds to the document."""

    node: Node
    values: int
    characters: int
    height: int


@attrs.define
class _Composer:
    """Builds nodes from the parser's events, and stops as soon as a limit is passed."""

    file: str
    stand_ins: bool
    faults: list[Fault] = attrs.Factory(list)
    anchors: dict[str, _Anchor] = attrs.Factory(dict)
    values: int = 0
    characters: int = 0
    deepest: int = 0
    next_event: Any = None

    def compose(self, text: str) -> Node:
        self.next_event = _LOADER(text).get_event
        documents = []
        while not isinstance(event := self.next_event(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent) and not is_null(node := self._node(event, 1)):
                documents.append(node)
                if len(documents) > 1:
                    self._stop(node, "a second document starts here; remove the `---` above it")
        return documents[0] if documents else ScalarNode(1, 1, "", True)

    def _node(self, event: Any, depth: int) -> Node:
        line, column = event.start_mark.line + 1, event.start_mark.column + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(ScalarNode(line, column, event.anchor or "", True), depth)
        if event.anchor is None:
            return self._value(event, line, column, depth)
        values, characters, deepest = self.values, self.characters, self.deepest
        self.deepest = depth
        node = self._value(event, line, column, depth)
        self.anchors[event.anchor] = _Anchor(
            node, self.values - values, self.characters - characters, self.deepest - depth
        )
        self.deepest = max(deepest, self.deepest)
        return node

    def _value(self, event: Any, line: int, column: int, depth: int) -> Node:
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            text = event.value
            if self.stand_ins:
                text = text.translate(str.maketrans(_STAND_INS, _BREAKS))
            node = ScalarNode(line, column, text, not event.style and not event.tag)
            self._count(node, 1, len(text), depth)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = SequenceNode(line, column)
            self._count(node, 1, 0, depth)
            while not isinstance(entry := self.next_event(), yaml.SequenceEndEvent):
                node.nodes.append(self._node(entry, depth + 1))
        else:
            node = MappingNode(line, column)
            self._count(node, 1, 0, depth)
            self._fill(node, depth + 1)
        if event.tag and event.tag != "tag:yaml.org,2002:str":
            # Dropping the `!` of `! grep ...` would turn a check into its opposite.
            self._fault(
                node, "YAML reads a leading `!` as a tag, and there are none; quote the text"
            )
        return node

    def _fill(self, mapping: MappingNode, depth: int) -> None:
        merged: list[Node] = []
        while not isinstance(event := self.next_event(), yaml.MappingEndEvent):
            key, value = self._node(event, depth), self._node(self.next_event(), depth)
            if not isinstance(key, ScalarNode):
                self._fault(key, "a key must be text; quote a value that starts with { or [")
            elif key.plain and key.text == "<<":
                merged += as_list(value)
            elif first := mapping.keys.get(key.text):
                self._fault(key, f"duplicate key {shorten(key.text)}, first on line {first.line}")
            else:
                mapping.keys[key.text], mapping.nodes[key.text] = key, value
        for source in merged:
            if not isinstance(source, MappingNode):
                self._fault(source, "`<<` merges a mapping, or a list of mappings")
                continue
            for name in source.nodes:
                mapping.keys.setdefault(name, source.keys[name])
                mapping.nodes.setdefault(name, source.nodes[name])

    def _alias(self, alias: ScalarNode, depth: int) -> Node:
        anchor = self.anchors.get(alias.text)
        if anchor is None:
            name = shorten("*" + alias.text)
            self._stop(alias, f"the alias {name} follows no anchor of that name; quote it if text")
        self._count(alias, anchor.values, anchor.characters, depth + anchor.height)
        return anchor.node

    def _count(self, node: Node, values: int, characters: int, depth: int) -> None:
        self.values += values
        self.characters += characters
        if depth > self.deepest:
            self.deepest = depth
        if depth > MAX_DEPTH:
            self._stop(node, _TOO_DEEP)
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MiB of text"
            self._stop(node, f"with its aliases written out, the file passes the limit of {limit}")

    def _fault(self, node: Node, message: str) -> None:
        self.faults.append(Fault(self.file, node.line, node.column, message))

    def _stop(self, node: Node, message: str) -> NoReturn:
        self._fault(node, message)
        raise MissionError(self.faults)
