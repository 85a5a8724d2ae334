"""Writing files so that a crash leaves the old content or the new."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path


def write_whole(path: Path, data: bytes) -> None:
    write_parts(path, [data])


def write_parts(path: Path, parts: Iterable[bytes]) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            file.writelines(parts)
        publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def publish(draft: Path, path: Path) -> None:
    """Give a finished file its name, durably."""
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def file_name(text: str) -> str:
    """A name that is safe in any file system and CI artifact, and differs for each text."""
    safe = re.sub(r"[^a-z0-9_-]+", "-", text.lower()).strip("-")[:48]
    if safe == text:
        return safe
    return f"{safe}-{hashlib.sha256(os.fsencode(text)).hexdigest()[:8]}"
