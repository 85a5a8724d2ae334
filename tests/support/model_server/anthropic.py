"""Anthropic Messages, as a server speaks it."""

from tests.support.model_server.replies import pieces, sse

ROUTE = "/messages"
OPENING_EVENTS, PING = 1, sse({"type": "ping"}, "ping")
_FINISH = {"stop": "end_turn", "tools": "tool_use", "length": "max_tokens", "refusal": "refusal"}
_ERRORS = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}


def model(request):
    return request.json["model"]


def streams(request):
    return bool(request.json.get("stream"))


def max_output(request):
    return request.json.get("max_tokens")


def tools(request):
    return [tool["name"] for tool in request.json.get("tools", [])]


def tool_results(request):
    contents = [
        block.get("content", "")
        for message in request.json["messages"]
        if isinstance(message["content"], list)
        for block in message["content"]
        if block["type"] == "tool_result"
    ]
    return [
        content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        for content in contents
    ]


def conversation(request):
    return request.json["messages"]


def objection(request, issued):
    messages = conversation(request)
    for before, message in zip([{}, *messages], [*messages, {}], strict=True):
        asked = {block["id"] for block in _blocks(before, "tool_use")}
        if asked != {block["tool_use_id"] for block in _blocks(message, "tool_result")}:
            return "each tool_use must have its tool_result in the next message"
    for index, message in enumerate(messages):
        if not message["content"] or any(not b["text"].strip() for b in _blocks(message, "text")):
            return "text content blocks must not be blank"
        for block in _blocks(message, "thinking"):
            issue = issued.get(block["signature"])
            if issue is None or issue.reply.reasoning != block["thinking"]:
                return "Invalid `signature` in `thinking` block"
            bound = request.model.startswith("claude-")
            if bound and _prefix(issue.request, None) != _prefix(request, index):
                return "The block is bound to a different conversation."
    return None


def _prefix(request, end):
    return request.json.get("system"), request.json.get("tools"), conversation(request)[:end]


def _blocks(message, kind):
    content = message.get("content")
    return [block for block in content if block["type"] == kind] if type(content) is list else []


def error(status):
    kind = status.code or _ERRORS.get(status.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": status.message}}


def overload_event():
    return _event("error", error={"type": "overloaded_error", "message": "Overloaded"})


def document(request, reply):
    thought = {"type": "thinking", "thinking": reply.reasoning, "signature": reply.signature}
    content = [thought] if reply.reasoning else []
    content += [{"type": "text", "text": reply.text}] if reply.text else []
    content += [_tool_use(call, call.parsed) for call in reply.calls]
    output = reply.usage.output if reply.usage else 0
    return _message(request, reply, content, _FINISH[reply.finish], output)


def events(request, reply):
    """The events that carry the content, and those that end the stream."""
    blocks = []
    if reply.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": p} for p in pieces(reply.reasoning)]
        deltas.append({"type": "signature_delta", "signature": reply.signature})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if reply.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(reply.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for call in reply.calls:
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces(call.text)]
        blocks.append((_tool_use(call, {}), deltas))
    content = [_event("message_start", message=_message(request, reply, [], None, 1))]
    for index, (block, deltas) in enumerate(blocks):
        content.append(_event("content_block_start", index=index, content_block=block))
        content += [_event("content_block_delta", index=index, delta=delta) for delta in deltas]
        content.append(_event("content_block_stop", index=index))
    ending = [content.pop()] if blocks else []
    stop = {"stop_reason": _FINISH[reply.finish], "stop_sequence": None}
    usage = {"output_tokens": reply.usage.output if reply.usage else 0}
    ending += [_event("message_delta", delta=stop, usage=usage), _event("message_stop")]
    return content, ending


def _event(kind, **fields):
    return sse({"type": kind, **fields}, kind)


def _tool_use(call, arguments):
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def _message(request, reply, content, stop_reason, output):
    tokens = reply.usage
    return {
        "id": f"msg_{request.number}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "usage": {
            "input_tokens": tokens.input - tokens.cached if tokens else 0,
            "cache_read_input_tokens": tokens.cached if tokens else 0,
            "output_tokens": output,
        },
    }
