"""One attempt: a worker's session, a commit of what it left, and the gate."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import attrs
import trio

from engine.agents.prompts import render
from engine.agents.sessions import hide_agent_settings, outside_failure
from engine.briefing.facts import Briefing
from engine.errors import MACHINE_FAULTS, Trouble
from engine.files import file_name
from engine.gate.context import JobContext
from engine.gate.criteria import mission_criteria, task_criteria
from engine.gate.findings import for_a_prompt
from engine.gate.gate import run_gate
from engine.gate.input import GateInput
from engine.gate.rules import files_adding
from engine.jobs.conflicts import show_conflicts, unresolved_conflicts
from engine.jobs.last_message import own_failure, question_in
from engine.jobs.left_out import keep_what_is_left_out, size_failure, with_advice
from engine.journal.codec import plain
from engine.journal.events import AttemptSaved, CheckEnded
from engine.journal.failures import Failure
from engine.journal.question import Question
from engine.text import Mask, one_line, tail, title_of_prompt
from engine.workspace.checkout import Checkout
from engine.workspace.workspace import Workspace
from missions import Task
from workers import Outcome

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
    questions: Sequence[Question] = ()  # those that `said` answers
    questions_left: int | None = None  # None for a worker without `ask`
    history: Path | None = None
    resumed: bool = False
    conflicts: tuple[str, ...] = ()  # files of the commit that the worker starts from


async def run_attempt(context: JobContext, spec: AttemptSpec, place: Path) -> Failure | None:
    """Run the worker in a checkout at `place`, commit its files, and gate that commit."""
    task, gate, workspace = spec.task, spec.gate, context.workspace
    worker = context.roles.worker_for(task, gate.attempt)
    checkout = await workspace.create(gate.commit, gate.setup, place)
    if context.mission.dependencies.update:
        checkout = await workspace.without_layers(checkout)
    checkout = await hide_agent_settings(workspace, worker, checkout)
    checkout = attrs.evolve(checkout, conflicts=spec.conflicts)
    if advice := await show_conflicts(workspace.store, checkout, spec.onto):
        spec = attrs.evolve(spec, feedback=f"{spec.feedback}\n\n{advice}".strip())
    system = render("worker-system", role=worker, may_ask=bool(spec.questions_left))
    prompt = await _prompt(context, spec, checkout, system)
    checkout.mark_ready(gate.commit)
    has_history = spec.history is not None and spec.history.exists()
    outcome = Outcome("aborted")
    try:
        _, outcome = await context.sessions.run(
            worker,
            checkout,
            task=task.id,
            attempt=gate.attempt,
            system=system,
            prompt=prompt,
            env={} if task.item is None else {"ENGINE_ITEM": task.item},
            history=spec.history,
            messages=_told(spec) if has_history else (),  # or the prompt has them
            may_ask=bool(spec.questions_left),
            answered=sum(question.attempt == gate.attempt for question in spec.questions),
        )
        if outcome.status != "completed":
            workspace.ensure_room()
    finally:
        with trio.CancelScope(shield=True):
            saved = await save_work(
                context, task, spec.onto, checkout, outcome, spec.questions_left
            )
    mask = context.gateway.mask
    failure = outside_failure(worker, outcome) or own_failure(outcome, mask, spec.questions_left)
    if failure := failure or size_failure(saved):
        return failure
    gate = attrs.evolve(gate, commit=saved.commit, worker=saved.worker, unresolved=saved.unresolved)
    said_meanwhile = [text for text in spec.said if text not in gate.messages]
    gate = attrs.evolve(gate, messages=(*gate.messages, *said_meanwhile))
    return with_advice(await run_gate(context, gate), saved)


def place_of(workspace: Workspace, task: Task) -> Path:
    """Return where a task's checkout lies. It is fixed, so that a later engine can salvage it."""
    return workspace.task_dir / file_name(task.id)


