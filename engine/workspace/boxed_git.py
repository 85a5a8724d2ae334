"""Git for a folder that untrusted code wrote: in a sandbox, on a repository of its own."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from engine.errors import Trouble
from engine.workspace.git import ISOLATED, Git
from engine.workspace.store import Store
from sandbox import Box, Policy, Sandbox

DEADLINE = 600


@asynccontextmanager
async def open_git_box(store: Store, sandbox: Sandbox, folder: Path) -> AsyncIterator[Box]:
    with store.scratch() as home:
        policy = Policy(workspace=folder, home=home, read=(store.objects,), programs=("git",))
        async with sandbox.open(policy) as box:
            yield box


@asynccontextmanager
async def boxed_git(store: Store, box: Box, index: Path | None) -> AsyncIterator[Git]:
    """The box's new HOME becomes the repository, with the store's objects and a copy of `index`."""
    store.lend_to(box.host_home)
    if index:
        shutil.copy2(index, box.host_home / "index")
    with trio.move_on_after(DEADLINE) as timer:
        yield Git({**ISOLATED, "GIT_DIR": str(box.home), "GIT_WORK_TREE": str(box.root)}, box=box)
    if timer.cancelled_caught:
        folder = box.policy.workspace
        raise Trouble(f"git took over {DEADLINE // 60} minutes for the files in {folder}")
