"""Running git, on the host or inside a sandbox."""

import functools
import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import attrs
import trio

from engine.errors import Refusal, Trouble
from sandbox import Box

# No configuration of the user's or the machine's reaches the engine's own repositories.
ISOLATED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
}
_QUIET = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
_LARGEST_LISTING = 256 * 2**20
# Each holds half a dozen descriptors, and a hundred tasks may want one in the same instant.
_MOST_AT_ONCE = 32
_TURNS = trio.lowlevel.RunVar[trio.Semaphore]("git")


class GitError(Trouble):
    def __init__(self, command: str, stderr: bytes) -> None:
        self.stderr = stderr.decode(errors="replace").strip()
        # Whole lines, since the text is not masked yet and a cut could leave part of a secret.
        ending = "\n".join(self.stderr.split("\n")[-20:])
        super().__init__(f"git {command} failed: {ending}")


@attrs.frozen
class Git:
    """Runs git with one environment. With a `box` it runs there, in the box's workspace."""

    env: Mapping[str, str]
    cwd: Path | None = None
    box: Box | None = None

    @classmethod
    def isolated(cls, git_dir: Path) -> "Git":
        path = os.environ.get("PATH", os.defpath)
        return cls({**ISOLATED, "PATH": path, "GIT_DIR": str(git_dir)}, cwd=git_dir)

    def with_env(self, **variables: str | Path) -> "Git":
        return attrs.evolve(self, env={**self.env, **{k: str(v) for k, v in variables.items()}})

    def in_work_tree(self, folder: Path, index: Path) -> "Git":
        """Return a git that works in `folder`, which must be one that no worker wrote."""
        return attrs.evolve(self.with_env(GIT_WORK_TREE=folder, GIT_INDEX_FILE=index), cwd=folder)

    async def run(
        self,
        *args: str | Path,
        stdin: bytes | Path = b"",
        stdout: Path | None = None,
        ok: Iterable[int] = (0,),
    ) -> bytes:
        code, output, errors = await self.attempt(*args, stdin=stdin, stdout=stdout)
        if code not in ok:
            raise GitError(str(args[0]), errors)
        return output

    async def line(self, *args: str | Path, stdin: bytes = b"") -> str:
        return os.fsdecode(await self.run(*args, stdin=stdin)).removesuffix("\n")

    async def records(self, *args: str | Path) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(await self.run(*args)).split("\0")[:-1]

    async def attempt(
        self, *args: str | Path, stdin: bytes | Path = b"", stdout: Path | None = None
    ) -> tuple[int, bytes, bytes]:
        argv = ["git", *_QUIET, *map(str, args)]
        if self.box is None:
            _TURNS.set(turns := _TURNS.get(trio.Semaphore(_MOST_AT_ONCE)))
            async with turns:
                return await self._on_host(argv, stdin, stdout)
        done = await self.box.run(
            argv, stdin=stdin, stdout=stdout, env=self.env, limit=_LARGEST_LISTING
        )
        if done.truncated:
            raise Trouble(f"git {args[0]} listed more files than the engine can take")
        return done.exit_code, done.stdout, done.stderr

    async def _on_host(
        self, argv: list[str], stdin: bytes | Path, stdout: Path | None
    ) -> tuple[int, bytes, bytes]:
        with ExitStack() as files:
            streams: dict[str, Any] = {"stdin": stdin or subprocess.DEVNULL, "capture_stdout": True}
            if isinstance(stdin, Path):
                streams["stdin"] = files.enter_context(stdin.open("rb"))
            if stdout:
                streams |= {
                    "stdout": files.enter_context(stdout.open("wb")),
                    "capture_stdout": False,
                }
            done = await trio.run_process(
                argv,
                executable=_program(self.env.get("PATH", os.defpath)),
                env=self.env,
                cwd=self.cwd,
                # Ctrl-C is the engine's to handle, so git must not get it from the terminal.
                start_new_session=True,
                capture_stderr=True,
                check=False,
                **streams,
            )
        return done.returncode, done.stdout or b"", done.stderr


@functools.cache
def _program(path: str) -> str:
    """A version manager's shim obeys the files around it, which may be a worker's."""
    folders = [folder for folder in path.split(os.pathsep) if Path(folder).name != "shims"]
    if found := shutil.which("git", path=os.pathsep.join(folders)):
        return str(Path(found).absolute())
    raise Refusal(
        "git is not on PATH, or only in a version manager's shims. Install git 2.34 or later."
    )


def terminated(records: Iterable[str]) -> bytes:
    """Input for a command that was given `-z`."""
    return os.fsencode("".join(record + "\0" for record in records))
