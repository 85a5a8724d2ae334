"""JSON Schemas of what a run writes, derived from the classes that write it."""

import inspect
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import attrs

from engine.journal.events import TYPES
from engine.reports import shapes

JsonSchema = dict[str, Any]

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_ENVELOPE = {
    "seq": {"type": "integer", "minimum": 1},
    "at": {"type": "string", "format": "date-time"},
    "type": {"type": "string"},
    "task": {"type": "string"},
    "session": {"type": "string"},
}


def result_schema() -> JsonSchema:
    return {**_DIALECT, "title": "result.json", **_of(shapes.Result)}


def verdict_schema() -> JsonSchema:
    """What a judge must give. The rest is what the engine adds, in `engine verdicts`."""
    schema = {**_DIALECT, "title": "A verdict", **_of(shapes.Verdict)}
    return schema | {"required": ["verdict", "summary"]}


def event_schema() -> JsonSchema:
    """A type that a later release adds needs only the envelope."""
    cases = [
        {"if": {"properties": {"type": {"const": name}}}, "then": _of_event(cls)}
        for name, cls in TYPES.items()
    ]
    envelope = _object(_ENVELOPE, ["seq", "at", "type"])
    return {**_DIALECT, "title": "A line of events.jsonl", **envelope, "allOf": cases}


def _of_event(cls: type) -> JsonSchema:
    schema = _of(cls)
    own = {key: value for key, value in schema["properties"].items() if key not in _ENVELOPE}
    return schema | _object(own, [key for key in schema["required"] if key in own])


def _of(kind: Any) -> JsonSchema:
    origin, parts = get_origin(kind), get_args(kind)
    if kind is Any:
        return {}
    if kind in _SCALARS:
        return {"type": _SCALARS[kind]}
    if origin is Literal:
        return {"enum": list(parts)}
    if origin in (Union, UnionType):
        return {"anyOf": [_of(part) for part in parts]}
    if origin in (list, tuple):
        return {"type": "array", "items": _of(parts[0])}
    if origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": _of(parts[1])}
    hints = get_type_hints(kind)
    if is_typeddict(kind):
        required = [name for name in hints if name in kind.__required_keys__]
    else:
        fields = attrs.fields(kind)
        hints = {field.name: hints[field.name] for field in fields}
        # A field with a default may be newer than the journal that is being read.
        required = [field.name for field in fields if field.default is attrs.NOTHING]
    about = {"description": inspect.cleandoc(kind.__doc__)} if kind.__doc__ else {}
    return about | _object({name: _of(hint) for name, hint in hints.items()}, required)


def _object(properties: Mapping[str, object], required: list[str]) -> JsonSchema:
    return {"type": "object", "properties": dict(properties), "required": required}
