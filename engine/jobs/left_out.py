"""Keeps and names what a worker did that its commit does not hold."""

import hashlib
import os

import attrs

from engine.gate.context import JobContext
from engine.gate.rules import files_adding
from engine.journal.events import AttemptSaved
from engine.journal.failures import Failure
from engine.text import listing
from engine.workspace.archive import masked_patch_name, without_hunk_titles
from engine.workspace.snapshot import MOST_MEGABYTES_IN_A_CHANGE, MOST_MEGABYTES_IN_A_FILE
from engine.workspace.work import LeftOut, Work

_LIMITS = f"{MOST_MEGABYTES_IN_A_FILE} MiB for a file and {MOST_MEGABYTES_IN_A_CHANGE} MiB in all"


async def keep_what_is_left_out(context: JobContext, task: str, work: Work) -> None:
    warn = context.recorder.warn
    left_out = work.left_out
    if left_out and left_out.kept:
        patch = await _keep_patch(context, left_out)
        warn(
            f"The worker of {task} wrote files that are ignored, made by `setup` or in a "
            f"submodule, so they are not delivered: {listing(left_out.kept)}. "
            f"The run's folder has them in {patch}"
        )
    lost = [*work.too_large, *(left_out.too_large if left_out else ())]
    for side in work.side_work:
        if side.patch is None:
            lost += side.paths
            continue
        masked = context.gateway.mask(without_hunk_titles(side.patch))
        # Not the id that the worker chose, which would mark a commit of that id as withheld.
        name = hashlib.sha256(masked.encode()).hexdigest()[:40]
        context.archive.keep_patch(name, masked)
        warn(
            f"The worker of {task} left work in a stash or on another branch, so it is not "
            f"delivered: {listing(side.paths)}. "
            f"The run's folder has it in {masked_patch_name(name)}"
        )
    if lost:
        why = "that git refuses, or that are too large to keep"
        warn(f"The worker of {task} left files {why}: {listing(lost)}")
    if work.has_merged:
        warn(
            f"The worker of {task} merged other commits in, but its work is one commit with one "
            "parent. Git will not count them as merged, and their conflicts will come back. "
            "For a real merge: engine revise DIR --merge REF"
        )


async def _keep_patch(context: JobContext, left_out: LeftOut) -> str:
    store, gateway = context.store, context.gateway
    old = await store.commit(left_out.old, None, "As checked out", dated=False)
    new = await store.commit(left_out.new, old, "Left out", dated=False)
    secrets = map(os.fsencode, gateway.secrets)
    # A binary patch is compressed, so nothing in it could be masked.
    leaks = await files_adding(store, await store.changes(old, new), secrets)
    await context.archive.keep_masked(new, old, gateway.mask, binary=not leaks)
    return masked_patch_name(new)


def size_failure(saved: AttemptSaved) -> Failure | None:
    if not saved.too_large:
        return None
    reason = f"a change may have {_LIMITS}, and these do not fit: {listing(saved.too_large, 20)}"
    advice = "They were removed. Do without them, or have git ignore what is only scratch."
    return Failure("file_too_large", reason, f"{reason}\n{advice}", reason)


def with_advice(failure: Failure | None, saved: AttemptSaved) -> Failure | None:
    """Tell the worker of the files that the gate never saw, which may be why it failed."""
    if failure is None or not saved.left_out:
        return failure
    advice = (
        f"These files of yours were left out of the change: {listing(saved.left_out, 20)}. "
        "A file that git ignores is taken only after `git add -f`. An edit in a submodule never "
        "is, nor a stash, another branch, a new file in `node_modules` or one that `setup` makes."
    )
    return attrs.evolve(failure, feedback=f"{failure.feedback or failure.reason}\n\n{advice}")
