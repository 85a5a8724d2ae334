"""A small HTTP server of the test's own, in place of a collector or a code host."""

import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler


@contextmanager
def serving(answer, socket_file=None):
    """Yields the server's address.

    `answer(method, path, headers, body)` gives a status and a body, and then any headers as pairs.
    """

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply, *headers = answer(self.command, self.path, self.headers, body)
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        do_POST = do_PUT = do_PATCH = do_GET

    if socket_file:
        server = socketserver.ThreadingUnixStreamServer(str(socket_file), Handler)
    else:
        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield socket_file or f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
