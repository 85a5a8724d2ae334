"""Copying folders that hold their own address: virtual environments and the like."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

import trio

from engine.errors import Trouble
from sandbox import remove_tree

_LARGEST_TEXT = 2**20


async def copy(source: Path, target: Path) -> None:
    """Copy links as links, keep times, and share blocks where the file system can."""
    flags = ["-a", "--reflink=auto"] if sys.platform == "linux" else ["-RPp"]
    done = await trio.run_process(
        ["cp", *flags, source, target], check=False, capture_stderr=True, start_new_session=True
    )
    if done.returncode:
        first_line = done.stderr.decode(errors="replace").partition("\n")[0]
        raise Trouble(f"cannot copy {source}: {first_line}")


async def discard(path: Path) -> None:
    with trio.CancelScope(shield=True):
        await trio.to_thread.run_sync(remove_tree, path)


def is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def is_way_clear(root: Path, path: str) -> bool:
    """Whether no link or file stands where a folder above `path` should. The host follows none."""
    way = [root / parent for parent in PurePosixPath(path).parents[:-1]]
    return not any(step.is_symlink() or step.is_file() for step in way)


async def transplant(
    donor: Path, root: Path, chosen: Callable[[str], bool], whole: Collection[str]
) -> list[str]:
    """Make the chosen paths under `root` what they are under `donor`. Returns those it copied.

    `chosen` is asked of a folder with a slash at its end. A folder named in `whole` is not looked
    into. Untrusted code wrote `root`, so no link in it is followed.
    """
    for path in await trio.to_thread.run_sync(_choose, root, chosen, whole):
        await discard(root / path)
    copied = []
    for path in await trio.to_thread.run_sync(_choose, donor, chosen, whole):
        if is_way_clear(root, path):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            await discard(root / path)
            await copy(donor / path, root / path)
            copied.append(path)
    return copied


def _choose(root: Path, chosen: Callable[[str], bool], whole: Collection[str]) -> list[str]:
    found, pending = [], [""]
    while pending:
        folder = pending.pop()
        (root / folder).chmod((root / folder).stat().st_mode | 0o700)
        for entry in list(os.scandir(root / folder)):
            path = folder + entry.name
            if entry.is_dir(follow_symlinks=False):
                path += "/"
            if chosen(path):
                found.append(path.rstrip("/"))
            elif path.endswith("/") and entry.name not in whole:
                pending.append(path)
    return found


def mentions(root: Path, place: Path) -> list[str]:
    """The text files and links under `root` that name `place`, as paths from `root`."""
    wanted = os.fsencode(place)
    return [
        os.path.relpath(path, root)
        for path in walk(root)
        if wanted in (content := _content(path)) and b"\0" not in content
    ]


def relocate(root: Path, files: Iterable[str], old: Path, new: Path) -> None:
    """Make the files that `mentions` found name the new place."""
    pattern = re.compile(re.escape(os.fsencode(old)) + rb"(?![\w.-])")
    for path in (root / name for name in files):
        content = pattern.sub(lambda _: os.fsencode(new), _content(path))
        if path.is_symlink():
            path.unlink()
            path.symlink_to(os.fsdecode(content))
        elif path.exists():
            draft = path.with_name(path.name + ".moving")
            with draft.open("xb") as file:
                file.write(content)
            shutil.copystat(path, draft)
            draft.replace(path)
            # Python trusts bytecode whose source has the old time and size.
            for stale in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
                if not stale.parent.is_symlink():
                    stale.unlink()


def walk(root: Path) -> Iterator[Path]:
    """Yield all but the folders."""
    if not root.is_dir():
        yield root
        return
    for folder, folders, files in os.walk(root):
        yield from (Path(folder, name) for name in files)
        yield from (link for name in folders if (link := Path(folder, name)).is_symlink())


def _content(path: Path) -> bytes:
    try:
        if path.is_symlink():
            return os.fsencode(path.readlink())
        small = path.is_file() and path.stat().st_size <= _LARGEST_TEXT
        return path.read_bytes() if small and path.suffix not in (".pyc", ".so") else b""
    except OSError:
        return b""
