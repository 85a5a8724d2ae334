"""A Chat Completions server for endless sessions: load_server.py SESSIONS PACE STOP...

Each reply is 200 pieces of text and a call of `read_file`, with PACE seconds between events. At
each STOP, a number of turns, it waits for all the sessions, prints a line, and goes on when it has
read one. It wants a network namespace of its own, whose loopback it brings up.
"""

import fcntl
import itertools
import json
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 8000
FILES = {f"data{n}.txt": f"Line of file {n}, which is of no interest.\n" * 50 for n in range(8)}
_WORDS = ("the", "parser", "reads", "each", "line", "and", "keeps", "its", "place", "there.")
_SIOCSIFFLAGS, _UP = 0x8914, 1


def _chunk(data):
    return b"%x\r\ndata: %b\n\n\r\n" % (len(data) + 8, data)


def _event(**fields):
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "load"}
    return _chunk(json.dumps(head | fields, separators=(",", ":")).encode())


def _delta(finish=None, **delta):
    return _event(choices=[{"index": 0, "delta": delta, "finish_reason": finish}])


_TEXT = [_delta(content=f" {_WORDS[n % 10]}" + "\n" * (n % 50 == 49)) for n in range(198)]
_SERIALS = itertools.count()


def _reply(turn, tokens, can_run):
    """No two are alike, so no session gains from what was remembered of another."""
    serial, path = next(_SERIALS), list(FILES)[turn % len(FILES)]
    name, arguments = "read_file", {"path": path}
    if can_run and not turn:  # a sandbox has no process before its first command
        name, arguments = "run", {"command": f"cat {path}"}
    function = {"name": name, "arguments": ""}
    call = {"index": 0, "id": f"call_{serial}", "type": "function", "function": function}
    usage = {"prompt_tokens": tokens, "completion_tokens": 200, "total_tokens": tokens + 200}
    return [
        _delta(role="assistant", content=""),
        _delta(content=f"Reply {serial}:"),
        *(_TEXT if turn else ()),  # the first turn only warms a program up
        _delta(content=" Onward."),
        _delta(tool_calls=[call]),
        _delta(tool_calls=[{"index": 0, "function": {"arguments": json.dumps(arguments)}}]),
        _delta("tool_calls"),
        _event(choices=[], usage=usage),
        _chunk(b"[DONE]") + b"0\r\n\r\n",
    ]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        turns = body.count(b'"tool_call_id"')
        if (body.count(b" Onward."), body.count(b"of no interest")) != (turns, 50 * turns):
            print("a client sent less than its whole conversation", flush=True)
        if turns in self.server.stops:
            self.server.barrier.wait()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        events = _reply(turns, len(body) // 4, b'"name":"run"' in body)
        pace = self.server.pace if turns >= min(self.server.stops) else 0
        for piece in events if pace else [b"".join(events)]:
            time.sleep(pace)
            self.wfile.write(piece)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, sessions, pace, stops):
        super().__init__(("127.0.0.1", PORT), _Handler)
        self.pace, self.stops = pace, stops
        self.barrier = threading.Barrier(sessions, lambda: input("stopped\n"))


def bring_up_loopback():
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _UP))


if __name__ == "__main__":
    bring_up_loopback()
    server = _Server(int(sys.argv[1]), float(sys.argv[2]), set(map(int, sys.argv[3:])))
    print("ready", flush=True)
    server.serve_forever()
