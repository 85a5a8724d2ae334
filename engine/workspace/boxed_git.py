"""Git for a folder that untrusted code wrote: in a sandbox, on a repository of its own."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from engine.errors import Trouble
from engine.workspace.git import ISOLATED, Git
from engine.workspace.store import Store, lay_out
from sandbox import Policy, Sandbox

DEADLINE = 600


@asynccontextmanager
async def boxed_git(
    store: Store, sandbox: Sandbox, folder: Path, git_dir: Path, index: Path | None
) -> AsyncIterator[Git]:
    """The repository is made at `git_dir`. It borrows the store's objects, and copies `index`."""
    lay_out(git_dir, store.object_format, bare=False)
    (git_dir / "objects/info/alternates").write_text(f"{store.objects}\n")
    if index:
        shutil.copy2(index, git_dir / "index")
    policy = Policy(workspace=folder, read=(store.objects,), write=(git_dir,), programs=("git",))
    with trio.move_on_after(DEADLINE) as timer:
        async with sandbox.open(policy) as box:
            yield Git(
                {**ISOLATED, "GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(box.root)}, box=box
            )
    if timer.cancelled_caught:
        raise Trouble(f"git took over {DEADLINE // 60} minutes for the files in {folder}")
