"""Runs one role's session in its sandbox, and writes what happens into the journal."""

import os
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path, PurePosixPath

import attrs

from engine.agents.roles import ResolvedRole, ResolvedRoles
from engine.agents.session_recorder import SessionRecorder
from engine.errors import Trouble
from engine.journal.events import FINAL
from engine.journal.failures import Failure
from engine.journal.recorder import Recorder
from engine.workspace.checkout import Checkout
from engine.workspace.copying import discard
from engine.workspace.policies import SandboxPolicies
from engine.workspace.updater import Updater
from engine.workspace.workspace import Workspace
from missions import Command, Mission
from sandbox import Box
from workers import (
    Answer,
    Gateway,
    Outcome,
    Session,
    SessionSpec,
    SteeringRefused,
    agent_hidden,
    agent_hosts,
    agent_programs,
    backend_for,
)

# The share of a limit that workers leave unspent, so that finished work can still be judged.
_KEPT_FOR_JUDGES = 0.2


@attrs.frozen
class SessionRunner:
    mission: Mission
    roles: ResolvedRoles
    policies: SandboxPolicies
    gateway: Gateway
    recorder: Recorder
    _steerable: dict[str, Session] = attrs.field(factory=dict, init=False)  # workers', by task

    async def run(
        self,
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
        may_ask: bool = False,
        answered: int = 0,
    ) -> tuple[str, Outcome]:
        """Run a session, and return its id and outcome. All its processes have ended by then.

        `history` is where its conversation is kept, and `messages` what a person has said since.
        """
        backend = backend_for(role.agent.backend)
        name = f"{role.kind}-{secrets.token_hex(4)}"
        events = SessionRecorder(
            self.recorder, self.gateway, role, task=task, session=name, attempt=attempt
        )
        session = None
        try:
            async with self._sandbox(role, checkout) as box:
                spec = SessionSpec(
                    id=name,
                    agent=role.agent,
                    gateway=self.gateway,
                    box=box,
                    workdir=self.mission.workdir,
                    system=system,
                    prompt=prompt,
                    writes=role.kind == "worker",
                    updates_dependencies=self._update_for(role) is not None,
                    attachments=self.roles.attachments,
                    answer=answer,
                    env={
                        "ENGINE_TASK": task or FINAL,
                        "ENGINE_ATTEMPT": str(attempt),
                        **(env or {}),
                    },
                    role=role.kind,
                    attempt=attempt,
                    history=history if backend.capabilities.resume else None,
                    headroom=self._headroom(role),
                    messages=tuple(messages),
                    may_ask=may_ask,
                    answered=answered,
                )
                async with backend.start(spec) as session:
                    if task and role.is_steerable:
                        self._steerable[task] = session
                    async for event in session:
                        await events.write(event)
        finally:
            if task and self._steerable.get(task) is session:
                self._steerable.pop(task, None)
            outcome = (session and session.outcome) or Outcome("aborted")
            await events.finish(outcome)
        return name, outcome

    async def say(self, task: str, text: str) -> None:
        """Pass a person's message to the task's worker, if one is running that takes messages."""
        if session := self._steerable.get(task):
            with suppress(SteeringRefused):  # it has just ended, and the next attempt is told
                await session.send(text)

    @asynccontextmanager
    async def _sandbox(
        self, role: ResolvedRole, checkout: Checkout | None
    ) -> AsyncIterator[Box | None]:
        if checkout is None:
            yield None
            return
        policy = self.policies.policy(checkout, agent_programs(role.agent))
        policy = attrs.evolve(policy, allow_hosts=(*policy.allow_hosts, *agent_hosts(role.agent)))
        update = self._update_for(role)
        updater = Updater(update, self.policies, checkout) if update else None
        async with (
            self.policies.open(updater.on_path(policy) if updater else policy) as (
                box,
                service_fault,
            ),
            updater.serving(box) if updater else nullcontext(),
        ):
            if service_fault:
                self.recorder.warn(f"For the {role.name}, {service_fault}")
            yield box

    def _update_for(self, role: ResolvedRole) -> Command | None:
        return self.mission.dependencies.update if role.kind == "worker" else None

    def _headroom(self, role: ResolvedRole) -> float:
        """Return the share of each limit that the role must leave for the judges."""
        models = [judge.agent.model for judge in self.roles.judges if judge.agent.model]
        if role.kind not in ("worker", "planner") or not models:
            return 0.0
        judging_is_free = all(model.free for model in models) and not self.mission.limits.tokens
        return 0.0 if judging_is_free else _KEPT_FOR_JUDGES


async def hide_agent_settings(
    workspace: Workspace, role: ResolvedRole, checkout: Checkout
) -> Checkout:
    """Take out the repository's settings that this agent cannot be told to ignore.

    Their removal counts as `setup`'s doing, so it is never part of a change.
    """
    store, workdir = workspace.store, PurePosixPath(workspace.policies.mission.workdir)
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
    gone = [path for path in await store.files(checkout.prepared) if f"{path}/".startswith(starts)]
    return attrs.evolve(checkout, prepared=await store.edit(checkout.prepared, dict.fromkeys(gone)))


def outside_failure(role: ResolvedRole, outcome: Outcome) -> Failure | None:
    """Return what stopped a session, if that was not its own fault. The machine's is raised."""
    reason = f"the {role.name}: {outcome.reason}"
    match outcome.cause:
        case "machine":
            raise Trouble(reason)
        case "provider":
            return Failure("provider_error", reason)
        case "context":
            return Failure("context_limit", reason)
        case "budget":
            return Failure("spend_limit", reason)
    return None
