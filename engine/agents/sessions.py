"""Runs one role's session in its sandbox, and writes what happens into the journal."""

import os
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path, PurePosixPath

import attrs
import trio

import workers
from engine.agents.roles import ResolvedRole
from engine.errors import Trouble
from engine.gate.context import JobContext
from engine.gate.input import Ruling
from engine.journal import events as e
from engine.text import tail
from engine.workspace.checkout import Checkout
from engine.workspace.copying import discard
from sandbox import Box
from workers import (
    Answer,
    Outcome,
    SessionSpec,
    agent_hidden,
    agent_hosts,
    agent_programs,
    backend_for,
)

FINAL = "final"  # what programs are told in place of a task, at the gate of the whole change
# The share of a limit that workers leave unspent, so that finished work can still be judged.
_KEPT_FOR_JUDGES = 0.2
_TEXT_EVERY = 0.5
_TOOL_OUTPUT_KEPT = 4000


async def run_session(
    context: JobContext,
    role: ResolvedRole,
    checkout: Checkout | None,
    *,
    task: str | None,
    attempt: int,
    system: str,
    prompt: str,
    answer: Answer | None = None,
    env: Mapping[str, str] | None = None,
    history: Path | None = None,
    messages: Sequence[str] = (),
    afterwards: Callable[[Box, Outcome], Awaitable[None]] | None = None,
) -> tuple[str, Outcome]:
    """Returns the session's id and outcome. All its processes have ended by then.

    `afterwards` gets the session's sandbox, if that can be handed over.
    """
    backend, name = backend_for(role.agent.backend), f"{role.kind}-{secrets.token_hex(4)}"
    scribe = SessionRecorder(context, role, task, name, attempt)
    session = None
    try:
        async with AsyncExitStack() as stack:
            box = None
            if checkout:
                policies = context.workspace.policies
                policy = policies.policy(checkout, agent_programs(role.agent))
                hosts = (*policy.allow_hosts, *agent_hosts(role.agent))
                policy = attrs.evolve(policy, allow_hosts=hosts)
                box, service_fault = await stack.enter_async_context(policies.open(policy))
                if service_fault:
                    context.recorder.warn(f"For the {role.name}, {service_fault}")
            spec = SessionSpec(
                id=name,
                agent=role.agent,
                gateway=context.gateway,
                box=box,
                workdir=context.mission.workdir,
                system=system,
                prompt=prompt,
                writes=role.kind == "worker",
                attachments=context.roles.attachments,
                answer=answer,
                env={"ENGINE_TASK": task or FINAL, "ENGINE_ATTEMPT": str(attempt), **(env or {})},
                role=role.kind,
                attempt=attempt,
                history=history if backend.capabilities.resume else None,
                headroom=_headroom(context) if role.kind in ("worker", "planner") else 0.0,
            )
            async with backend.start(spec) as session, AsyncExitStack() as steering:
                if task and role.kind == "worker" and backend.capabilities.steering:
                    context.listening[task] = session
                    steering.callback(context.listening.pop, task)
                    for message in messages:
                        await session.send(message)
                async for event in session:
                    await scribe.write(event)
            if afterwards and box and session.outcome:
                with trio.CancelScope(shield=True):
                    if await box.hand_over():
                        await afterwards(box, session.outcome)
    finally:
        outcome = (session and session.outcome) or Outcome("aborted")
        await scribe.finish(outcome)
    return name, outcome


async def hide_agent_settings(
    context: JobContext, role: ResolvedRole, checkout: Checkout
) -> Checkout:
    """Take out the repository's settings that this agent cannot be told to ignore.

    Their removal counts as `setup`'s doing, so it is never part of a change.
    """
    workdir = PurePosixPath(context.mission.workdir)
    found = [
        str(folder / name)
        for folder in (workdir, *workdir.parents)
        if (checkout.folder / folder).resolve() == checkout.folder / folder  # behind no link
        for name in agent_hidden(role.agent)
        if os.path.lexists(checkout.folder / folder / name)
    ]
    if not found:
        return checkout
    for path in found:
        await discard(checkout.folder / path)
    starts = tuple(f"{path}/" for path in found)
    gone = {
        p: None for p in await context.store.files(checkout.prepared) if f"{p}/".startswith(starts)
    }
    return attrs.evolve(checkout, prepared=await context.store.edit(checkout.prepared, gone))


