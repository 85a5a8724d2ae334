"""One attempt: a worker's session, a commit of what it left, and the gate."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import attrs
import trio

from engine.agents.prompts import render
from engine.agents.sessions import hide_agent_settings, ruling_for, run_session
from engine.briefing.facts import Briefing
from engine.briefing.sections import Room, for_worker
from engine.errors import MACHINE_FAULTS, Trouble
from engine.files import file_name
from engine.gate.context import JobContext
from engine.gate.gate import run_gate
from engine.gate.input import GateInput, Ruling
from engine.gate.rules import files_adding
from engine.journal.codec import plain
from engine.journal.events import AttemptSaved, CheckEnded
from engine.text import one_line, tail
from engine.workspace.checkout import Checkout
from missions import Task
from sandbox import Box
from workers import Outcome

_GAVE_UP = re.compile(r"\A\W*CANNOT DO:(.*)|^CANNOT DO:([^\n]*)\s*\Z", re.DOTALL | re.MULTILINE)
_MESSAGE_KEPT = 3000


@attrs.frozen(kw_only=True)
class AttemptSpec:
    """All that an attempt is told."""

    task: Task
    onto: str  # the parent of its commit
    gate: GateInput  # for the gate; its commit is the one that the worker starts from
    briefing: Briefing
    feedback: str = ""
    baseline: Sequence[CheckEnded] = ()  # the failures
    said: Sequence[str] = ()
    history: Path | None = None
    resumed: bool = False


async def run_attempt(context: JobContext, spec: AttemptSpec, place: Path) -> Ruling:
    task, gate, role = spec.task, spec.gate, context.roles.worker_for(spec.task)
    checkout = await context.workspace.create(gate.commit, gate.setup, place)
    checkout = await hide_agent_settings(context, role, checkout)
    system = render("worker-system", role=role)
    prompt = await _prompt(context, spec, checkout, system)
    checkout.mark_ready(gate.commit)
    outcome, tree = Outcome("aborted"), None

    async def read_work(box: Box, ended: Outcome) -> None:
        nonlocal outcome, tree
        with suppress(*MACHINE_FAULTS):  # `save_work` tries again, in a sandbox of its own
            outcome, tree = ended, await context.workspace.snapshot_changes(checkout, box)

    try:
        _, outcome = await run_session(
            context,
            role,
            checkout,
            task=task.id,
            attempt=gate.attempt,
            system=system,
            prompt=prompt,
            env={} if task.item is None else {"ENGINE_ITEM": task.item},
            history=spec.history,
            messages=spec.said if spec.history and spec.history.exists() else (),
            afterwards=read_work,
        )
        if outcome.status != "completed":
            context.workspace.ensure_room()
    finally:
        with trio.CancelScope(shield=True):
            saved = await save_work(context, task, spec.onto, checkout, outcome, tree)
    if stop := ruling_for(role, outcome):
        return stop
    if why := _gave_up(context, outcome):
        return Ruling("failed", f"the worker says that it cannot be done: {why}", final=True)
    if not saved.finished:
        reason = f"the worker did not finish: {context.gateway.mask(outcome.reason)}"
        return Ruling("failed", one_line(reason, 600), reason)
    return await run_gate(context, attrs.evolve(gate, commit=saved.commit, worker=saved.worker))


def place_of(context: JobContext, task: Task) -> Path:
    """The same in every engine that runs the task here, so that the next one can salvage it."""
    return context.workspace.task_dir / file_name(task.id)


async def save_work(
    context: JobContext,
    task: Task,
    onto: str,
    checkout: Checkout,
    outcome: Outcome,
    tree: str | None = None,
) -> AttemptSaved:
    """Commit a worker's files. The checkout goes only once the commit is safe."""
    store = context.store
    try:
        tree = tree or await context.workspace.snapshot_changes(checkout)
        commit = await store.commit(tree, onto, commit_message(context, task))
        if not (withheld := await withhold_if_secret(context, commit, onto)):
            await context.archive.keep(commit, onto)
        saved = AttemptSaved(
            task=task.id,
            commit=commit,
            finished=outcome.status == "completed" and not _gave_up(context, outcome),
            worker={
                "exit": outcome.exit_code or 0,
                "turns": outcome.turns,
                "usage": plain(outcome.usage),
            },
            withheld=withheld,
            last_message=tail(context.gateway.mask(outcome.text).strip(), _MESSAGE_KEPT),
        )
        await context.recorder.record(saved)
    except MACHINE_FAULTS as error:
        raise Trouble(
            f"the worker's files could not be committed ({error}). They are kept in "
            f"{checkout.folder}; mend the cause and resume"
        ) from error
    await context.workspace.spares.take_back(checkout.place, settled=outcome.status != "aborted")
    return saved


async def withhold_if_secret(context: JobContext, commit: str, parent: str) -> bool:
    """Of a commit that adds a secret, the run's folder gets only a masked patch."""
    store, secrets = context.store, [os.fsencode(secret) for secret in context.gateway.secrets]
    if not secrets or not await files_adding(store, await store.changes(parent, commit), secrets):
        return False
    await context.archive.keep_masked(commit, parent, context.gateway.mask)
    return True


def commit_message(context: JobContext, task: Task) -> str:
    """From the task alone: judges can read it, and must not hear from the worker."""
    prompt = context.gateway.mask(task.prompt.strip())
    title = one_line(prompt.partition("\n")[0], 72)
    body = "" if title == prompt else f"{prompt[:4000]}\n\n"
    return f"{title}\n\n{body}Engine-Run: {context.run}\nEngine-Task: {one_line(task.id)}\n"


def _gave_up(context: JobContext, outcome: Outcome) -> str | None:
    found = _GAVE_UP.search(context.gateway.mask(outcome.text))
    if outcome.status != "completed" or not found:
        return None
    return one_line(found[1] or found[2] or "", 600) or "no reason given"


async def _prompt(context: JobContext, spec: AttemptSpec, checkout: Checkout, system: str) -> str:
    role, gate = context.roles.worker_for(spec.task), spec.gate
    write = partial(
        render,
        "worker",
        # A command gets no system prompt.
        instructions=role.instructions if role.agent.backend == "command" else "",
        goal=context.mission.goal,
        prompt=spec.task.prompt,
        said=spec.said,
        workdir=context.mission.workdir,
        checks=[bound.check for bound in gate.bound_checks],
        partial=gate.partial,
        paths=gate.paths,
        protected=context.protected,
        tests=gate.tests,
        baseline=spec.baseline,
        setup_fault=checkout.setup_fault,
        feedback=spec.feedback,
        resumed=spec.resumed,
    )
    room = await Room.beside(context, role, system + write(sections={}))
    return write(sections=await for_worker(context, role, room, spec.briefing, gate))
