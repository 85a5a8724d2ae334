"""Chat Completions, as a server speaks it."""

from tests.support.model_server.replies import pieces, sse

ROUTE = "/chat/completions"
OPENING_EVENTS, PING = 0, b": PROCESSING\n\n"
_FINISH = {"stop": "stop", "tools": "tool_calls", "length": "length", "refusal": "stop"}


def model(request):
    return request.json["model"]


def streams(request):
    return bool(request.json.get("stream"))


def max_output(request):
    return request.json.get("max_tokens") or request.json.get("max_completion_tokens")


def tools(request):
    return [tool["function"]["name"] for tool in request.json.get("tools", [])]


def tool_results(request):
    return [message["content"] for message in request.json["messages"] if message["role"] == "tool"]


def conversation(request):
    return request.json["messages"]


def objection(request, issued):
    own = [i.reply for i in issued.values() if i.request.model == request.model]
    if request.model.startswith("claude-"):  # it would rather have none than stale reasoning
        own = []
    thoughts = {call.id: reply.reasoning for reply in own for call in reply.calls}
    awaited = set()
    for message in [*conversation(request), {"role": "end"}]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in awaited:
                return "a tool message must answer a call of the turn before it"
            awaited.remove(message["tool_call_id"])
        elif awaited:
            return f"these tool calls have no tool message: {sorted(awaited)}"
        for call in message.get("tool_calls") or ():
            awaited.add(call["id"])
            if call["id"] in thoughts and thoughts[call["id"]] != message.get("reasoning_content"):
                return "the reasoning_content of a turn with tool calls must be passed back"
    return None


def error(status):
    return {"error": {"message": status.message, "type": "error", "code": status.code}}


def overload_event():
    return sse({"error": {"message": "Overloaded", "type": "server_error", "code": None}})


def document(request, reply):
    message = {"role": "assistant", "content": None, _text_field(reply): reply.text or None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message["tool_calls"] = [_call(call, call.text) for call in reply.calls]
    choice = {"index": 0, "message": message, "finish_reason": _FINISH[reply.finish]}
    return _envelope(request, "chat.completion", [choice]) | _usage(reply.usage)


def events(request, reply):
    """The events that carry the content, and those that end the stream."""

    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return sse(_envelope(request, "chat.completion.chunk", [choice]))

    content = [chunk({"role": "assistant", "content": None})]
    content += [chunk({"reasoning_content": piece}) for piece in pieces(reply.reasoning)]
    content += [chunk({_text_field(reply): piece}) for piece in pieces(reply.text)]
    for index, call in enumerate(reply.calls):
        content.append(chunk({"tool_calls": [{"index": index, **_call(call, "")}]}))
        content += [
            chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
            for piece in pieces(call.text)
        ]
    ending = [chunk({}, _FINISH[reply.finish])]
    if reply.usage and request.json.get("stream_options", {}).get("include_usage"):
        ending.append(sse(_envelope(request, "chat.completion.chunk", []) | _usage(reply.usage)))
    return content, [*ending, b"data: [DONE]\n\n"]


def _text_field(reply):
    return "refusal" if reply.finish == "refusal" else "content"


def _envelope(request, kind, choices):
    name = f"chatcmpl-{request.number}"
    return {"id": name, "object": kind, "created": 1, "model": request.model, "choices": choices}


def _call(call, arguments):
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _usage(tokens):
    if tokens is None:
        return {}
    return {
        "usage": {
            "prompt_tokens": tokens.input,
            "completion_tokens": tokens.output,
            "total_tokens": tokens.input + tokens.output,
            "prompt_tokens_details": {"cached_tokens": tokens.cached},
        }
    }
