"""Turns a Chat Completions request into a job for the runtime, and its output into a message.

Tool calls are made by grammar and not by the model's chat template. So they work on any model,
and no call or verdict can break its schema.
"""

import json
import secrets

from workers.wire.jsontext import Json, decode_object, encode
from workers.wire.schemas import portable

_DEFAULT_OUTPUT = 4096
_COMPACT = {"x-guidance": {"whitespace_flexible": False}}  # or a small model pads without end
_BARE_TOOL: Json = {"description": "", "parameters": {}}
_FINISH = {
    "name": "finish",
    "description": "End the session, when the work is done.",
    "parameters": {"properties": {"message": {"type": "string"}}, "required": ["message"]},
}
_TOOL_GUIDE = (
    '\n\n# Tools\n\nEach reply of yours is one call, as {"tool": NAME, "arguments": {...}}. '
    "Its result comes in the next message. The tools are:\n"
)


def job_for(request: Json) -> Json:
    """A faulty request raises AttributeError, LookupError, TypeError or ValueError."""
    cap = request.get("max_tokens") or _DEFAULT_OUTPUT
    form = (request.get("response_format") or {}).get("json_schema")
    tools = [_BARE_TOOL | tool["function"] for tool in request.get("tools") or ()]
    messages = _plain(request["messages"])
    schema = _bounded(portable(form["schema"], closed=True), cap) if form else None
    if tools:
        tools += [] if form else [_FINISH]
        if messages[0]["role"] != "system":
            messages.insert(0, {"role": "system", "content": ""})
        messages[0]["content"] += _TOOL_GUIDE + "\n".join(map(_signature, tools))
        forms = {tool["name"]: portable(tool["parameters"], closed=True) for tool in tools}
        if form and schema:
            forms = ({} if _is_lost(request["messages"]) else forms) | {form["name"]: schema}
        schema = {"anyOf": [_call_schema(name, arguments) for name, arguments in forms.items()]}
    return {
        "messages": messages,
        "schema": schema and schema | _COMPACT,
        "max_tokens": cap,
        "temperature": request.get("temperature"),
    }


def message_for(request: Json, text: str) -> Json:
    if not request.get("tools"):
        return {"content": text}
    if (call := decode_object(text.encode())) is None:
        return {"content": "[A call that was too long.]"}  # shown it, the model would repeat it
    if call["tool"] == _FINISH["name"]:
        return {"content": call["arguments"]["message"] or "Done."}
    function = {"name": call["tool"], "arguments": encode(call["arguments"]).decode()}
    call_id = f"call_{secrets.token_hex(8)}"
    return {"tool_calls": [{"index": 0, "id": call_id, "type": "function", "function": function}]}


def _plain(messages: list[Json]) -> list[Json]:
    """Turns of text that alternate, which every chat template takes."""
    turns: list[Json] = []
    for message in messages:
        role, text = message["role"], _text_of(message)
        if role == "tool":
            role, text = "user", f"Result:\n{text}"
        for call in message.get("tool_calls") or ():
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            text += f'{{"tool":{json.dumps(name)},"arguments":{arguments}}}'
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += f"\n\n{text}"
        else:
            turns.append({"role": role, "content": text})
    return turns


def _text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _signature(tool: Json) -> str:
    required = tool["parameters"].get("required", ())
    names = [n if n in required else f"{n}?" for n in tool["parameters"].get("properties", ())]
    return f"- {tool['name']}({', '.join(names)}): {tool['description']}"


def _call_schema(name: str, arguments: Json) -> Json:
    return {
        "type": "object",
        "properties": {"tool": {"const": name}, "arguments": arguments},
        "required": ["tool", "arguments"],
        "additionalProperties": False,
    }


def _is_lost(messages: list[Json]) -> bool:
    """It repeated a call, never ended one, or had three fail. It may then only give its answer."""
    calls = [call["function"] for m in messages for call in m.get("tool_calls") or ()]
    failures = [_text_of(m).startswith("Error:") for m in messages if m["role"] == "tool"]
    rambled = any(m["role"] == "assistant" and not m.get("tool_calls") for m in messages)
    return rambled or bool(calls and calls[-1] in calls[:-1]) or failures[-3:] == [True] * 3


def _bounded(schema: Json, cap: int) -> Json:
    """Limits on every value, so that a model that rambles still closes its answer in time."""
    match schema["type"]:
        case "string":
            return {**schema, "maxLength": cap // 2}
        case "integer":
            return {**schema, "minimum": -(10**9), "maximum": 10**9}
        case "array":
            return {**schema, "items": _bounded(schema["items"], cap), "maxItems": 1 + cap // 512}
        case "object":
            fields = {name: _bounded(field, cap) for name, field in schema["properties"].items()}
            return {**schema, "properties": fields}
    return schema
