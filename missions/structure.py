"""Nodes to the model's classes, through cattrs hooks that never coerce.

A hook that meets a wrong value notes the fault and gives a blank, so that one pass finds them all.
"""

import os
import re
import types
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import attrs
import cattrs

from missions import scalars, templates
from missions.collector import FaultCollector
from missions.faults import nearest, shorten, suggest
from missions.model import (
    BACKENDS,
    Check,
    Command,
    ForEach,
    Item,
    Mission,
    Role,
    Task,
    Variable,
    file_keys,
)
from missions.shell import build_command, build_program
from missions.tree import MappingNode, Node, ScalarNode, SequenceNode, as_list, child, is_null

T = TypeVar("T")
Hook = Callable[[Node, Any], Any]

_TEXTS: dict[str, Callable[[str], str]] = {
    "name": scalars.parse_name,
    "id": scalars.parse_id,
    "glob": scalars.parse_glob,
    "inside": scalars.parse_inside,
    "regex": scalars.parse_regex,
    "variable": scalars.parse_variable,
    "url": scalars.parse_url,
}
_QUANTITIES: dict[str, Callable[[str], float]] = {
    "duration": scalars.parse_duration,
    "count": scalars.parse_count,
    "bytes": scalars.parse_size,
}
RANGES = {"whole": (0, 10**9), "positive": (1, 10**9), "port": (1, 65535)}
ITEM_KEYS = ("prompt", "title", "criteria", "paths", "lock", "checks", "setup", "tests", "worker")
_UNUSABLE = re.compile("[\0\ud800-\udfff]")
_QUOTE_COLON = "text that holds a colon and a space needs quotes"


def is_union(kind: Any) -> bool:
    return get_origin(kind) in (Union, types.UnionType)


def label_of(kind: Any) -> str | None:
    return get_args(kind)[1] if get_origin(kind) is Annotated else None


def _is_single(kind: Any) -> bool:
    """Whether it is written as one value, not as a list or mapping."""
    if is_union(kind) or label_of(kind):
        return _is_single(get_args(kind)[0])
    return kind in (str, int, float, bool, Path, Command) or get_origin(kind) is Literal


def _expected(what: str, node: Node) -> ValueError:
    if isinstance(node, ScalarNode):
        found = "nothing" if is_null(node) else shorten(node.text)
        return ValueError(f"expected {what}, found {found}{'' if node.plain else ' as text'}")
    return ValueError(
        f"expected {what}, found {'a list' if isinstance(node, SequenceNode) else 'a mapping'}"
    )


def check_text(text: str) -> str:
    if _UNUSABLE.search(text):
        raise ValueError("text may not hold a NUL character, or bytes that are not valid Unicode")
    return text


