"""JSON Schemas, derived from the model's classes."""

import types
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import attrs

from missions import scalars
from missions.model import BACKENDS, Check, Command, ForEach, Item, Mission, Role, Task, file_keys
from missions.structure import RANGES, is_union, label_of

Schema = dict[str, Any]

# Any scalar is text where text is expected: `checks: [true]` runs the program `true`.
_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_MARK: Schema = {"type": "string", "pattern": r"\$\{\{"}
_QUANTITIES = {"duration": scalars.DURATION, "count": scalars.COUNT, "bytes": scalars.SIZE}


def mission_schema(*, backends: Collection[str] = ()) -> Schema:
    """The mission file's JSON Schema, for editors. The loader checks more than it can."""
    deriver = _Deriver([*BACKENDS, *backends])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Mission",
        **deriver.of_class(Mission),
        "required": [],
        "if": {"required": ["extends"]},
        "else": {"required": ["goal"]},
        "patternProperties": {"^x-": {"description": "Ignored: a place for YAML anchors."}},
        "$defs": deriver.definitions,
    }


def plan_schema() -> Schema:
    """The arguments of the `plan` tool. Each field has one type, as every provider accepts."""
    text: Schema = {"type": "string"}
    texts: Schema = {"type": "array", "items": text}
    check = _described(Check, {"run": text, "name": text, "proof": {"type": "boolean"}}, ["run"])
    checks = {"type": "array", "items": check}
    fields = {"id": text, "prompt": text, "needs": texts, "checks": checks, "paths": texts}
    fields |= {"title": text, "criteria": texts, "lock": text, "for_each": texts}
    task = _described(Task, fields, ["id", "prompt"])
    task["properties"]["prompt"]["description"] = "All that the worker needs to know to do it."
    task["properties"]["for_each"]["description"] = (
        "Only to repeat the task for each of these items, with ${{ item }} in its text replaced."
    )
    tasks = {"type": "array", "description": "The tasks that reach the goal.", "items": task}
    return {"type": "object", "properties": {"tasks": tasks}, "required": ["tasks"]}


def _described(cls: type, fields: Mapping[str, Schema], required: list[str]) -> Schema:
    keys = file_keys(cls)
    properties = {k: {**v, "description": keys[k].metadata["doc"]} for k, v in fields.items()}
    return {"type": "object", "properties": properties, "required": required}


def _any_of(*choices: Schema) -> Schema:
    return choices[0] if len(choices) == 1 else {"anyOf": list(choices)}


@attrs.define
class _Deriver:
    backends: list[str]
    definitions: dict[str, Schema] = attrs.Factory(dict)

    def of_class(self, cls: type) -> Schema:
        keys = file_keys(cls)
        required = [key for key, field in keys.items() if field.default is attrs.NOTHING]
        schema = _described(
            cls, {key: self.of(field.type) for key, field in keys.items()}, required
        )
        for key, field in keys.items():
            if isinstance(field.default, str | int | float) and field.default != "":
                schema["properties"][key]["default"] = field.default
        summary = (cls.__doc__ or "").partition("\n")[0]
        return {"description": summary, **schema, "additionalProperties": False}

    def of(self, kind: Any) -> Schema:
        origin, arguments = get_origin(kind), get_args(kind)
        if label := label_of(kind):
            return self._labelled(label)
        if is_union(kind):
            return _any_of(*(self.of(arm) for arm in arguments if arm is not types.NoneType))
        if origin is tuple:
            return _any_of({"type": "array", "items": self.of(arguments[0])}, self.of(arguments[0]))
        if origin is Mapping:
            return {"type": "object", "additionalProperties": self.of(arguments[1])}
        if origin is Literal:
            return _any_of({"enum": list(arguments)}, _MARK)
        if kind in (str, Path, Command):
            return _TEXT
        if attrs.has(kind):
            return self._reference(kind)
        plain: dict[type, Schema] = {
            bool: _any_of({"type": "boolean"}, _MARK),
            int: self._labelled("whole"),
            float: _any_of({"type": "number", "minimum": 0}, _MARK),
            object: {},
        }
        return plain[kind]

    def _reference(self, cls: type) -> Schema:
        if cls.__name__ not in self.definitions:
            self.definitions[cls.__name__] = self.of_class(cls)
        reference = {"$ref": f"#/$defs/{cls.__name__}"}
        if cls is ForEach:
            listed = {"type": "array", "items": self.of(Item), "minItems": 1}
            return _any_of(listed, {**reference, "minProperties": 1, "maxProperties": 1}, _TEXT)
        return _any_of(_TEXT, reference) if cls is Check else reference

    def _labelled(self, label: str) -> Schema:
        if label in _QUANTITIES:
            written = {"type": "string", "pattern": f"^(?:{_QUANTITIES[label]})$"}
            return _any_of({"type": "number", "exclusiveMinimum": 0}, written, _MARK)
        if label in RANGES:
            least, most = RANGES[label]
            return _any_of({"type": "integer", "minimum": least, "maximum": most}, _MARK)
        if label == "ladder":
            return _any_of(self.of(Role), {"type": "array", "items": self.of(Role), "minItems": 1})
        values = {"type": "object", "additionalProperties": _any_of(_TEXT, {"type": "null"})}
        special: dict[str, Schema] = {
            "backend": _any_of({"enum": self.backends}, _MARK),
            "program": _any_of(_TEXT, {"type": "array", "items": _TEXT, "minItems": 1}),
            "inputs": values,
            "variables": _any_of(values, {"type": "array", "items": _TEXT}, {"type": "string"}),
        }
        return special.get(label, _TEXT)
