"""A package index on loopback, for uv and npm. Its packages are made on the spot."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PASSWORD = "made-up-index-password"
LOGIN = base64.b64encode(f"me:{PASSWORD}".encode()).decode()

# A build backend that needs no other package, and installs `src` as editable.
BACKEND = """
import os, zipfile

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(f"{wheel_directory}/app-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("app.pth", os.path.abspath("src"))
        about = "app-1.0.dist-info"
        wheel.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1.0\\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(f"{about}/RECORD", "")
    return "app-1.0-py3-none-any.whl"
"""


def wheel(name, module):
    """It has one module, and a program of the same name that calls its `main`."""
    about = f"{name}-1.0.dist-info"
    files = {
        f"{name}.py": module,
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{about}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{about}/RECORD": "",
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return buffer.getvalue()


def tarball(name, module):
    files = {"package.json": json.dumps({"name": name, "version": "1.0.0"}), "index.js": module}
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


class Index(ThreadingHTTPServer):
    """It answers only those who log in."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.place = f"127.0.0.1:{self.server_port}"
        self.pages = {}
        self.asked = []

    def add_wheel(self, name, module):
        """Returns the digest that a true lock file has."""
        file, content = f"/files/{name}-1.0-py3-none-any.whl", wheel(name, module)
        digest = hashlib.sha256(content).hexdigest()
        link = f'<a href="{file}#sha256={digest}">{file.rpartition("/")[2]}</a>'
        self.pages[file] = ("application/zip", content)
        self.pages[f"/simple/{name}/"] = ("text/html", link.encode())
        return digest

    def add_npm_package(self, name, module):
        """Returns its entry in a true lock file."""
        file, content = f"/{name}/-/{name}-1.0.0.tgz", tarball(name, module)
        url = f"http://{self.place}{file}"
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode()
        version = {
            "name": name,
            "version": "1.0.0",
            "dist": {"tarball": url, "integrity": integrity},
        }
        about = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        self.pages[file] = ("application/gzip", content)
        self.pages[f"/{name}"] = ("application/json", json.dumps(about).encode())
        return {"version": "1.0.0", "resolved": url, "integrity": integrity}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.headers["Authorization"] != f"Basic {LOGIN}":
            self.send_error(401)
        elif self.path not in self.server.pages:
            self.send_error(404)
        else:
            self._send(*self.server.pages[self.path])

    def _send(self, kind, content):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@contextmanager
def open_index():
    with Index() as index:
        threading.Thread(target=index.serve_forever, daemon=True).start()
        yield index
        index.shutdown()
