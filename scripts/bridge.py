"""Puts a person, or any model, in a role's seat: requests become files, and files become replies.

    python scripts/bridge.py serve DIR [--port N]   a Chat Completions server on loopback
    python scripts/bridge.py next DIR/MODEL         waits for a request, and prints it
    python scripts/bridge.py reply DIR/MODEL        answers it from standard input, then does `next`

Each model's name gets a folder. `N-request.md` holds what is new in request N, and
`N-request.json` all of it. `N-reply.yaml` answers it, as one turn of the `script` backend:

    text: I will look at it.
    calls:
      - tool: read_file
        arguments: {path: calc.py}

CONTRIBUTING.md shows a mission that uses it.
"""

import argparse
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

Json = dict[str, Any]
POLL_SECONDS = 0.1
TURN_FORM = "a reply is {text: TEXT, calls: [{tool: NAME, arguments: {...}}]}, with either or both"


class Seat:
    """One model's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._earlier: list[Json] = []  # the messages of the last request
        self.lock = threading.Lock()  # one request at a time, so that a reader can follow

    def ask(self, request: Json) -> Json:
        """Write the request down, and return the assistant's message once its file is there."""
        self.folder.mkdir(parents=True, exist_ok=True)
        number = len(list(self.folder.glob("*-request.md"))) + 1
        publish(self.folder / f"{number:03}-request.json", json.dumps(request, indent=1))
        publish(self.folder / f"{number:03}-request.md", self._what_is_new(request))
        reply = self.folder / f"{number:03}-reply.yaml"
        while True:
            try:
                return message_of(reply.read_bytes(), number)
            except FileNotFoundError:
                time.sleep(POLL_SECONDS)
            except ValueError as error:
                print(f"{reply} was set aside: {error}", file=sys.stderr)
                reply.rename(reply.with_suffix(".refused"))

    def _what_is_new(self, request: Json) -> str:
        earlier, messages = self._earlier, request["messages"]
        self._earlier = messages
        goes_on = bool(earlier) and len(messages) > len(earlier)
        if goes_on and messages[: len(earlier)] == earlier:
            return "".join(map(describe, messages[len(earlier) + 1 :]))  # past the last reply
        tools = [json.dumps(tool["function"]) for tool in request.get("tools", ())]
        heading = "\n".join(["======== A NEW CONVERSATION. Its tools:", *tools])
        return f"{heading}\n\n" + "".join(map(describe, messages))


def describe(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "\n".join(part.get("text") or f"[{part['type']}]" for part in content)
    calls = [json.dumps(call["function"]) for call in message.get("tool_calls", ())]
    return "\n".join([f"======== {message['role'].upper()}", content, *calls]) + "\n\n"


def message_of(reply: bytes, number: int) -> Json:
    """Return a reply file as an assistant's message. Raises ValueError."""
    try:
        turn = yaml.safe_load(reply)
        calls = [
            {
                "index": index,
                "id": f"call_{number}_{index}",
                "type": "function",
                "function": {
                    "name": call["tool"],
                    "arguments": json.dumps(call.get("arguments", {})),
                },
            }
            for index, call in enumerate(turn.get("calls") or ())
        ]
        unknown = turn.keys() - {"text", "calls"}
    except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"{TURN_FORM} ({error})") from None
    if unknown:
        raise ValueError(TURN_FORM)
    return {"role": "assistant", "content": str(turn.get("text") or ""), "tool_calls": calls}


def publish(path: Path, text: str) -> None:
    """Write a file so that no reader sees a part of it."""
    draft = path.with_name(f".{path.name}")
    draft.write_text(text)
    draft.replace(path)


def serve(folder: Path, port: int) -> None:
    seats: dict[str, Seat] = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            if not self.path.endswith("/chat/completions"):
                self.send_error(404)
                return
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            name = quote(request["model"], safe="").replace(".", "_")
            seat = seats.setdefault(name, Seat(folder / name))
            with seat.lock:
                message = seat.ask(request)
            part = "delta" if request.get("stream") else "message"
            finish = "tool_calls" if message["tool_calls"] else "stop"
            body = json.dumps({"choices": [{part: message, "finish_reason": finish}]})
            if request.get("stream"):
                body = f"data: {body}\n\ndata: [DONE]\n\n"
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()


def unanswered(seat: Path) -> Path | None:
    """Return the reply file that the latest request lacks, if it does."""
    requests = sorted(seat.glob("[0-9]*-request.md"))
    if not requests:
        return None
    reply = seat / requests[-1].name.replace("request.md", "reply.yaml")
    return None if reply.exists() else reply


def print_next(seat: Path, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (reply := unanswered(seat)) is None:
        if time.monotonic() > deadline:
            print(f"No request came in {seconds:g}s.")
            return
        time.sleep(POLL_SECONDS)
    print((seat / reply.name.replace("reply.yaml", "request.md")).read_text(), end="")


def send_reply(seat: Path, text: str) -> None:
    reply = unanswered(seat)
    if reply is None:
        sys.exit(f"No request waits in {seat}.")
    try:
        message_of(text.encode(), 0)
    except ValueError as error:
        sys.exit(f"Nothing was sent: {error}")
    publish(reply, text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=("serve", "next", "reply"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", type=int, default=0, help="for serve (any free one)")
    parser.add_argument("--wait", type=float, default=300, help="seconds for a request to come")
    args = parser.parse_args()
    if args.action == "serve":
        serve(args.folder, args.port)
        return
    if args.action == "reply":
        send_reply(args.folder, sys.stdin.read())
    print_next(args.folder, args.wait)


if __name__ == "__main__":
    main()
