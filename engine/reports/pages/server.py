"""Serves the pages of a project's runs while they go on, to one person on this machine."""

import functools
import hmac
import json
import secrets
import socketserver
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, get_args
from urllib.parse import parse_qsl

from engine.errors import Refusal
from engine.files import file_name
from engine.journal.events import MessageKind
from engine.journal.folder import RunFolder, kept_folders
from engine.journal.inbox import leave_message, waiting_messages
from engine.reports.acknowledgement import acknowledgement
from engine.reports.history import History
from engine.reports.kept_runs import read_runs
from engine.reports.pages.diffs import SavedDiffs
from engine.reports.pages.document import document, policy
from engine.reports.pages.gates import PageJson
from engine.reports.pages.highlights import Highlighter
from engine.reports.pages.model import page_model, tidied
from engine.reports.pages.run_list import list_policy, run_list
from engine.text import printable

_ADDRESS = "127.0.0.1"
_LARGEST_MESSAGE = 100_000
_MOST_OPEN_RUNS = 8
_KINDS = get_args(MessageKind)


class LiveRun:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._history, self._saved = History(folder), SavedDiffs(folder)
        self._diffs: PageJson = {}
        self._lock = threading.Lock()

    def model(self, unless_version: str | None = None) -> PageJson | None:
        with self._lock:
            history = self._history
            history.refresh()
            self._diffs.update(self._saved.read_new())
            unread = list(waiting_messages(self.folder))
            version = f"{history.state.seq}-{history.live}-{len(self._diffs)}-{len(unread)}"
            if version == unless_version:
                return None
            model: PageJson = tidied(page_model(history) | {"version": version})
            return model

    def diff(self, key: str) -> PageJson | None:
        saved = self._diffs.get(key)
        return saved and Highlighter().highlighted(saved)

    def steer(self, kind: MessageKind, task: str | None, text: str) -> PageJson:
        """Leave a message, and return what to tell its sender."""
        live = leave_message(self.folder, kind, task, text)
        with self._lock:
            self._history.refresh()
            said = acknowledgement(self._history.situation(), kind, task)
        return {"live": live, "text": printable(said)}


class PageServer(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True

    def __init__(self, folder: RunFolder, port: int) -> None:
        self.run = LiveRun(folder)
        self.run_named = functools.lru_cache(_MOST_OPEN_RUNS)(self._open)
        self.token = secrets.token_urlsafe(24)
        # Other users can read a browser's command line, so it is given a pass that works once.
        self.tickets = [secrets.token_urlsafe(24)]
        try:
            super().__init__((_ADDRESS, port), _Handler)
        except (OSError, OverflowError) as error:
            raise Refusal(f"Cannot listen on port {port}: {error}. Try another --port.") from None
        root = f"http://{_ADDRESS}:{self.server_address[1]}/"
        self.url, self.url_for_once = f"{root}?token={self.token}", f"{root}?once={self.tickets[0]}"

    def list_page(self) -> str:
        runs = read_runs(self._folders().values())
        return run_list(runs, lambda run: f"/?token={self.token}&run={file_name(str(run.folder))}")

    def _folders(self) -> dict[str, RunFolder]:
        """By the key in their addresses. No path is ever made of what a request says."""
        return {file_name(str(each.path)): each for each in (self.run.folder, *kept_folders())}

    def _open(self, key: str) -> LiveRun:
        if not key:
            return self.run
        if (folder := self._folders().get(key)) is None:
            raise Refusal("This project has no such run. It may have been removed.")
        return LiveRun(folder)


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 30

    def log_message(self, format: str, *args: Any) -> None:
        """Its lines would hold the token."""

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        route, _, rest = self.path.partition("?")
        query = dict(parse_qsl(rest))
        if not self._is_from_here():
            return self._refuse(HTTPStatus.FORBIDDEN, "This page answers only to itself.")
        if route == "/" and self._takes_ticket(query.get("once", "")):
            return self._send(HTTPStatus.SEE_OTHER, "", Location=f"/?token={self.server.token}")
        if not self._has_token(query.get("token", "") if route in ("/", "/runs") else ""):
            return self._refuse(HTTPStatus.FORBIDDEN, "Open the address that `engine ui` printed.")
        try:
            if route == "/runs":
                own = {"Content-Security-Policy": f"{list_policy()}; frame-ancestors 'none'"}
                return self._send(HTTPStatus.OK, self.server.list_page(), "text/html", **own)
            run = self.server.run_named(query.get("run") or self.headers.get("Engine-Run", ""))
            if route == "/":
                return self._send(HTTPStatus.OK, document(run.model() or {}, None), "text/html")
            if route == "/run":
                return self._answer(run.model(query.get("version")))
            if route == "/diff":
                return self._answer(run.diff(query.get("key", "")))
        except (Refusal, OSError) as error:
            return self._refuse(HTTPStatus.CONFLICT, str(error))
        return self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")

    def do_POST(self) -> None:
        if not (self._is_from_here() and self._has_token("")):
            return self._refuse(HTTPStatus.FORBIDDEN, "Open the address that `engine ui` printed.")
        if self.path != "/steer":
            return self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")
        try:
            message = self._read_message()
            answer = self.server.run_named(self.headers.get("Engine-Run", "")).steer(*message)
        except (Refusal, OSError) as error:
            return self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        return self._answer(answer)

    def _read_message(self) -> tuple[MessageKind, str | None, str]:
        with suppress(ValueError, RecursionError):
            length = int(self.headers.get("Content-Length", ""))
            if not 0 < length <= _LARGEST_MESSAGE:
                raise Refusal(f"A message has from 1 to {_LARGEST_MESSAGE:,} bytes.")
            match json.loads(self.rfile.read(length)):
                case {"kind": "cancel"}:
                    return "cancel", None, ""
                case {"kind": kind, "task": str(task), "text": str(text)} if kind in _KINDS:
                    return kind, task, text
        raise Refusal("A message is a JSON object with `kind`, `task` and `text`.")

    def _is_from_here(self) -> bool:
        """Not from another site, nor through a name that was pointed at this machine."""
        host = self.headers.get("Host", "")
        # The port may differ, behind `ssh -L`.
        local = host.partition(":")[0] in (_ADDRESS, "localhost")
        return local and self.headers.get("Origin") in (None, f"http://{host}")

    def _has_token(self, in_address: str) -> bool:
        given = in_address or self.headers.get("Authorization", "").removeprefix("Bearer ")
        return _same(given, self.server.token)

    def _takes_ticket(self, given: str) -> bool:
        tickets = self.server.tickets
        with suppress(IndexError):
            return _same(given, tickets[0]) and bool(tickets.pop())
        return False

    def _answer(self, value: object) -> None:
        self._send(HTTPStatus.OK, json.dumps(value, separators=(",", ":")), "application/json")

    def _refuse(self, status: HTTPStatus, why: str) -> None:
        self._send(status, printable(why))

    def _send(self, status: HTTPStatus, text: str, kind: str = "text/plain", **more: str) -> None:
        body = text.encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Content-Security-Policy": f"{policy(live=True)}; frame-ancestors 'none'",
            "Cache-Control": "no-store",
            "Cross-Origin-Resource-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            **more,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
