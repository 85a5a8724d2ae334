"""Tells a full disk, on which a failure says nothing of the work."""

import shutil
from pathlib import Path

from engine.errors import Trouble

_LEAST_FREE = 2**20


def ensure_room_in(folder: Path | str) -> None:
    usage = shutil.disk_usage(folder)
    if usage.free < min(_LEAST_FREE, usage.total // 16):
        raise Trouble(f"the disk that holds {folder} is full")
