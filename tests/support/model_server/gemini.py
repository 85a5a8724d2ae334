"""Gemini's generateContent, as a server speaks it."""

import re
from urllib.parse import unquote

from tests.support.model_server.replies import pieces, sse

ROUTE = (":generateContent", ":streamGenerateContent")
OPENING_EVENTS, PING = 0, b""  # it thinks in complete silence
_FINISH = {"stop": "STOP", "tools": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}
_UNSIGNED = "skip_thought_signature_validator"


def model(request):
    return unquote(re.search(r"/models/([^?]+):", request.path)[1])


def streams(request):
    return ":streamGenerateContent" in request.path


def max_output(request):
    return request.json.get("generationConfig", {}).get("maxOutputTokens")


def tools(request):
    groups = request.json.get("tools", [])
    return [tool["name"] for group in groups for tool in group.get("functionDeclarations", [])]


def conversation(request):
    return request.json["contents"]


def tool_results(request):
    responses = [r["response"] for c in conversation(request) for r in _in(c, "functionResponse")]
    return [str(r.get("output", r.get("error", r))) for r in responses]


def objection(request, issued):
    contents = conversation(request)
    for before, content in zip([{"parts": []}, *contents], [*contents, {"parts": []}], strict=True):
        asked = [(call["name"], call.get("id")) for call in _in(before, "functionCall")]
        if asked != [(r["name"], r.get("id")) for r in _in(content, "functionResponse")]:
            return "the function responses do not match the function calls before them"
        calls = [part for part in content["parts"] if "functionCall" in part]
        signatures = [p["thoughtSignature"] for p in content["parts"] if "thoughtSignature" in p]
        if any(signature not in (*issued, _UNSIGNED) for signature in signatures):
            return "Corrupted thought signature."
        if issued and calls and "thoughtSignature" not in calls[0]:
            signed = {call.id for issue in issued.values() for call in issue.reply.calls}
            if calls[0]["functionCall"].get("id") in signed:
                return "Function call is missing a thought_signature in functionCall parts."
    return None


def _in(content, kind):
    return [part[kind] for part in content["parts"] if kind in part]


def error(status):
    name = status.code or _STATUSES.get(status.status, "UNAVAILABLE")
    return {"error": {"code": status.status, "message": status.message, "status": name}}


def overload_event():
    return sse({"error": {"code": 503, "message": "Overloaded", "status": "UNAVAILABLE"}})


def document(request, reply):
    return _chunk(request, _parts(reply, lambda text: [text] if text else []), reply)


def events(request, reply):
    """The events that carry the content, and those that end the stream."""
    content = [sse(_chunk(request, [part])) for part in _parts(reply, pieces)]
    return content, [sse(_chunk(request, [{"text": ""}], reply))]


def _parts(reply, split):
    """The signature rides on the first call, or else on an empty last part."""
    thoughts = [{"text": piece, "thought": True} for piece in split(reply.reasoning)]
    texts = [{"text": piece} for piece in split(reply.text)]
    calls = [
        {"functionCall": {"id": call.id, "name": call.name, "args": call.parsed}}
        for call in reply.calls
    ]
    if reply.reasoning:
        calls = calls or [{"text": ""}]
        calls[0]["thoughtSignature"] = reply.signature
    return thoughts + texts + calls


def _chunk(request, parts, ended=None):
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    chunk = {"candidates": [candidate], "modelVersion": request.model}
    if ended:
        candidate["finishReason"] = _FINISH[ended.finish]
    if ended and (tokens := ended.usage):
        thought = tokens.output // 2 if ended.reasoning else 0
        chunk["usageMetadata"] = {
            "promptTokenCount": tokens.input,
            "cachedContentTokenCount": tokens.cached,
            "candidatesTokenCount": tokens.output - thought,
            "thoughtsTokenCount": thought,
            "totalTokenCount": tokens.input + tokens.output,
        }
    return chunk | {"responseId": f"reply-{request.serial}"}
