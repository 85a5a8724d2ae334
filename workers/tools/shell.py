"""The tool that runs a command in the sandbox."""

from workers.tools.base import ToolContext, tool
from workers.tools.results import Output, ToolError
from workers.tools.temporary import MAX_KEPT_BYTES

_RUN_SECONDS = 300
_MAX_ARGUMENT = 100_000  # the kernel takes 128 KiB
_BEST_SHELL = 'command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1"'


@tool(
    "Run a command with bash (sh if there is none), and get its output and exit status. Each call "
    "is a new shell in the working folder, with no input. Long output is cut in the middle, and "
    "saved in a file that the result names.",
    required=("command",),
    command=("string", "The command line or script."),
    timeout=("number", f"Seconds after which it is killed. Default: {_RUN_SECONDS}."),
)
async def run(ctx: ToolContext, command: str, timeout: float = _RUN_SECONDS) -> Output:
    if not 0 < timeout <= 10**9:
        raise ToolError("`timeout` must be a positive number of seconds")
    done = await ctx.box.run(
        ["sh", "-c", _BEST_SHELL, "sh", as_argument("command", command)],
        cwd=ctx.workdir,
        env=ctx.env,
        timeout=timeout,
        limit=MAX_KEPT_BYTES,
        cutter=ctx.cutter,
        merge_stderr=True,
    )
    lines = []
    if len(done.stdout) > ctx.max_output:
        lines.append(_start_and_end(ctx, done.stdout, whole=not done.truncated))
        lines.append(_where_kept(await ctx.outputs.keep(done.stdout), whole=not done.truncated))
    elif done.stdout:
        lines.append(done.stdout.decode(errors="replace").removesuffix("\n"))
    if done.timed_out:
        lines.append(f"[timed out after {timeout:g}s, and was killed]")
    else:
        lines.append(f"[exit status {done.exit_code}]")
    return Output("\n".join(lines), failed=done.timed_out or done.exit_code != 0)


def _start_and_end(ctx: ToolContext, output: bytes, *, whole: bool) -> str:
    half = ctx.max_output // 2
    text = output.decode(errors="replace")
    head = ctx.cutter.head(text, len(output[:half].decode(errors="replace")))
    tail = ctx.cutter.tail(text, len(output[-half:].decode(errors="replace")))
    line = head.count("\n") + 1
    amount = f"{len(output) - 2 * half} bytes" if whole else "megabytes"
    gap = f"\n[... {amount} left out, from line {line} ...]\n"
    return head + gap + tail.removesuffix("\n")


def _where_kept(path: str | None, *, whole: bool) -> str:
    if path is None:
        return "[The output could not be saved. To see all of it, send it to a file.]"
    if whole:
        return f"[The whole output is in {path}.]"
    return f"[The first and last {MAX_KEPT_BYTES // 2**21} MiB of the output are in {path}.]"


def as_argument(name: str, text: str) -> str:
    """`text`, if a program can be given it. Raises ToolError."""
    if "\0" in text:
        raise ToolError(f"`{name}` holds a NUL character")
    if len(text.encode()) > _MAX_ARGUMENT:
        raise ToolError(f"`{name}` is too long; put it in a file")
    return text
