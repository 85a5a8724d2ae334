"""The `search` tool. A pattern can take for ever, so `git grep` matches it in the sandbox."""

import os

import trio

from sandbox import open_helpers
from workers.tools.base import ToolContext, tool
from workers.tools.hits import Hits
from workers.tools.results import ToolError
from workers.tools.shell import as_argument
from workers.tools.temporary import FOLDER, name_in_temporary

_SECONDS = 30
_MAX_CONTEXT = 100
_MAX_LINE_BYTES = 32 * 2**20
_MAX_ERROR = 2000
_GREP = (
    *("git", "--literal-pathspecs", "grep", "--no-index", "--no-color"),
    *("--line-number", "--column", "--null", "-I", "--perl-regexp"),
)
# Given a name and a command. Git would take a missing file for one without matches.
_IN_TEMPORARY = 'cd "$TMPDIR" && ls -d -- "$1" >/dev/null || exit 2; shift; exec "$@"'


@tool(
    "Find the lines that match a regular expression, as path:line:text. Long lines are clipped "
    "around the match.",
    required=("pattern",),
    pattern=("string", "A Perl-style regular expression. Start it with (?i) to ignore case."),
    path=("string", "A file or folder. Default: all files that git does not ignore."),
    context=("integer", "Lines to show before and after each match, grouped by file. Default: 0."),
)
async def search(ctx: ToolContext, pattern: str, path: str = ".", context: int = 0) -> str:
    if not 0 <= context <= _MAX_CONTEXT:
        raise ToolError(f"`context` must be from 0 to {_MAX_CONTEXT}")
    argv = [*_GREP, f"--context={context}", "-e", as_argument("pattern", pattern)]
    name = name_in_temporary(path)
    if name is None:
        argv += _scope_in_checkout(ctx, path)
    else:
        # A command's output may well hold a NUL.
        argv = ["sh", "-c", _IN_TEMPORARY, "sh", name, *argv, "--text", "--", name]
    hits = Hits(ctx, prefix="" if name is None else f"{FOLDER}/", grouped=context > 0)
    with trio.move_on_after(_SECONDS):
        await _grep(ctx, argv, hits)
        return await hits.report()
    raise ToolError("the search took too long; use a simpler pattern or a narrower path")


def _scope_in_checkout(ctx: ToolContext, path: str) -> list[str]:
    with ctx.checkout.locate(path) as entry:
        os.stat(entry.name, dir_fd=entry.folder, follow_symlinks=False)
    return ["--exclude-standard", "--", "."] if entry.path == "." else ["--", entry.path]


async def _grep(ctx: ToolContext, argv: list[str], hits: Hits) -> None:
    """Hand git's lines to `hits` as they come, until it is full."""
    errors = bytearray()
    errors_ended = trio.Event()

    async def keep_errors(stream: trio.abc.ReceiveStream) -> None:
        async for chunk in stream:
            errors.extend(chunk)
            del errors[_MAX_ERROR + ctx.cutter.margin :]
        errors_ended.set()

    async with ctx.box.spawn(argv) as process, open_helpers() as helpers:
        helpers.start_soon(keep_errors, process.stderr)
        unended = bytearray()
        async for chunk in process.stdout:
            del unended[_MAX_LINE_BYTES:]
            unended += chunk
            if b"\n" not in chunk:
                continue
            *records, unended = unended.split(b"\n")
            for record in records:
                hits.add(record)
                if hits.is_full:
                    return
        status = await process.wait()
        await errors_ended.wait()
    if status not in (0, 1):
        said = ctx.cutter.head(errors.decode(errors="replace"), _MAX_ERROR)
        raise ToolError(f"the search failed: {said.strip()}")
