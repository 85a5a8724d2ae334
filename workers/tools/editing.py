"""The tools that change files. They run in the engine, confined by `ConfinedFolder`."""

import itertools
import os
import re
from contextlib import AbstractContextManager
from typing import BinaryIO

import trio

from workers.tools.base import ToolContext, tool
from workers.tools.conventions import TextFile
from workers.tools.files import PATH, contents
from workers.tools.nearest import nearest_lines
from workers.tools.paging import numbered_line
from workers.tools.results import ToolError
from workers.tools.temporary import FOLDER, name_in_temporary

_MAX_PLACES = 20  # that an error lists
_MAX_NEAREST_LINES = 40
_NEAREST_WIDTH = 400


@tool(
    "Create a file, or replace all of its text. Missing folders are made. An existing file keeps "
    "its kind of line end.",
    required=("path", "content"),
    writes=True,
    path=PATH,
    content=("string", "The whole new content."),
)
async def write_file(ctx: ToolContext, path: str, content: str) -> str:
    given = content.encode()
    with _open(ctx, path, os.O_RDWR | os.O_CREAT) as file:
        data = await contents(path, file)
        if data in (b"", given):
            data = given
        else:
            data = await trio.to_thread.run_sync(TextFile.of(path, data).rewritten, content)
        _replace(file, data)
    remark = "" if data == given else " It keeps its line ends and BOM; use run to change those."
    return f"Wrote {len(data)} bytes to {path}.{remark}"


@tool(
    "Replace exact text in a file. The file keeps its kind of line end.",
    required=("path", "old", "new"),
    writes=True,
    path=PATH,
    old=("string", "The text to replace, without line numbers. It must occur once."),
    new=("string", "What to put in its place."),
    replace_all=("boolean", "Replace every occurrence, however many. Default: false."),
)
async def edit_file(
    ctx: ToolContext, path: str, old: str, new: str, replace_all: bool = False
) -> str:
    with _open(ctx, path, os.O_RDWR) as file:
        data = await contents(path, file)
        text = TextFile.of(path, data)
        pattern = text.pattern_for(old, any_line_ends=replace_all)
        first = pattern.search(text.body)
        if first is None:
            raise ToolError(await _not_found(ctx, text, old))
        if not replace_all and pattern.search(text.body, first.start() + 1):
            raise ToolError(await trio.to_thread.run_sync(_found_often, text, pattern))
        edited, count = await trio.to_thread.run_sync(text.replaced, pattern, new)
        if edited == data and old != new:
            raise ToolError(f"{path} keeps its line ends and BOM; use run to change those")
        _replace(file, edited)
    if replace_all:
        return f"Edited {path} in {count} {'place' if count == 1 else 'places'}."
    return f"Edited {path}."


def _open(ctx: ToolContext, path: str, flags: int) -> AbstractContextManager[BinaryIO]:
    if name_in_temporary(path) is not None:
        raise ToolError(f"only run can write in {FOLDER}")
    return ctx.checkout.open(path, flags)


def _replace(file: BinaryIO, data: bytes) -> None:
    """Write in place, so that the file keeps its mode, its owner and its links."""
    file.seek(0)
    file.write(data)
    file.truncate()


def _found_often(text: TextFile, pattern: re.Pattern[bytes]) -> str:
    starts = (match.start() for match in pattern.finditer(text.body))
    listed = list(itertools.islice(starts, _MAX_PLACES))
    count = len(listed) + sum(1 for _ in starts)
    numbers = [text.body.count(b"\n", 0, start) + 1 for start in listed]
    lines = ", ".join(map(str, dict.fromkeys(numbers)))
    if count == 1:
        return f"`old` overlaps itself in {text.path}, at line {lines}; include more around it"
    more = " and later" if count > len(listed) else ""
    return (
        f"`old` is in {text.path} {count} times, at lines {lines}{more}; include more of its "
        "surroundings, or set replace_all"
    )


async def _not_found(ctx: ToolContext, text: TextFile, old: str) -> str:
    fault = f"`old` is not in {text.path}"
    if not text.is_utf8 and not old.isascii():
        return f"{fault}, which is not UTF-8; give ASCII alone in `old`, or change it with run"
    whole = text.body.decode(errors="replace")
    lines = whole.split("\n")
    nearest = await trio.to_thread.run_sync(nearest_lines, lines, old)
    if not nearest:
        return f"{fault}, and nothing there is like it; read the file, and copy the text exactly"
    fitting = min(_MAX_NEAREST_LINES, ctx.max_output // _NEAREST_WIDTH)
    indexes = nearest[:fitting]
    position = sum(len(line) + 1 for line in lines[: indexes.start])
    bounds = []
    for index in indexes:
        bounds.append((position, position + min(len(lines[index]), _NEAREST_WIDTH)))
        position += len(lines[index]) + 1
    shown = map(numbered_line, itertools.count(indexes.start + 1), ctx.cutter.parts(whole, bounds))
    return "\n".join([f"{fault}. The nearest match, with line numbers:", *shown])
