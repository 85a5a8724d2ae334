"""The server itself: scripts, the record of requests, and the ways to deliver a reply."""

import base64
import itertools
import json
import select
import socket
import threading
from collections import Counter, defaultdict, deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import attrs

from tests.support.model_server import anthropic, chat, gemini, responses
from tests.support.model_server.replies import Call, Issue, Raw, Reply, Request, Status, Tokens

WIRES = (chat, responses, anthropic, gemini)
_MOST_BETWEEN_PINGS = 15


class ModelServer:
    """The model "*" stands for any that has no script. With nothing scripted it answers 400.

    A `strict` one refuses what a real one would: unpaired calls, and altered or lost signatures.
    """

    def __init__(self, *, strict=False):
        self.strict = strict
        self.pages = {}  # JSON for other routes, such as a local server's /props
        self._issued = defaultdict(dict)  # for each wire, by signature
        self.requests = []
        self.most_at_once = 0  # requests that were waiting for their response to begin
        self.stopping = threading.Event()
        self._queues = defaultdict(deque)
        self._standing = {}
        self._numbers = Counter()
        self._waiting = 0
        self._call_ids = itertools.count(1)
        self._changed = threading.Condition()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.port = self._http.server_address[1]
        self.root = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.root}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.stopping.set()
        self._http.shutdown()
        self._http.server_close()

    def queue(self, model, *replies):
        """Each of these answers one request, in order."""
        self._queues[model].extend(replies)

    def always(self, model, reply):
        """This answers whenever the model's queue is empty."""
        self._standing[model] = reply

    def requests_for(self, model):
        return [request for request in self.requests if request.model == model]

    def wait_for(self, model, count=1, timeout=60):
        """Block until the model has had so many requests."""
        with self._changed:
            arrived = self._changed.wait_for(lambda: self._numbers[model] >= count, timeout)
        assert arrived, f"{model} had {self._numbers[model]} requests, not {count}"

    @property
    def billed(self):
        """The sum of the usage of every reply, whether or not the client stayed for it."""
        bills = [attrs.astuple(request.billed) for request in self.requests if request.billed]
        return Tokens(*map(sum, zip((0, 0, 0), *bills, strict=True)))

    def page(self, path, headers):
        """The status and the body for a route that is no model's."""
        return (200, self.pages[path]) if path in self.pages else (404, {})

    def refusal(self, request):
        """The Status with which a real server would refuse the request, if it would."""
        objection = self.strict and request.wire.objection(request, self._issued[request.wire])
        return Status(400, objection) if objection else None

    def reply_to(self, request):
        with self._changed:
            self._numbers[request.model] += 1
            request.number = self._numbers[request.model]
            self.requests.append(request)
            request.serial = len(self.requests)
            refusal = self.refusal(request)
            request.objection = refusal and refusal.message
            self._waiting += 1
            self.most_at_once = max(self.most_at_once, self._waiting)
            scripted = refusal or self._next(request.model)
            self._changed.notify_all()
        try:
            reply = self._complete(scripted(request) if callable(scripted) else scripted, request)
            self.stopping.wait(getattr(reply, "delay", 0))
            return reply
        finally:
            with self._changed:
                self._waiting -= 1

    def _next(self, model):
        for name in (model, "*"):
            if self._queues[name]:
                return self._queues[name].popleft()
            if name in self._standing:
                return self._standing[name]
        return Status(400, f"no reply is scripted for {model}")

    def _complete(self, reply, request):
        match reply:
            case Status() | Raw():
                return reply
            case str():
                reply = Reply(reply)
            case Call():
                reply = Reply(calls=[reply])
            case list():
                reply = Reply(calls=reply)
        calls = [
            attrs.evolve(call, id=f"call_{next(self._call_ids)}") if call.id is None else call
            for call in reply.calls
        ]
        usage = reply.usage
        if usage == "counted":
            output = 1 + (len(reply.text) + sum(len(call.text) for call in calls)) // 4
            usage = Tokens(len(request.body) // 4, min(output, request.max_output or output))
        request.billed = usage
        finish = reply.finish or ("tools" if calls else "stop")
        signature = reply.signature or base64.b64encode(b"signed %05d" % request.serial).decode()
        reply = attrs.evolve(reply, calls=calls, usage=usage, finish=finish, signature=signature)
        if reply.reasoning:
            with self._changed:
                self._issued[request.wire][signature] = Issue(request, reply)
        return reply


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with suppress(ConnectionError):  # a client may leave at any time
            super().handle()

    def do_GET(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, page = self.server.owner.page(self.path, headers)
        self._send_whole(status, page if isinstance(page, bytes) else json.dumps(page).encode())

    def do_POST(self):
        length = int(self.headers["content-length"])
        body = self.rfile.read(length)
        route = self.path.partition("?")[0]
        wire = next((wire for wire in WIRES if route.endswith(wire.ROUTE)), None)
        if wire is None or len(body) < length:
            return self.do_GET()
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, body, wire)
        match reply := self.server.owner.reply_to(request):
            case Status():
                body = wire.error(reply) if reply.body is None else reply.body
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self._send_whole(reply.status, body, reply.headers)
            case Raw():
                self._begin(200, {"content-type": reply.content_type})
                self._write(reply.body)
                self._end("cut" if reply.cut else None, wire)
            case _ if request.stream:
                self._stream(request, reply)
            case _:
                document = json.dumps(wire.document(request, reply)).encode()
                self._begin(200, {"content-type": "application/json"})
                self._write(document[: len(document) // 2] if reply.fault else document)
                self._end(reply.fault, wire)
        return None

    def _stream(self, request, reply):
        content, ending = request.wire.events(request, reply)
        events = content if reply.fault else content + ending
        self._begin(200, {"content-type": "text/event-stream"})
        if reply.thinking:
            opening = request.wire.OPENING_EVENTS
            self.wfile.write(b"".join(map(_chunk, events[:opening])))
            self._think(reply.thinking, request.wire)
            events = events[opening:]
        if reply.bytewise:
            events = [bytes([byte]) for byte in b"".join(events)]
        elif not reply.pace:
            return self._burst(events, reply.fault, request.wire)
        for event in events:
            self._write(event)
            self.server.owner.stopping.wait(reply.pace)
        return self._end(reply.fault, request.wire)

    def _think(self, seconds, wire):
        pings = max(4, round(seconds / _MOST_BETWEEN_PINGS))
        for _ in range(pings):
            self._write(wire.PING)
            self.server.owner.stopping.wait(seconds / pings)

    def _burst(self, events, fault, wire):
        self.wfile.write(b"".join(map(_chunk, events)))
        self._end(fault, wire)

    def _end(self, fault, wire):
        if fault in ("stall", "comments"):
            while not self.server.owner.stopping.is_set() and not self._client_left(0.05):
                if fault == "comments":
                    self._write(b": still here\n\n")
        elif fault == "error":
            self._write(wire.overload_event())
        if fault in (None, "unfinished", "error"):
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.close_connection = True
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)

    def _client_left(self, wait):
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        return bool(poll.poll(wait * 1000))

    def _send_whole(self, status, body, headers=()):
        self._begin(status, {"content-type": "application/json", **dict(headers)})
        self.wfile.write(_chunk(body) + b"0\r\n\r\n")

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in {**headers, "transfer-encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()

    def _write(self, data):
        self.wfile.write(_chunk(data))


def _chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""
