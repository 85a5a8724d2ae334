"""Joins the gateway, the ledger and the journal, each of which needs another."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any

import attrs

from engine.agents.roles import ResolvedRoles
from engine.agents.sessions import SessionRunner
from engine.briefing.sections import Briefer
from engine.checks.checker import Checker
from engine.checks.runner import CheckRunner
from engine.errors import MACHINE_FAULTS, Refusal, Trouble
from engine.gate.context import JobContext
from engine.journal.events import BudgetReserved, BudgetSettled, Event, HostRefused, SetupStarted
from engine.journal.recorder import Recorder
from engine.preflight.prepare import Options, Prepared
from engine.preflight.source import all_roles
from engine.text import Mask
from missions import Command, Mission, MissionError
from workers import (
    Gateway,
    Ledger,
    Receipt,
    Reserved,
    Settled,
    SetupError,
    could_be_key,
    open_gateway,
)


class SpendRecorder:
    """Writes the gateway's money and receipts into the journal, once there is one."""

    journal: Recorder

    async def record(self, entry: Reserved | Settled) -> None:
        if isinstance(entry, Settled):
            await self.journal.post(BudgetSettled(**attrs.asdict(entry, recurse=False)))
            return
        event = BudgetReserved(
            id=entry.id, session=entry.session, model=entry.model, usage=entry.usage
        )
        if entry.binding:
            await self.journal.record(event, durable=True)
        else:
            await self.journal.post(event)

    async def add_receipt(self, receipt: Receipt) -> None:
        self.journal.add_receipt(attrs.asdict(receipt))


@attrs.frozen
class WarningsOnly:
    """A recorder for what is tried outside any journal."""

    warnings: list[str]

    async def record(self, event: Event, *, durable: bool = False) -> None:
        pass

    post = record

    def post_soon(self, event: Event) -> None:
        pass

    def add_receipt(self, receipt: dict[str, Any]) -> None:
        pass

    def warn(self, text: str) -> None:
        self.warnings.append(text)


@asynccontextmanager
async def open_run_gateway(
    mission: Mission, roles: ResolvedRoles, options: Options, spending: SpendRecorder
) -> AsyncIterator[Gateway]:
    async with AsyncExitStack() as stack:
        opening = open_gateway(
            roles.models,
            os.environ,
            ledger=Ledger(mission.limits.cost, mission.limits.tokens, record=spending.record),
            on_receipt=spending.add_receipt,
            secrets=_secrets(mission),
            patterns=mission.gateway.patterns,
            mode=mission.gateway.mode,
            show_provider_errors=options.show_provider_errors,
            outage=mission.limits.outage,
        )
        try:
            gateway = await stack.enter_async_context(opening)
        except SetupError as error:
            raise Refusal(str(error)) from None
        _keep_keys_out(mission, roles)
        with _faults_masked(gateway.mask):
            yield gateway


@contextmanager
def _faults_masked(mask: Mask) -> Iterator[None]:
    """A fault may quote what a command printed, and it is shown without passing the journal."""
    try:
        yield
    except MissionError as error:
        faults = (attrs.evolve(fault, message=mask(fault.message)) for fault in error.faults)
        raise MissionError(faults) from None
    except (Refusal, *MACHINE_FAULTS) as error:
        if (text := mask(str(error))) == str(error):
            raise
        raise (Refusal if isinstance(error, Refusal) else Trouble)(text) from None


def _secrets(mission: Mission) -> list[str]:
    """What `gateway.mask` names, and the key of each of the mission's models, in use or not."""
    labels = (label for role in all_roles(mission) for label in (role.model, *role.fallback))
    usual = (f"{label.partition('/')[0].upper()}_API_KEY" for label in labels if label)
    variables = {*usual, *(entry.key_env or "" for entry in mission.models.values())}
    keys = (os.environ.get(name, "").strip() for name in variables)
    masked = (os.environ.get(name) for name in mission.gateway.mask)
    return [*filter(could_be_key, keys), *filter(None, masked)]


def _keep_keys_out(mission: Mission, roles: ResolvedRoles) -> None:
    keys = {model.key_env for model in roles.models}
    for name, value in mission.sandbox.env.items():
        if value is None and name in keys:
            message = f"{name} holds a model's key, which never enters a sandbox; remove it"
            raise Refusal(str(mission.fault(("sandbox", "env"), message)))


def make_context(run: str, prepared: Prepared, gateway: Gateway, recorder: Recorder) -> JobContext:
    def on_refused(key: str, host: str) -> None:
        recorder.post_soon(HostRefused(host=host, remedy=f'sandbox: {{{key}: ["{host}"]}}'))

    def on_setup(commit: str, command: Command) -> None:
        recorder.post_soon(SetupStarted(commit=commit, command=command.text))

    workspace, base = prepared.workspace, prepared.base
    mission, roles = prepared.mission, prepared.roles
    workspace.policies.on_refused = on_refused
    workspace.policies.cutter = gateway.cutter
    gateway.warn = recorder.warn
    workspace.on_setup = on_setup
    return JobContext(
        run=run,
        mission=mission,
        roles=roles,
        base=base.commit,
        trusted=base.trusted or base.commit,
        protected=prepared.protected,
        workspace=workspace,
        archive=prepared.archive,
        checker=Checker(workspace.store, CheckRunner(workspace), base.commit),
        sessions=SessionRunner(mission, roles, workspace.policies, gateway, recorder),
        briefer=Briefer(mission, roles, workspace, gateway, base.commit),
        gateway=gateway,
        recorder=recorder,
    )
