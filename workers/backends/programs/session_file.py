"""Keeps a masked copy of a CLI's own session file, from which it can resume."""

import json
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

import attrs

from sandbox import Box
from workers.files import replace_file
from workers.gateway.core import Gateway
from workers.gateway.secrets.bodies import mask_value
from workers.tools.confined import ConfinedFolder
from workers.tools.results import ToolError
from workers.wire.jsontext import decode_object, encode

_MAX_BYTES = 32 * 2**20


@attrs.frozen
class SavedSession:
    session: str
    turns: int
    name: str  # from the CLI's home
    text: str


class SessionFile:
    """The file at `path` is a line that says whose it is, and then the CLI's own lines."""

    def __init__(self, path: Path, backend: str, pattern: str, gateway: Gateway) -> None:
        self._path = path
        self._backend = backend
        self._pattern = pattern
        self._gateway = gateway
        self._masked: dict[bytes, bytes] = {}  # the lines of the last copy

    def load(self) -> SavedSession | None:
        """None if there is none, or it is damaged, or another backend wrote it."""
        try:
            head, _, text = self._path.read_text(encoding="utf-8").partition("\n")
            about = json.loads(head)
        except (FileNotFoundError, ValueError):
            return None
        match about:
            case {
                "backend": self._backend,
                "session": str(session),
                "turns": int(n),
                "file": str(name),
            }:
                path = PurePosixPath(name)
                inside = not path.is_absolute() and ".." not in path.parts
                if inside and path.match(self._pattern) and session[:1].isalnum():
                    return SavedSession(session, n, name, text)
        return None

    def save(self, box: Box, home: PurePosixPath, session: str, turns: int) -> None:
        if not session or not (found := self._read(box, home)):
            return
        name, content = found
        lines = content.split(b"\n")[:-1]  # the last may be half written
        self._masked = {line: self._masked.get(line) or self._mask(line) for line in lines}
        about = {"backend": self._backend, "session": session, "turns": turns, "file": name}
        head = self._mask(encode(about))
        replace_file(self._path, b"\n".join([head, *map(self._masked.__getitem__, lines), b""]))

    def _read(self, box: Box, home: PurePosixPath) -> tuple[str, bytes] | None:
        """The newest match. The session can write there, so no link is followed out."""
        folder = box.host_home / home.name
        reader = ConfinedFolder(box.host_home, PurePosixPath(box.home))
        with suppress(OSError, ToolError, ValueError):
            newest = max(folder.glob(self._pattern), key=lambda path: path.lstat().st_mtime_ns)
            name = str(newest.relative_to(folder))
            with reader.open(f"{home.name}/{name}", os.O_RDONLY) as file:
                if len(content := file.read(_MAX_BYTES + 1)) <= _MAX_BYTES:
                    return name, content
        return None

    def _mask(self, line: bytes) -> bytes:
        masker = self._gateway.masker
        if (entry := decode_object(line)) is not None:
            return masker.mask_known(encode(mask_value(entry, masker)).decode()).encode()
        return masker.mask(line.decode(errors="replace")).encode()
