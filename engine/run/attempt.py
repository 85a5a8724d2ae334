"""One attempt: a worker's session, a commit of what it left, and the gate."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import attrs
import trio

from engine.briefing.facts import Briefing
from engine.briefing.sections import Room, for_worker
from engine.errors import MACHINE_FAULTS, Trouble
from engine.files import file_name
from engine.gate.gate import run_gate
from engine.gate.prompts import render
from engine.gate.rules import files_adding
from engine.gate.subject import Ruling, Subject
from engine.run.codec import plain
from engine.run.events import AttemptSaved, CheckEnded
from engine.run.sessions import fit_for, ruling_for, run_session
from engine.run.site import Site
from engine.text import one_line, tail
from engine.workspace.checkout import Checkout
from missions import Task
from sandbox import Box
from workers import Outcome

_GAVE_UP = re.compile(r"\A\W*CANNOT DO:(.*)|^CANNOT DO:([^\n]*)\s*\Z", re.DOTALL | re.MULTILINE)
_MESSAGE_KEPT = 3000


@attrs.frozen(kw_only=True)
class Order:
    """All that an attempt is told."""

    task: Task
    onto: str  # the parent of its commit
    subject: Subject  # for the gate; its commit is the one that the worker starts from
    briefing: Briefing
    feedback: str = ""
    baseline: Sequence[CheckEnded] = ()  # the failures
    said: Sequence[str] = ()
    history: Path | None = None
    resumed: bool = False


async def run_attempt(site: Site, order: Order, place: Path) -> Ruling:
    task, subject, part = order.task, order.subject, site.cast.worker_for(order.task)
    checkout = await site.workspace.create(subject.commit, subject.setup, place)
    checkout = await fit_for(site, part, checkout)
    system = render("worker-system", part=part)
    prompt = await _prompt(site, order, checkout, system)
    checkout.mark_ready(subject.commit)
    outcome, tree = Outcome("aborted"), None

    async def read_work(box: Box, ended: Outcome) -> None:
        nonlocal outcome, tree
        with suppress(*MACHINE_FAULTS):  # `save_work` tries again, in a sandbox of its own
            outcome, tree = ended, await site.workspace.work_in(checkout, box)

    try:
        _, outcome = await run_session(
            site,
            part,
            checkout,
            task=task.id,
            attempt=subject.attempt,
            system=system,
            prompt=prompt,
            env={} if task.item is None else {"ENGINE_ITEM": task.item},
            history=order.history,
            messages=order.said if order.history and order.history.exists() else (),
            afterwards=read_work,
        )
        if outcome.status != "completed":
            site.workspace.ensure_room()
    finally:
        with trio.CancelScope(shield=True):
            saved = await save_work(site, task, order.onto, checkout, outcome, tree)
    if stop := ruling_for(part, outcome):
        return stop
    if why := _gave_up(site, outcome):
        return Ruling("failed", f"the worker says that it cannot be done: {why}", final=True)
    if not saved.finished:
        reason = f"the worker did not finish: {site.gateway.mask(outcome.reason)}"
        return Ruling("failed", one_line(reason, 600), reason)
    return await run_gate(site, attrs.evolve(subject, commit=saved.commit, worker=saved.worker))


def place_of(site: Site, task: Task) -> Path:
    """The same in every engine that runs the task here, so that the next one can salvage it."""
    return site.workspace.kept / file_name(task.id)


async def save_work(
    site: Site, task: Task, onto: str, checkout: Checkout, outcome: Outcome, tree: str | None = None
) -> AttemptSaved:
    """Commit a worker's files. The checkout goes only once the commit is safe."""
    store = site.store
    try:
        tree = tree or await site.workspace.work_in(checkout)
        commit = await store.commit(tree, onto, commit_message(site, task))
        if not (withheld := await withhold_if_secret(site, commit, onto)):
            await site.archive.keep(commit, onto)
        saved = AttemptSaved(
            task=task.id,
            commit=commit,
            finished=outcome.status == "completed" and not _gave_up(site, outcome),
            worker={
                "exit": outcome.exit_code or 0,
                "turns": outcome.turns,
                "usage": plain(outcome.usage),
            },
            withheld=withheld,
            last_message=tail(site.gateway.mask(outcome.text).strip(), _MESSAGE_KEPT),
        )
        await site.recorder.record(saved)
    except MACHINE_FAULTS as error:
        raise Trouble(
            f"the worker's files could not be committed ({error}). They are kept in "
            f"{checkout.folder}; mend the cause and resume"
        ) from error
    await site.workspace.spares.take_back(checkout.place, settled=outcome.status != "aborted")
    return saved


async def withhold_if_secret(site: Site, commit: str, parent: str) -> bool:
    """Of a commit that adds a secret, the run's folder gets only a masked patch."""
    store, secrets = site.store, [os.fsencode(secret) for secret in site.gateway.secrets]
    if not secrets or not await files_adding(store, await store.changes(parent, commit), secrets):
        return False
    await site.archive.keep_masked(commit, parent, site.gateway.mask)
    return True


def commit_message(site: Site, task: Task) -> str:
    """From the task alone: judges can read it, and must not hear from the worker."""
    prompt = site.gateway.mask(task.prompt.strip())
    title = one_line(prompt.partition("\n")[0], 72)
    body = "" if title == prompt else f"{prompt[:4000]}\n\n"
    return f"{title}\n\n{body}Engine-Run: {site.run}\nEngine-Task: {one_line(task.id)}\n"


def _gave_up(site: Site, outcome: Outcome) -> str | None:
    found = _GAVE_UP.search(site.gateway.mask(outcome.text))
    if outcome.status != "completed" or not found:
        return None
    return one_line(found[1] or found[2] or "", 600) or "no reason given"


async def _prompt(site: Site, order: Order, checkout: Checkout, system: str) -> str:
    part, subject = site.cast.worker_for(order.task), order.subject
    write = partial(
        render,
        "worker",
        # A command gets no system prompt.
        instructions=part.instructions if part.agent.backend == "command" else "",
        goal=site.mission.goal,
        prompt=order.task.prompt,
        said=order.said,
        workdir=site.mission.workdir,
        checks=[duty.check for duty in subject.duties],
        partial=subject.partial,
        paths=subject.paths,
        protected=site.protected,
        tests=subject.tests,
        baseline=order.baseline,
        setup_fault=checkout.setup_fault,
        feedback=order.feedback,
        resumed=order.resumed,
    )
    room = await Room.beside(site, part, system + write(sections={}))
    return write(sections=await for_worker(site, part, room, order.briefing, subject))
