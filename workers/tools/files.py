"""The tools that read and write files. They run in the engine, confined by `Checkout`."""

from __future__ import annotations

import fnmatch
import io
import itertools
import os
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import BinaryIO

import trio

from workers.attachments import MAX_IMAGE, Attachment, media_type_of
from workers.tokens import before_cut
from workers.tools.base import Output, Place, tool
from workers.tools.checkout import Checkout
from workers.tools.errors import ToolError

_SMALL_FILE = 256 * 1024  # reading this much costs less than handing it to a thread
_MAX_FILE = 32 * 2**20
_MAX_LISTED = 500
_UNLISTED_FOLDERS = {".git", "node_modules", "__pycache__"}
_MARKS_OF_GENERATED_FOLDERS = {"CACHEDIR.TAG", "pyvenv.cfg"}
_PATH = ("string", "Relative to the top of the checkout.")


@tool(
    "Read a text file, an image or a PDF. A long text comes in parts.",
    required=("path",),
    path=_PATH,
    offset=("integer", "The first line to read, from 1."),
    limit=("integer", "How many lines to read."),
)
async def read_file(place: Place, path: str, offset: int = 1, limit: int = 2000) -> str | Output:
    if offset < 0 or limit < 1:
        raise ToolError("`offset` and `limit` count from 1")
    with place.checkout.open(path, os.O_RDONLY) as file:
        data = await _contents(path, file)
    if kind := media_type_of(data):
        return _shown(place, Attachment(PurePosixPath(path).name, kind, data))
    if b"\0" in data[:8192]:
        raise ToolError(f"{path} is binary ({len(data)} bytes); inspect it with run")
    if len(data) <= _SMALL_FILE:
        return _excerpt(data, max(offset, 1), limit, place.max_output)
    return await trio.to_thread.run_sync(_excerpt, data, max(offset, 1), limit, place.max_output)


@tool(
    "Create a file, or replace all of it. Missing folders are made.",
    required=("path", "content"),
    writes=True,
    path=_PATH,
    content=("string", "The whole new content."),
)
async def write_file(place: Place, path: str, content: str) -> str:
    data = content.encode()
    with place.checkout.open(path, os.O_RDWR | os.O_CREAT) as file:
        _replace(file, data)
    return f"Wrote {len(data)} bytes to {path}."


@tool(
    "Replace one passage of a file.",
    required=("path", "old", "new"),
    writes=True,
    path=_PATH,
    old=("string", "The exact text to replace. It must occur once."),
    new=("string", "What to put in its place."),
)
async def edit_file(place: Place, path: str, old: str, new: str) -> str:
    if not old:
        raise ToolError("`old` is empty; use write_file to create a file")
    # Working on bytes leaves the rest of the file as it was, whatever its encoding.
    before, after = old.encode(), new.encode()
    with place.checkout.open(path, os.O_RDWR) as file:
        data = await _contents(path, file)
        if before not in data and b"\r\n" in data:
            before, after = (
                text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (before, after)
            )
        first = data.find(before)
        if first < 0:
            raise ToolError(f"`old` is not in {path}; read the file, and copy the text exactly")
        if data.find(before, first + 1) >= 0:
            raise ToolError(f"`old` is in {path} more than once; include more of its surroundings")
        _replace(file, data.replace(before, after))
    return f"Edited {path}."


@tool(
    "List files, leaving out dependency and cache folders.",
    pattern=("string", "A folder, or a glob such as *.py or src/**/test_*. Default: all files."),
)
async def list_files(place: Place, pattern: str = "") -> str:
    wanted = PurePosixPath(pattern)
    if wanted.is_relative_to(place.checkout.inside):
        wanted = wanted.relative_to(place.checkout.inside)
    if wanted.is_absolute() or ".." in wanted.parts:
        raise ToolError(f"{pattern} leads outside the checkout")

    def find() -> list[str]:
        matching = (path for path in _all_files(place.checkout) if _matches(path, wanted.parts))
        return list(itertools.islice(matching, _MAX_LISTED + 1))

    paths = await trio.to_thread.run_sync(find)
    lengths = itertools.accumulate(len(path) + 1 for path in paths[:_MAX_LISTED])
    if (fitting := sum(length <= place.max_output for length in lengths)) < len(paths):
        paths[fitting:] = ["[There are more. Give a narrower pattern.]"]
    return "\n".join(paths) or "No files match."


def _shown(place: Place, file: Attachment) -> Output:
    what = f"{file.name} is {file.media_type} ({len(file.data)} bytes)"
    if not place.audience.can_see(file):
        raise ToolError(f"{what}, which cannot be shown to you; inspect it with run")
    if len(file.data) > MAX_IMAGE:
        raise ToolError(f"{what}, which is too large to show; make a smaller copy with run")
    return Output(f"{what}, and is attached.", (file,))


async def _contents(path: str, file: BinaryIO) -> bytes:
    size = os.fstat(file.fileno()).st_size
    if size > _MAX_FILE:
        raise ToolError(f"{path} is too large ({size} bytes); use search or run")
    if size <= _SMALL_FILE:
        return file.read(size)
    return await trio.to_thread.run_sync(file.read, size)


def _replace(file: BinaryIO, data: bytes) -> None:
    file.seek(0)
    file.write(data)
    file.truncate()


def _excerpt(data: bytes, first: int, limit: int, most: int) -> str:
    total = data.count(b"\n") + (not data.endswith(b"\n"))
    if not data:
        return "[The file is empty.]"
    if first > total:
        raise ToolError(f"the file has only {total} lines")
    kept = bytearray()
    last = first - 1
    for line in itertools.islice(io.BytesIO(data), last, min(last + limit, total)):
        if kept and len(kept) + len(line) > most:
            break
        kept += line
        last += 1
    text = kept[:most].decode(errors="replace")
    if len(kept) > most:
        text = before_cut(text) + f"\n[Line {last} is cut here. Read the rest of it with run.]"
    if last < total:
        text += f"\n[Lines {first} to {last} of {total}. Go on with offset={last + 1}.]"
    return text


def _all_files(checkout: Checkout) -> Iterator[str]:
    with checkout.locate(".") as top:
        try:
            for folder, folders, files, descriptor in os.fwalk(".", dir_fd=top.folder):
                trio.from_thread.check_cancelled()
                if folder != "." and _MARKS_OF_GENERATED_FOLDERS.intersection(files):
                    folders.clear()
                    continue
                folders[:] = sorted(set(folders) - _UNLISTED_FOLDERS)
                with os.scandir(descriptor) as entries:
                    links = {entry.name for entry in entries if entry.is_symlink()}
                for name in sorted(links.union(files)):
                    yield f"{folder}/{name}".removeprefix("./")
        except RecursionError:
            raise ToolError("the checkout's folders are nested too deeply to list") from None


def _matches(path: str, globs: tuple[str, ...]) -> bool:
    """As in .gitignore: a folder matches all in it, and a lone name matches at any depth."""
    names = path.split("/")
    reached = {0}  # how many names the globs so far can have used up
    for glob in ("**", *globs) if len(globs) == 1 else globs:
        if glob == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {
                n + 1 for n in reached if n < len(names) and fnmatch.fnmatchcase(names[n], glob)
            }
        if not reached:
            return False
    return True
