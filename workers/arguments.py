"""Reads a call's arguments as their schema means them, where a model wrote them roundabout.

Only what has one meaning is changed. A string stays as it is wherever the schema takes a string,
and what cannot be made to fit is left for the tool to refuse.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from workers.wire.jsontext import MAX_DEPTH, Json, decode_strictly

_TYPE_NAMES: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_WHOLE_NUMBER = re.compile(r"[-+]?[0-9]{1,18}")
_ENVELOPES = ("arguments", "args", "parameters", "input")
_MAX_ALTERNATIVES = 200  # a server's schema can refer to itself


def conform(arguments: Any, schema: Json) -> Any:
    """`arguments`, with each value in the type that `schema` gives it."""
    reader = _Reader(schema)
    return reader.read(_out_of_envelope(arguments, schema), [schema], depth=0)


def _out_of_envelope(arguments: Any, schema: Json) -> Any:
    """The content of `{"arguments": ...}`, if the tool has parameters, and none of that name."""
    parameters = schema.get("properties")
    if not (isinstance(arguments, dict) and len(arguments) == 1 and isinstance(parameters, dict)):
        return arguments
    [(name, content)] = arguments.items()
    if name not in _ENVELOPES or name in parameters or schema.get("additionalProperties"):
        return arguments
    content = _decoded(content, depth=0)
    fits = isinstance(content, dict) and content.keys() <= parameters.keys()
    return content if fits else arguments


class _Reader:
    def __init__(self, root: Json) -> None:
        self._root = root

    def read(self, value: Any, schemas: list[Any], depth: int) -> Any:
        """`value`, as one of `schemas` would have it."""
        options = self._alternatives(schemas)
        if depth >= MAX_DEPTH or not options:
            return value
        value = _as_one_of(value, _types_of(options), depth)
        if isinstance(value, dict) and self._wants_a_list_of_objects(options):
            value = [value]
        fitting = [option for option in options if _type_name(value) in _types_of([option])]
        if isinstance(value, list):
            return [
                self.read(item, [_item_schema(option, index) for option in fitting], depth + 1)
                for index, item in enumerate(value)
            ]
        if isinstance(value, dict):
            return dict(self._members(value, fitting, depth))
        return value

    def _wants_a_list_of_objects(self, options: list[Json]) -> bool:
        types = _types_of(options)
        items = self._alternatives([_item_schema(option, 0) for option in options])
        return "array" in types and "object" not in types and "object" in _types_of(items)

    def _members(self, value: Json, options: list[Json], depth: int) -> Iterator[tuple[str, Any]]:
        """An object's members, without a null that can only mean "left out"."""
        for name, given in value.items():
            schemas = _member_schemas(options, name)
            member = self.read(given, schemas, depth + 1)
            types = _types_of(self._alternatives(schemas))
            if member is not None or not types or "null" in types:
                yield name, member

    def _alternatives(self, schemas: list[Any]) -> list[Json]:
        """The plain schemas that these offer, through references and combinations."""
        ahead = list(schemas)
        found: list[Json] = []
        for _ in range(_MAX_ALTERNATIVES):
            if not ahead:
                return found
            schema = ahead.pop()
            if not isinstance(schema, dict):
                found.append({})
                continue
            parts = [part for key in ("anyOf", "oneOf", "allOf") for part in _list(schema.get(key))]
            if "$ref" in schema:
                parts.append(self._referred(schema["$ref"]))
            if "type" in schema or not parts:
                found.append(schema)
            inherited = {"type": schema["type"]} if "type" in schema else {}
            ahead += [inherited | (part if isinstance(part, dict) else {}) for part in parts]
        return [{}]

    def _referred(self, reference: object) -> Any:
        start, *names = str(reference).split("/")
        target: Any = self._root if start == "#" else None
        for name in names:
            target = target.get(name) if isinstance(target, dict) else None
        return target


def _as_one_of(value: Any, types: set[str], depth: int) -> Any:
    """`value` in one of `types`, or unchanged if it has one already or cannot be given one."""
    if _type_name(value) in types:
        return value
    meant = _decoded(value, depth)
    if isinstance(meant, float) and meant.is_integer():
        meant = int(meant)
    if meant is None or _type_name(meant) in types:
        return meant
    if "boolean" in types and meant in (0, 1):
        return bool(meant)
    if "array" in types and isinstance(meant, dict):
        return meant  # which may be the list's one item
    return value


def _decoded(value: Any, depth: int) -> Any:
    """What a string spells, however often it was encoded. Any other value is itself."""
    with suppress(ValueError):
        while isinstance(value, str):
            text = value.strip()
            if text.lower() in _WORDS:
                return _WORDS[text.lower()]
            if _WHOLE_NUMBER.fullmatch(text):
                return int(text)
            value = decode_strictly(text, max_depth=MAX_DEPTH - depth)
    return value


def _types_of(options: list[Json]) -> set[str]:
    types: set[str] = set()
    for option in options:
        if "type" in option:
            named = option["type"]
            types.update(map(str, named if isinstance(named, list) else [named]))
        elif "enum" in option:
            types.update(map(_type_name, _list(option["enum"])))
        elif "const" in option:
            types.add(_type_name(option["const"]))
        else:
            types.update(_TYPE_NAMES.values())
        if option.get("nullable"):  # as OpenAPI has it
            types.add("null")
    if "number" in types:
        types.add("integer")
    return types


def _member_schemas(options: list[Json], name: str) -> list[Any]:
    """What the options that name the member say of it, or else what all say of other members."""
    tables = [option.get("properties") for option in options]
    named = [table[name] for table in tables if isinstance(table, dict) and name in table]
    if named or any("patternProperties" in option for option in options):
        return named
    return [option.get("additionalProperties") for option in options]


def _item_schema(option: Json, index: int) -> Any:
    leading = _list(option.get("prefixItems"))
    return leading[index] if index < len(leading) else option.get("items")


def _type_name(value: object) -> str:
    return _TYPE_NAMES.get(type(value), "")


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
