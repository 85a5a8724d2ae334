"""The tools that start a process in the sandbox."""

from __future__ import annotations

import os
import re

from workers.tokens import after_cut, before_cut
from workers.tools.base import Place, tool
from workers.tools.errors import ToolError

_RUN_SECONDS = 300
_SEARCH_SECONDS = 30
_MAX_ARGUMENT = 100_000  # the kernel takes 128 KiB
_GAP = re.compile(r"(\n\[\.\.\. \d+ bytes left out \.\.\.\]\n)")  # as the sandbox marks it
_GREP = ("git", "--literal-pathspecs", "-c", "core.quotePath=off", "grep", "--no-index", "-nIP")


@tool(
    "Run a shell command in the sandbox, and get its output and exit status.",
    required=("command",),
    command=("string", "For sh -c. Each call starts afresh in the working folder."),
    timeout=("number", f"Seconds after which it is killed. Default: {_RUN_SECONDS}."),
)
async def run(place: Place, command: str, timeout: float = _RUN_SECONDS) -> str:
    if not 0 < timeout <= 10**9:
        raise ToolError("`timeout` must be a positive number of seconds")
    done = await place.box.run(
        ["sh", "-c", _argument("command", command)],
        cwd=place.workdir,
        env=place.env,
        timeout=timeout,
        limit=place.max_output,
        merge_stderr=True,
    )
    lines = [output_text(done.stdout).removesuffix("\n")] if done.stdout else []
    if done.truncated:
        lines.append("[To see the part that was left out, send the output to a file.]")
    if done.timed_out:
        raise ToolError("\n".join([*lines, f"[timed out after {timeout:g}s, and was killed]"]))
    report = "\n".join([*lines, f"[exit status {done.exit_code}]"])
    if done.exit_code != 0:
        raise ToolError(report)
    return report


@tool(
    "Find the lines that match a regular expression, as path:line:text.",
    required=("pattern",),
    pattern=("string", "A Perl-style regular expression."),
    path=("string", "A file or folder. Default: all files that git does not ignore."),
)
async def search(place: Place, pattern: str, path: str = ".") -> str:
    with place.checkout.locate(path) as entry:
        os.stat(entry.name, dir_fd=entry.folder, follow_symlinks=False)
    # A pattern can take for ever to match, so it runs where it can be killed.
    scope = ["--exclude-standard"] if entry.path == "." else []
    done = await place.box.run(
        [*_GREP, "--no-color", *scope, "-e", _argument("pattern", pattern), "--", entry.path],
        timeout=_SEARCH_SECONDS,
        limit=place.max_output,
    )
    if done.timed_out:
        raise ToolError("the search took too long; use a simpler pattern or a narrower path")
    if done.exit_code not in (0, 1):
        raise ToolError(f"the search failed: {done.stderr.decode(errors='replace').strip()}")
    found = output_text(done.stdout) or "No lines match."
    return found + ("\n[There are more. Narrow the pattern or the path.]" if done.truncated else "")


def output_text(output: bytes) -> str:
    """Without the words that the sandbox's cut may have split."""
    head, *rest = _GAP.split(output.decode(errors="replace"), maxsplit=1)
    return before_cut(head) + rest[0] + after_cut(rest[1]) if rest else head


def _argument(name: str, text: str) -> str:
    if "\0" in text:
        raise ToolError(f"`{name}` holds a NUL character")
    if len(text.encode()) > _MAX_ARGUMENT:
        raise ToolError(f"`{name}` is too long; put it in a file")
    return text
