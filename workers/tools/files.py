"""The tools that read and list files. They run in the engine, confined by `ConfinedFolder`."""

import fnmatch
import functools
import itertools
import os
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import BinaryIO

import trio

from workers.attachments import MAX_IMAGE, Attachment, media_type_of
from workers.tools.base import ToolContext, tool
from workers.tools.confined import ConfinedFolder
from workers.tools.conventions import is_binary
from workers.tools.paging import Page
from workers.tools.results import Output, ToolError
from workers.tools.temporary import name_in_temporary, read_temporary

_SMALL_FILE = 256 * 1024  # reading this much costs less than handing it to a thread
_MAX_FILE = 32 * 2**20
_MAX_LISTED = 500
_UNLISTED_FOLDERS = {".git", "node_modules", "__pycache__"}
_MARKS_OF_GENERATED_FOLDERS = {"CACHEDIR.TAG", "pyvenv.cfg"}
_DEFAULT_LINES = 2000
PATH = ("string", "Relative to the top of the checkout.")


@tool(
    "Read a text file, an image or a PDF. A long text comes in parts.",
    required=("path",),
    path=PATH,
    offset=("integer", "The first line to read, from 1."),
    limit=("integer", f"How many lines to read. Default: {_DEFAULT_LINES}."),
    line_numbers=("boolean", "Put its number and a tab before each line. Default: false."),
)
async def read_file(
    ctx: ToolContext,
    path: str,
    offset: int = 1,
    limit: int = _DEFAULT_LINES,
    line_numbers: bool = False,
) -> str | Output:
    if offset < 0 or limit < 1:
        raise ToolError("`offset` and `limit` count from 1")
    data = await read_bytes(ctx, path)
    kind = media_type_of(data)
    if kind:
        return _shown(ctx, Attachment(PurePosixPath(path).name, kind, data))
    # A command's output may well hold a NUL.
    if is_binary(data) and name_in_temporary(path) is None:
        raise ToolError(f"{path} is binary or UTF-16 ({len(data)} bytes); inspect it with run")
    if not data:
        return "[The file is empty.]"
    choose = functools.partial(Page.of, data, max(offset, 1), limit, ctx.max_output, line_numbers)
    page = choose() if len(data) <= _SMALL_FILE else await trio.to_thread.run_sync(choose)
    return page.shown(ctx.cutter)


@tool(
    "List files, leaving out dependency and cache folders.",
    pattern=("string", "A folder, or a glob such as *.py or src/**/test_*. Default: all files."),
)
async def list_files(ctx: ToolContext, pattern: str = "") -> str:
    wanted = PurePosixPath(pattern)
    if wanted.is_relative_to(ctx.checkout.inside):
        wanted = wanted.relative_to(ctx.checkout.inside)
    if wanted.is_absolute() or ".." in wanted.parts:
        raise ToolError(f"{pattern} leads outside the checkout")

    def find() -> list[str]:
        matching = (path for path in _all_files(ctx.checkout) if _matches(path, wanted.parts))
        return list(itertools.islice(matching, _MAX_LISTED + 1))

    paths = await trio.to_thread.run_sync(find)
    lengths = itertools.accumulate(len(path) + 1 for path in paths[:_MAX_LISTED])
    if (fitting := sum(length <= ctx.max_output for length in lengths)) < len(paths):
        paths[fitting:] = ["[There are more. Give a narrower pattern.]"]
    return "\n".join(paths) or "No files match."


def _shown(ctx: ToolContext, file: Attachment) -> Output:
    what = f"{file.name} is {file.media_type} ({len(file.data)} bytes)"
    if not ctx.caller.can_see(file):
        raise ToolError(f"{what}, which cannot be shown to you; inspect it with run")
    if file.oversize:
        raise ToolError(f"{what}, but {file.oversize}; make a smaller copy with run")
    if len(file.data) > MAX_IMAGE:  # a PDF too stays in every later request
        raise ToolError(f"{what}, which is too large to show; make a smaller copy with run")
    return Output(f"{what}, and is attached.", (file,))


async def read_bytes(ctx: ToolContext, path: str) -> bytes:
    """All of a file in the checkout or in `$TMPDIR`. Raises ToolError."""
    name = name_in_temporary(path)
    if name is not None:
        return await read_temporary(ctx.box, name, _MAX_FILE)
    with ctx.checkout.open(path, os.O_RDONLY) as file:
        return await contents(path, file)


async def contents(path: str, file: BinaryIO) -> bytes:
    """All of an open file. Raises ToolError for one that is too large."""
    size = os.fstat(file.fileno()).st_size
    if size > _MAX_FILE:
        raise ToolError(f"{path} is too large ({size} bytes); use search or run")
    if size <= _SMALL_FILE:
        return file.read(size)
    return await trio.to_thread.run_sync(file.read, size)


def _all_files(checkout: ConfinedFolder) -> Iterator[str]:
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
