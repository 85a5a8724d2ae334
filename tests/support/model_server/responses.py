"""OpenAI's Responses API, as a server that stores nothing speaks it."""

from tests.support.model_server import chat
from tests.support.model_server.replies import pieces, sse

ROUTE = "/responses"
OPENING_EVENTS, PING = 1, sse({"type": "keepalive", "sequence_number": 0}, "keepalive")

model, streams, error = chat.model, chat.streams, chat.error


def max_output(request):
    return request.json.get("max_output_tokens")


def tools(request):
    """Tools may also come in an input item, and in namespaces."""
    holders = [request.json, *conversation(request)]
    offered = [tool for holder in holders for tool in holder.get("tools", [])]
    members = [member for tool in offered for member in tool.get("tools", [tool])]
    return [tool.get("name", tool["type"]) for tool in members]


def conversation(request):
    given = request.json["input"]
    return given if isinstance(given, list) else [{"role": "user", "content": given}]


def tool_results(request):
    outputs = [i["output"] for i in conversation(request) if i.get("type", "").endswith("_output")]
    return [o if isinstance(o, str) else "".join(p.get("text", "") for p in o) for o in outputs]


def objection(request, issued):
    items = conversation(request)
    awaited, ids = set(), {item.get("id") for item in items}
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if item.get("type") == "function_call":
            awaited.add(item["call_id"])
            if not item.get("id", "fc").startswith("fc"):
                return "a function call's id must begin with fc"
            signature = next((s for s, reply in issued.items() if _has(reply, item)), None)
            if signature and f"rs_{issued[signature].number}" not in ids:
                return "a function call came without its reasoning item"
        elif item.get("type") == "function_call_output":
            if item["call_id"] not in awaited:
                return f"no tool call was found for the output {item['call_id']}"
            awaited.remove(item["call_id"])
        elif item.get("type") == "reasoning":
            if item.get("encrypted_content") not in issued:
                return "the encrypted content of a reasoning item could not be verified"
            if following.get("role", "assistant") != "assistant" or not following:
                return "a reasoning item came without the item that follows it"
    return f"no tool output was found for {sorted(awaited)}" if awaited else None


def _has(issue, item):
    return item.get("id", "").startswith(f"fc_{issue.number}_")


def overload_event():
    fields = {"code": "server_error", "message": "Overloaded", "param": None, "sequence_number": 0}
    return sse({"type": "error", **fields}, "error")


def document(request, reply):
    reason = {"length": "max_output_tokens"}.get(reply.finish)
    return _response(request, "incomplete" if reason else "completed", _items(request, reply)) | {
        "incomplete_details": reason and {"reason": reason},
        "usage": reply.usage and _usage(reply.usage),
    }


def events(request, reply):
    """The events that carry the content, and those that end the stream."""
    whole = document(request, reply)
    steps = [("created", {"response": _response(request, "in_progress", [])})]
    for index, item in enumerate(whole["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty, inner = _STEPS[item["type"]](item)
        steps.append(("output_item.added", {"output_index": index, "item": item | empty}))
        steps += [(kind, at | fields) for kind, fields in inner]
        steps.append(("output_item.done", {"output_index": index, "item": item}))
    steps.append((whole["status"], {"response": whole}))
    encoded = [
        sse({"type": f"response.{kind}", "sequence_number": number, **fields}, f"response.{kind}")
        for number, (kind, fields) in enumerate(steps)
    ]
    return encoded[:-1], encoded[-1:]


def _reasoning_steps(item):
    [part], at = item["summary"], {"summary_index": 0}
    return {"summary": [], "encrypted_content": None}, [
        ("reasoning_summary_part.added", at | {"part": part | {"text": ""}}),
        *(("reasoning_summary_text.delta", at | {"delta": p}) for p in pieces(part["text"])),
        ("reasoning_summary_text.done", at | {"text": part["text"]}),
    ]


def _message_steps(item):
    [part], at = item["content"], {"content_index": 0}
    field, name = ("refusal", "refusal") if "refusal" in part else ("text", "output_text")
    more = {"logprobs": []} if field == "text" else {}
    return {"content": [], "status": "in_progress"}, [
        ("content_part.added", at | {"part": part | {field: ""}}),
        *((f"{name}.delta", at | more | {"delta": piece}) for piece in pieces(part[field])),
        (f"{name}.done", at | more | {field: part[field]}),
        ("content_part.done", at | {"part": part}),
    ]


def _call_steps(item):
    arguments = item["arguments"]
    return {"arguments": "", "status": "in_progress"}, [
        *(("function_call_arguments.delta", {"delta": piece}) for piece in pieces(arguments)),
        ("function_call_arguments.done", {"name": item["name"], "arguments": arguments}),
    ]


def _free_text_steps(item):
    return {"input": "", "status": "in_progress"}, [
        *(("custom_tool_call_input.delta", {"delta": piece}) for piece in pieces(item["input"])),
        ("custom_tool_call_input.done", {"input": item["input"]}),
    ]


_STEPS = {
    "reasoning": _reasoning_steps,
    "message": _message_steps,
    "function_call": _call_steps,
    "custom_tool_call": _free_text_steps,
}


def _items(request, reply):
    items, number = [], request.serial
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        items.append({"type": "reasoning", "id": f"rs_{number}", "summary": summary})
        if "reasoning.encrypted_content" in (request.json.get("include") or ()):
            items[0]["encrypted_content"] = reply.signature
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        if reply.finish == "refusal":
            part = {"type": "refusal", "refusal": reply.text}
        message = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
        items.append(message | {"status": "completed", "content": [part]})
    for index, call in enumerate(reply.calls):
        item = {"type": "function_call", "id": f"fc_{number}_{index}", "arguments": call.text}
        if call.free_text:
            item = {"type": "custom_tool_call", "id": f"ctc_{number}_{index}", "input": call.text}
        items.append(item | {"status": "completed", "call_id": call.id, "name": call.name})
    return items


def _response(request, status, output):
    return {
        "id": f"resp_{request.serial}",
        "object": "response",
        "created_at": 1,
        "model": request.model,
        "status": status,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }


def _usage(tokens):
    return {
        "input_tokens": tokens.input,
        "input_tokens_details": {"cached_tokens": tokens.cached, "cache_write_tokens": 0},
        "output_tokens": tokens.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": tokens.input + tokens.output,
    }
