"""Every form that a sandbox can take, also those that this machine would not choose."""

import contextlib
import http.server
import os
import sys
import threading
from pathlib import Path

import attrs
import psutil
import pytest
import trio

from sandbox import Container, SandboxError, choose_sandbox, find_program
from sandbox.landlock import Landlock, abi_version
from sandbox.launch import Unconfined
from tests.support.containers import IMAGE, PROGRAMS, container_variables

CONFINED = ["bwrap", "landlock", "landlock-shared"]
CONTAINERS = [pytest.param(f"container-{name}", marks=pytest.mark.slow) for name in PROGRAMS]
ON_THE_HOST = [*CONFINED, "none", "none-portable"]
EVERY = [*ON_THE_HOST, *CONTAINERS]
PYTHON = os.path.realpath(sys._base_executable)
_chosen = {}


async def sandbox_of(form, environ=None):
    if environ is not None:
        return await _choose(form, environ)
    if form not in _chosen:
        _chosen[form] = await _choose(form, {**os.environ, "no_proxy": "*"})
    return _chosen[form]


async def _choose(form, environ):
    kind, _, variant = form.partition("-")
    if kind == "container":
        environ = {**environ, **container_variables(variant)}
        return await choose_sandbox(kind, environ, container=Container(IMAGE))
    try:
        sandbox = await choose_sandbox(kind, environ)
    except SandboxError as error:
        pytest.skip(str(error))
    if variant == "portable":
        return attrs.evolve(sandbox, launcher=Unconfined(portable=True))
    if variant:
        abi = 2 if variant == "old" else abi_version()
        return attrs.evolve(sandbox, private_network=False, launcher=Landlock(abi, False))
    if kind == "landlock" and not sandbox.private_network:
        pytest.skip("user namespaces are barred")
    return sandbox


async def sh(box, script, *arguments, **options):
    return await box.run(["sh", "-c", script, "sh", *map(str, arguments)], **options)


async def py(box, script, *arguments, **options):
    python = box.find_program("python3") if box._sandbox.image else PYTHON
    return await box.run([python, "-I", "-S", "-c", script, *map(str, arguments)], **options)


def write(path, text="", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def alive(word):
    """The living processes that have `word` among their arguments."""
    return [p for p in psutil.process_iter(["cmdline"]) if str(word) in (p.info["cmdline"] or ())]


async def until(condition):
    with trio.fail_after(60):
        while not condition():
            await trio.sleep(0.01)


@contextlib.contextmanager
def web_server(pages):
    """Serves `pages` (path: bytes, a dictionary that may change) and records in `.seen`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.seen.append((self.command, self.path, self.headers, body))
            page = pages.get(self.path)
            self.send_response(404 if page is None else 200)
            is_html = self.path.endswith("/")
            self.send_header("Content-Type", "text/html" if is_html else "application/json")
            self.send_header("Content-Length", str(len(page or b"")))
            self.end_headers()
            self.wfile.write(page or b"")

        do_POST = do_CONNECT = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.port = [], server.server_address[1]
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def user_environ(home: Path, *path, **variables):
    """A made-up user, who has the system's programs and bubblewrap."""
    bwrap = find_program("bwrap")
    folders = [*path, "/usr/bin", "/bin", *([bwrap.parent] if bwrap else [])]
    home.mkdir(exist_ok=True)
    return {"HOME": str(home), "PATH": ":".join(map(str, folders)), **variables}
