"""A loopback model server whose answers are scripted. It runs in threads, for sync tests too.

    with ModelServer() as server:
        server.queue("worker", call("write_file", path="a.txt", content="hi"), "Done.")
        server.always("judge", call("verdict", verdict="pass", summary="Fine."))
        server.always("flaky", lambda request: Status(500) if request.number == 1 else "Hello.")
        ...  # point the client at server.url
        assert server.requests_for("worker")[1].tool_results == ["Wrote 2 bytes to a.txt."]

A reply is text, a `Call`, a list of calls, a `Reply`, a `Status`, a `Raw`, or a function from the
`Request` to one of those. The route picks the wire (Chat Completions, Responses,
Anthropic or Gemini), and the request whether it streams.
"""

from tests.support.model_server.replies import Call, Raw, Reply, Request, Status, Tokens, call
from tests.support.model_server.server import ModelServer

__all__ = ["Call", "ModelServer", "Raw", "Reply", "Request", "Status", "Tokens", "call"]