async def save_work(
    context: JobContext,
    task: Task,
    onto: str,
    checkout: Checkout,
    outcome: Outcome,
    questions_left: int | None = None,
) -> AttemptSaved:
    """Commit a worker's files. The checkout goes only once the commit is safe."""
    store, mask = context.store, context.gateway.mask
    try:
        work = await context.workspace.read_work(checkout, onto)
        await keep_what_is_left_out(context, task.id, work)
        commit = await store.commit(work.tree, onto, commit_message(context.run, task, mask))
        if not (withheld := await withhold_if_secret(context, commit, onto)):
            await context.archive.keep(commit, onto)
        saved = AttemptSaved(
            task=task.id,
            commit=commit,
            finished=own_failure(outcome, mask, questions_left) is None and not work.too_large,
            worker={
                "exit": outcome.exit_code or 0,
                "turns": outcome.turns,
                "usage": plain(outcome.usage),
            },
            withheld=withheld,
            unresolved=await unresolved_conflicts(context.workspace, checkout, onto, work.tree),
            too_large=tuple(work.too_large),
            left_out=work.undelivered,
            last_message=tail(mask(outcome.text).strip(), _MESSAGE_KEPT),
            question=question_in(outcome, mask) if questions_left else "",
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
    """Keep only a masked patch of a commit that adds a secret, and return whether it does."""
    store, secrets = context.store, [os.fsencode(secret) for secret in context.gateway.secrets]
    if not secrets or not await files_adding(store, await store.changes(parent, commit), secrets):
        return False
    await context.archive.keep_masked(commit, parent, context.gateway.mask)
    return True


def commit_message(run: str, task: Task, mask: Mask) -> str:
    """Write a message from the task alone: judges read it, and must not hear from the worker."""
    prompt = mask(task.prompt.strip())
    title = one_line(mask(task.title)) if task.title else title_of_prompt(prompt)
    # A repair's prompt quotes a verdict, which the confirmer must not find in the log.
    # A revision's may quote a CI log, or a comment whose words would close an issue.
    has_body = title != prompt and not task.quotes_others
    body = f"{prompt[:4000]}\n\n" if has_body else ""
    return f"{title}\n\n{body}Engine-Run: {run}\nEngine-Task: {one_line(task.id)}\n"


def _told(spec: AttemptSpec) -> list[str]:
    """Return what a person has said to the task. An answer comes with its question."""
    asked = {question.position: question.text for question in spec.questions}
    return [
        render("answer", question=asked[position], answer=text) if position in asked else text
        for position, text in enumerate(spec.said)
    ]


async def _prompt(context: JobContext, spec: AttemptSpec, checkout: Checkout, system: str) -> str:
    role, gate = context.roles.worker_for(spec.task, spec.gate.attempt), spec.gate
    write = partial(
        render,
        "worker",
        instructions=role.instructions if role.is_command else "",
        goal=context.goal,
        prompt=spec.task.prompt,
        said=_told(spec),
        questions_left=spec.questions_left,
        set_aside=spec.briefing.set_aside,
        workdir=context.mission.workdir,
        checks=[bound.check for bound in gate.checks],
        criteria=task_criteria(context.mission, spec.task),
        mission_criteria=mission_criteria(context.mission),
        needs_fail_to_pass="fail_to_pass" in context.mission.require,
        findings=for_a_prompt(gate.earlier_findings),
        partial=gate.partial,
        paths=gate.paths,
        protected=context.protected,
        tests=gate.tests,
        baseline=spec.baseline,
        passing=spec.briefing.check_seconds.keys() - {check.name for check in spec.baseline},
        setup_fault=checkout.setup_fault,
        feedback=spec.feedback,
        resumed=spec.resumed,
    )
    sections = await context.briefer.for_worker(
        role,
        spec.briefing,
        needed=system + write(sections={}),
        attempt=gate.attempt,
        parent=gate.parent,
        start=gate.commit,
        setup=gate.setup,
        checks=gate.checks,
    )
    return write(sections=sections)
