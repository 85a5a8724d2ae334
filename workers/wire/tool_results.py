"""Finds the text of each tool's result in a client's request, on any wire."""

from collections.abc import Callable, Iterator
from typing import Any

from workers.wire.jsontext import Json

# Takes a tool's name and a text of its result, and returns the text to send.
Rewrite = Callable[[str, str], str]


def rewrite_results(body: Json, rewrite: Rewrite) -> None:
    """Change the body in place. Whatever is not a result of a known call stays as it is."""
    tools: dict[str, str] = {}  # by call. Some servers use an id again, so the latest call counts
    for entry in _entries(body):
        match entry:
            # Chat Completions
            case {"id": str(call), "function": {"name": str(tool)}}:
                tools[call] = tool
            case {"role": "tool", "tool_call_id": str(call), "content": content} if call in tools:
                entry["content"] = _in_blocks(content, tools[call], rewrite)
            # Responses
            case {"type": "function_call" | "custom_tool_call", "call_id": str(call)}:
                tools[call] = str(entry.get("name"))
            case {"call_id": str(call), "output": output} if call in tools:
                entry["output"] = _in_blocks(output, tools[call], rewrite)
            # Anthropic
            case {"type": "tool_use", "id": str(call), "name": str(tool)}:
                tools[call] = tool
            case {"tool_use_id": str(call), "content": content} if call in tools:
                entry["content"] = _in_blocks(content, tools[call], rewrite)
            # Gemini
            case {"functionResponse": result} | {"function_response": result}:
                match result:
                    case {"name": str(tool), "response": response}:
                        result["response"] = _in_values(response, tool, rewrite)


def _entries(body: Json) -> Iterator[Any]:
    """Yield each message, followed by its calls and its parts."""
    for message in _listed(body, "messages", "input", "contents"):
        yield message
        yield from _listed(message, "tool_calls", "content", "parts")


def _listed(holder: object, *keys: str) -> Iterator[Any]:
    for key in keys:
        if isinstance(holder, dict) and isinstance(holder.get(key), list):
            yield from holder[key]


def _in_blocks(content: Any, tool: str, rewrite: Rewrite) -> Any:
    match content:
        case str():
            return rewrite(tool, content)
        case list():
            return [_in_blocks(block, tool, rewrite) for block in content]
        case {"text": str(text)}:
            return content | {"text": rewrite(tool, text)}
    return content


def _in_values(value: Any, tool: str, rewrite: Rewrite) -> Any:
    match value:
        case str():
            return rewrite(tool, value)
        case list():
            return [_in_values(item, tool, rewrite) for item in value]
        case dict():
            return {key: _in_values(item, tool, rewrite) for key, item in value.items()}
    return value