def ruling_for(role: ResolvedRole, outcome: Outcome) -> Ruling | None:
    """What follows when a session was stopped by something that is not its own fault."""
    reason = f"the {role.name}: {outcome.reason}"
    match outcome.cause:
        case "machine":
            raise Trouble(reason)
        case "provider":
            return Ruling("unverified", reason)
        case "context" | "budget":
            return Ruling("budget", reason, out_of_budget=outcome.cause == "budget")
    return None


def _headroom(context: JobContext) -> float:
    models = [judge.agent.model for judge in context.roles.judges if judge.agent.model]
    paid = any(m.price is None or m.price.input or m.price.output for m in models)
    return _KEPT_FOR_JUDGES if paid or (models and context.mission.limits.tokens) else 0.0


class SessionRecorder:
    """Turns a session's events into the journal's. Text goes in whole lines, and seldom."""

    def __init__(
        self, context: JobContext, role: ResolvedRole, task: str | None, session: str, attempt: int
    ) -> None:
        self._site, self._role, self._attempt = context, role, attempt
        self._task, self._session = task, session
        self._started = self._reasoning = False
        self._text: list[str] = []
        self._written = ""  # the end of the text so far, by which a secret may be known
        self._due = 0.0

    async def write(self, event: workers.Event) -> None:
        post, task, session = self._site.recorder.post, self._task, self._session
        if isinstance(event, workers.Text):
            if event.reasoning != self._reasoning:
                await self._flush()
                self._reasoning = event.reasoning
            self._text.append(event.text)
            if "\n" in event.text and trio.current_time() >= self._due:
                self._due = trio.current_time() + _TEXT_EVERY
                await self._flush(whole_lines=True, may_go_on=True)
            return
        # The gateway's own events can come between two lines of a program's text.
        await self._flush(may_go_on=isinstance(event, workers.Spent | workers.Notice))
        match event:
            case workers.Init(backend, model):
                self._started = True
                await post(
                    e.SessionStarted(
                        task=task,
                        session=session,
                        role=self._role.kind,
                        name=self._role.name,
                        attempt=self._attempt,
                        backend=backend,
                        model=model,
                    )
                )
            case workers.ToolCall(call, name, arguments):
                await post(
                    e.SessionTool(
                        task=task, session=session, call=call, name=name, arguments=arguments
                    )
                )
            case workers.ToolResult(call, name, output, failed):
                output = tail(self._site.gateway.mask(output), _TOOL_OUTPUT_KEPT)
                await post(
                    e.SessionToolResult(
                        task=task,
                        session=session,
                        call=call,
                        name=name,
                        output=output,
                        failed=failed,
                    )
                )
            case workers.Spent(model, usage, budget):
                await post(
                    e.SessionUsage(
                        task=task, session=session, model=model, usage=usage, context_budget=budget
                    )
                )
            case workers.Reset(reason, wait):
                await post(e.SessionReset(task=task, session=session, reason=reason, wait=wait))
            case workers.Notice(text):
                await post(e.SessionNotice(task=task, session=session, text=text))

    async def finish(self, outcome: Outcome) -> None:
        if not self._started:
            return
        await self._flush()
        await self._site.recorder.record(
            e.SessionEnded(
                task=self._task,
                session=self._session,
                status=outcome.status,
                cause=outcome.cause,
                reason=outcome.reason,
                turns=outcome.turns,
                usage=outcome.usage,
                exit_code=outcome.exit_code,
            )
        )

    async def _flush(self, *, whole_lines: bool = False, may_go_on: bool = False) -> None:
        """Write the text that waits, but for what could be the start of a secret."""
        cutter, start = self._site.gateway.cutter, len(self._written)
        known = "".join([self._written, *self._text])
        end = len(known) - cutter.unsettled(known) if may_go_on else len(known)
        if whole_lines:
            end = known.rfind("\n", 0, max(end, 0)) + 1
        if end <= start:
            return
        text = cutter.part(known, start, end)
        self._written, self._text = known[:end][-cutter.margin :], [known[end:]]
        await self._site.recorder.post(
            e.SessionText(
                task=self._task, session=self._session, text=text, reasoning=self._reasoning
            )
        )
