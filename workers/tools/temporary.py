"""The sandbox's temporary folder, where output that was cut is kept for the model to read.

A sandboxed process can swap any name there for a link. So its files are read and written only by
commands in the sandbox, which can reach nothing that the model could not reach itself.
"""

import hashlib
from pathlib import PurePosixPath

from sandbox import Box
from workers.tools.results import ToolError

FOLDER = "$TMPDIR"  # never expanded for the model, so that its requests are alike in every run
MAX_KEPT_BYTES = 4 * 2**20
_MAX_KEPT_FILES = 20
_SECONDS = 30
_WRITE = 'cd "$TMPDIR" && rm -f -- "$@" && cat > "$1"'
_READ = 'cd "$TMPDIR" && test -f "./$1" && head -c "$2" "./$1"'


class KeptOutputs:
    """The newest of a session's cut outputs, as `$TMPDIR/output-N.txt`."""

    def __init__(self, box: Box) -> None:
        self._box = box
        self._count = 0
        self._names: dict[bytes, str] = {}  # by the digest of the output, oldest first

    async def keep(self, output: bytes) -> str | None:
        """Save `output` and return its path, or None if it could not be written.

        The same output gets the same path, so a repeated command still shows as a repeat.
        """
        digest = hashlib.sha256(output).digest()
        name = self._names.pop(digest, None)
        if name is None:
            self._count += 1
            name = f"output-{self._count}.txt"
        self._names[digest] = name
        expired = [self._names.pop(old) for old in list(self._names)[:-_MAX_KEPT_FILES]]
        argv = ["sh", "-c", _WRITE, "sh", name, *expired]
        done = await self._box.run(argv, stdin=output, timeout=_SECONDS)
        return f"{FOLDER}/{name}" if done.exit_code == 0 else None


def name_in_temporary(path: str) -> str | None:
    """What follows `$TMPDIR/` in a path, or None for a path that starts otherwise."""
    match PurePosixPath(path).parts:
        case ("$TMPDIR" | "${TMPDIR}", *names):
            if ".." in names or "\0" in path or len(path) > 4096:
                raise ToolError(f"that is not a path inside {FOLDER}")
            return "/".join(names) or "."
        case _:
            return None


async def read_temporary(box: Box, name: str, most: int) -> bytes:
    """The bytes of a regular file of at most `most` bytes."""
    argv = ["sh", "-c", _READ, "sh", name, str(most + 1)]
    done = await box.run(argv, timeout=_SECONDS, limit=most)
    if done.exit_code != 0:
        raise ToolError(
            f"{FOLDER}/{name} is not a readable file; if it held a command's output, run that again"
        )
    if done.truncated:
        raise ToolError(f"{FOLDER}/{name} is too large; use search or run")
    return done.stdout
