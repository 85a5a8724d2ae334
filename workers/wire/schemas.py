"""JSON Schema, reduced to what every provider and every chat template can take."""

from typing import Any

_MAX_REFERENCES = 200
_MAX_DEPTH = 16
_PLAIN = ("type", "description", "enum")
_BOUNDS = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")
_TYPE_OF_VALUE = {str: "string", bool: "boolean", int: "integer", float: "number"}


def portable(schema: dict[str, Any], *, closed: bool = False) -> dict[str, Any]:
    """One type a field and no references. Of a union, the first choice that is not null is kept.

    A `closed` schema also has no bounds, and allows no other properties.
    """
    references_left = _MAX_REFERENCES

    def flatten(node: object) -> dict[str, Any]:
        nonlocal references_left
        fields = dict(node) if isinstance(node, dict) else {}
        if isinstance(pointer := fields.pop("$ref", None), str) and references_left:
            references_left -= 1
            return flatten(_target(schema, pointer)) | flatten(fields)
        for key in ("anyOf", "oneOf", "allOf"):
            if isinstance(choices := fields.pop(key, None), list):
                real = [c for c in map(flatten, choices) if c.get("type") != "null"]
                for choice in real if key == "allOf" else real[:1]:
                    fields = choice | fields
        return fields

    def reduce(node: object, depth: int) -> dict[str, Any]:
        fields = flatten(node)
        if "const" in fields:
            fields["enum"] = [fields["const"]]
        kind = fields["type"] = _one_type(fields)
        kept = {key: fields[key] for key in _PLAIN + (() if closed else _BOUNDS) if key in fields}
        if kind == "array":
            kept["items"] = reduce(fields.get("items") if depth < _MAX_DEPTH else {}, depth + 1)
        elif kind == "object":
            given = fields.get("properties")
            inner = given if isinstance(given, dict) and depth < _MAX_DEPTH else {}
            kept["properties"] = {name: reduce(field, depth + 1) for name, field in inner.items()}
            if isinstance(required := fields.get("required"), list):
                kept["required"] = [name for name in inner if name in required]
            if closed:
                kept["additionalProperties"] = False
        return kept

    return reduce({"type": "object", **schema}, 0)


def _target(root: dict[str, Any], pointer: str) -> object:
    node: object = root
    for step in pointer.split("/")[1:]:
        node = node.get(step) if isinstance(node, dict) else None
    return node


def _one_type(fields: dict[str, Any]) -> str:
    declared = fields.get("type")
    for kind in declared if isinstance(declared, list) else [declared]:
        if isinstance(kind, str) and kind != "null":
            return kind
    if isinstance(choices := fields.get("enum"), list) and choices:
        return _TYPE_OF_VALUE.get(type(choices[0]), "string")
    return "object" if "properties" in fields else "array" if "items" in fields else "string"