class Builder:
    """Builds the values of one document."""

    def __init__(
        self,
        collector: FaultCollector,
        *,
        folder: Path = Path(),
        inputs: Mapping[str, str] | None = None,
        backends: Callable[[], Collection[str]] = tuple,
    ) -> None:
        self._findings = collector
        self._folder = folder
        self._inputs = inputs or {}
        self._backends = backends
        self._has_item = False
        self._converter = converter = cattrs.BaseConverter()
        # A later registration wins over an earlier one.
        converter.register_structure_hook_factory(attrs.has, self._class_hook)
        converter.register_structure_hook_factory(is_union, self._union_hook)
        for origin, factory in (
            (tuple, self._tuple_hook),
            (Mapping, self._mapping_hook),
            (Literal, self._literal_hook),
            (Annotated, self._labelled_hook),
        ):
            converter.register_structure_hook_factory(
                lambda kind, origin=origin: get_origin(kind) is origin,  # type: ignore[misc]
                factory,
            )
        converter.register_structure_hook_func(lambda kind: kind is object, self._anything)
        for cls, hook in {
            str: self._lenient(self._text, ""),
            bool: self._lenient(self._boolean, False),
            int: self._lenient(lambda node: self._integer(node, *RANGES["whole"]), 0),
            float: self._lenient(self._number, 0.0),
            Path: self._lenient(self._path, Path()),
            Command: self._lenient(self._command, Command("")),
        }.items():
            converter.register_structure_hook(cls, hook)

    def build(self, node: Node, cls: type[T]) -> T:
        return self._converter.structure(node, cls)

    def _hook(self, kind: Any) -> Hook:
        return self._converter.get_structure_hook(kind)

    def _lenient(self, parse: Callable[[Node], Any], blank: object) -> Hook:
        def hook(node: Node, _: Any) -> Any:
            try:
                return parse(node)
            except ValueError as error:
                self._findings.at_node(node, str(error))
                return blank

        return hook

    # Single values

    def _pieces(self, node: Node, what: str = "text") -> list[templates.Piece]:
        if isinstance(node, MappingNode):
            raise ValueError(f"{_expected(what, node)}; {_QUOTE_COLON}")
        if isinstance(node, SequenceNode):
            raise ValueError(f"{_expected(what, node)}; text that starts with [ needs quotes")
        if is_null(node):
            raise _expected(what, node)
        if templates.OPEN not in check_text(node.text):
            return [node.text]
        return templates.resolve(node.text, self._inputs, has_item=self._has_item)

    def _text(self, node: Node) -> str:
        return templates.join(self._pieces(node), has_item=self._has_item)

    def _settled(self, node: Node, what: str) -> ScalarNode:
        """A value that must be known at load. With an input in it, it counts as unquoted."""
        if not isinstance(node, ScalarNode):
            raise _expected(what, node)
        pieces = self._pieces(node, what)
        if any(isinstance(piece, templates.Mark) and piece.value is None for piece in pieces):
            raise ValueError(f"expected {what}; an item can only be put into text")
        text = templates.join(pieces, has_item=False)
        return ScalarNode(node.line, node.column, text, node.plain or len(pieces) > 1)

    def _boolean(self, node: Node) -> bool:
        scalar = self._settled(node, "true or false")
        if not isinstance(value := scalar.value, bool):
            raise _expected("true or false", scalar)
        return value

    def _integer(self, node: Node, least: int, most: int) -> int:
        what = f"a whole number from {least}" + (f" to {most}" if most < 10**9 else " up")
        scalar = self._settled(node, what)
        if type(value := scalar.value) is not int or not least <= value <= most:
            raise _expected(what, scalar)
        return value

    def _number(self, node: Node) -> float:
        what = "a number from 0 up, such as 5 or 0.25"
        scalar = self._settled(node, what)
        if (
            isinstance(value := scalar.value, bool)
            or not isinstance(value, int | float)
            or value < 0
        ):
            raise _expected(what, scalar)
        return float(value)

    def _choice(self, node: Node, choices: Collection[str]) -> str:
        text = self._settled(node, f"one of {', '.join(choices)}").text
        if text not in choices:
            raise ValueError(f"unknown value {shorten(text)}{suggest(text, choices)}")
        return text

    def _backend(self, node: Node) -> str:
        """Other packages' backends can be slow to list, so they are asked for last."""
        if isinstance(node, ScalarNode) and node.text in BACKENDS:
            return node.text
        return self._choice(node, tuple(dict.fromkeys((*BACKENDS, *self._backends()))))

    def _path(self, node: Node) -> Path:
        try:
            path = Path(scalars.parse_name(self._text(node))).expanduser()
        except RuntimeError:
            raise ValueError("the home folder after this ~ is unknown") from None
        folder = str(node.file.parent.resolve() if node.file else self._folder)
        return Path(
            os.path.normpath((templates.quote(folder) if self._has_item else folder) / path)
        )

    def _command(self, node: Node) -> Command:
        command = build_command(self._pieces(node, "a command"), has_item=self._has_item)
        scalars.parse_name(command.script)
        return command

    def _program(self, node: Node) -> Command:
        if not isinstance(node, SequenceNode):
            return self._command(node)
        if not node.nodes:
            raise ValueError("this may not be empty")
        return build_program([self._pieces(word) for word in node.nodes], has_item=self._has_item)

    def _anything(self, node: Node, kind: Any) -> object:
        if isinstance(node, MappingNode):
            return {key: self._anything(value, kind) for key, value in node.nodes.items()}
        if isinstance(node, SequenceNode):
            return [self._anything(value, kind) for value in node.nodes]
        return self.build(node, str) if isinstance(node.value, str) else node.value

    # Hooks for each family of types

    def _literal_hook(self, kind: Any) -> Hook:
        return self._lenient(lambda node: self._choice(node, get_args(kind)), "")

    def _labelled_hook(self, kind: Any) -> Hook:
        label = get_args(kind)[1]
        if label in _TEXTS:
            return self._lenient(lambda node: _TEXTS[label](self._text(node)), "")
        if label in _QUANTITIES:
            parse = _QUANTITIES[label]
            return self._lenient(lambda node: parse(self._settled(node, "a quantity").text), 0)
        if label in RANGES:
            return self._lenient(lambda node: self._integer(node, *RANGES[label]), 0)
        hooks: dict[str, Hook] = {
            "backend": self._lenient(self._backend, ""),
            "program": self._lenient(self._program, Command("")),
            "inputs": lambda *_: self._inputs,
            "variables": self._variables,
            "ladder": self._lenient(self._ladder, ()),
        }
        return hooks[label]

    def _ladder(self, node: Node) -> tuple[Role, ...]:
        if not as_list(node):
            raise ValueError("the list has no worker")
        return self.build(node, tuple[Role, ...])

    def _variables(self, node: Node, _: Any) -> dict[str, str | None]:
        name_of = self._hook(Variable)
        if not isinstance(node, MappingNode):
            return dict.fromkeys(name_of(name, Variable) for name in as_list(node))
        return {
            name_of(node.keys[name], Variable): None if is_null(value) else self.build(value, str)
            for name, value in node.nodes.items()
        }

    def _union_hook(self, kind: Any) -> Hook:
        first, *others = (arm for arm in get_args(kind) if arm is not types.NoneType)
        usual = self._hook(first)
        if not others:
            return usual
        other = self._hook(others[0])

        def hook(node: Node, _: Any) -> Any:
            if first is bool:
                # `may_change: no` is surely not a glob.
                is_first = isinstance(node, ScalarNode) and bool(
                    re.fullmatch("(?i)true|false|yes|no|on|off", self.build(node, str))
                )
            elif first is Role:
                is_first = not isinstance(node, ScalarNode)
            else:
                is_first = not isinstance(node, MappingNode)
            return usual(node, first) if is_first else other(node, others[0])

        return hook

    def _tuple_hook(self, kind: Any) -> Hook:
        entry_kind = get_args(kind)[0]
        entry = self._hook(entry_kind)
        return lambda node, _: tuple([entry(each, entry_kind) for each in as_list(node)])

    def _mapping_hook(self, kind: Any) -> Hook:
        key_kind, value_kind = get_args(kind)
        key_hook, value_hook = self._hook(key_kind), self._hook(value_kind)

        def parse(node: Node) -> dict[str, Any]:
            if not isinstance(node, MappingNode):
                raise _expected("a mapping", node)
            values = {}
            for name, key in node.keys.items():
                if templates.OPEN in name:
                    self._findings.at_node(key, "a key cannot hold a mark")
                    continue
                key_hook(key, key_kind)
                values[name] = value_hook(node.nodes[name], value_kind)
            return values

        return self._lenient(parse, {})

    def _class_hook(self, cls: Any) -> Hook:
        fields = {key: (field, self._hook(field.type)) for key, field in file_keys(cls).items()}
        required = [key for key, (field, _) in fields.items() if field.default is attrs.NOTHING]

        def hook(node: Node, _: Any) -> Any:
            table = self._as_table(node, cls)
            fans_out = cls is Task and child(table, "for_each") is not None
            values, meant = {}, set()
            for key, value in table.nodes.items():
                if key not in fields:
                    meant.add(self._unknown_key(table.keys[key], cls))
                    continue
                field, field_hook = fields[key]
                if is_null(value) and not (_is_single(field.type) and value.text == ""):  # type: ignore[union-attr]
                    continue
                if fans_out:
                    self._has_item = key in ITEM_KEYS
                values[field.name] = field_hook(value, field.type)
            if fans_out:
                self._has_item = False
            if ladder := values.pop("worker", ()):
                values |= {"worker": ladder[0], "higher_rungs": ladder[1:]}
            for key in required:
                if key not in values:
                    if key not in meant and table is node:
                        self._findings.at_node(node, f"the key `{key}` is missing")
                    kind = fields[key][0].type
                    values[key] = Command("") if _is_command(kind) else ""
            return cls(**values)

        return self._for_each_hook(hook) if cls is ForEach else hook

    def _as_table(self, node: Node, cls: type) -> MappingNode:
        if isinstance(node, MappingNode):
            return node
        if cls is Check:
            return MappingNode(node.line, node.column, {"run": node})
        keys = ", ".join(list(file_keys(cls))[:4])
        self._findings.at_node(node, str(_expected(f"a mapping (with keys such as {keys})", node)))
        return MappingNode(node.line, node.column)

    def _unknown_key(self, key: ScalarNode, cls: type) -> str | None:
        """Reports it, and returns the key that was probably meant."""
        if cls is Mission and key.text.startswith("x-"):
            return None
        if cls is Check and " " in key.text.strip():
            self._findings.at_node(key, f"expected a command; {_QUOTE_COLON}")
            return "run"
        known = file_keys(cls)
        hint = suggest(key.text, known)
        if key.text != key.text.lstrip():
            hint = "; it is indented with non-breaking spaces, so use ordinary ones"
        elif ":\xa0" in key.text:
            hint = "; a non-breaking space follows the colon, so use an ordinary one"
        elif ":" in key.text:
            hint = "; put a space after the colon"
        self._findings.at_node(key, f"unknown key {shorten(key.text)}{hint}")
        if meant := nearest(key.text, known):
            self._findings.misspelt.add(meant)
        return meant

    def _for_each_hook(self, from_table: Hook) -> Hook:
        listed = self._hook(tuple[Item, ...])

        def hook(node: Node, kind: Any) -> Any:
            if not isinstance(node, MappingNode):
                return ForEach(items=listed(node, None))
            source = from_table(node, kind)
            if (source.glob is None) == (source.run is None) and node.keys.keys() <= {
                "glob",
                "run",
            }:
                self._findings.at_node(node, "expected a list, {glob: PATTERN} or {run: COMMAND}")
            return source

        return hook


def _is_command(kind: Any) -> bool:
    return Command in (kind, *get_args(kind))
