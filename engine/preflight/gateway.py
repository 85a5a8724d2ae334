"""Opens a run's gateway: the mission's keys and limits go in, and events come out."""

import math
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial

import attrs
import trio

from engine.agents.roles import ResolvedRoles
from engine.errors import MACHINE_FAULTS, Refusal, Trouble
from engine.journal.events import BudgetReserved, BudgetSettled
from engine.journal.recorder import Recorder
from engine.preflight.prepare import Options
from engine.preflight.source import all_roles
from engine.text import Mask
from engine.workspace.credentials import setup_credentials
from missions import Mission, MissionError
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


@asynccontextmanager
async def open_run_gateway(
    mission: Mission,
    roles: ResolvedRoles,
    options: Options,
    recorder: Recorder,
    seconds_left: float = math.inf,
) -> AsyncIterator[Gateway]:
    """Yield a gateway that records what it spends. Faults that leave the block are masked."""
    limits = mission.limits
    async with AsyncExitStack() as stack:
        opening = open_gateway(
            roles.models,
            os.environ,
            ledger=Ledger(limits.cost, limits.tokens, record=partial(_record_spend, recorder)),
            on_receipt=partial(_record_receipt, recorder),
            warn=recorder.warn,
            deadline=trio.current_time() + seconds_left,
            secrets=_secrets(mission),
            patterns=mission.gateway.patterns,
            mode=mission.gateway.mode,
            compress=mission.gateway.compress,
            show_provider_errors=options.show_provider_errors,
            outage=limits.outage,
        )
        try:
            gateway = await stack.enter_async_context(opening)
        except SetupError as error:
            raise Refusal(str(error)) from None
        _keep_keys_out(mission, roles)
        with _faults_masked(gateway.mask):
            yield gateway


async def _record_spend(recorder: Recorder, entry: Reserved | Settled) -> None:
    """Record a ledger's entry. A reservation that a limit rests on is on disk before the send."""
    if isinstance(entry, Settled):
        await recorder.post(BudgetSettled(**attrs.asdict(entry, recurse=False)))
        return
    event = BudgetReserved(id=entry.id, session=entry.session, model=entry.model, usage=entry.usage)
    if entry.binding:
        await recorder.record(event, durable=True)
    else:
        await recorder.post(event)


async def _record_receipt(recorder: Recorder, receipt: Receipt) -> None:
    recorder.add_receipt(attrs.asdict(receipt))


@contextmanager
def _faults_masked(mask: Mask) -> Iterator[None]:
    """A fault may quote what a command printed, and it is shown without passing the journal."""
    try:
        yield
    except MissionError as error:
        faults = (attrs.evolve(fault, message=mask(fault.message)) for fault in error.faults)
        raise MissionError(faults) from None
    except (Refusal, *MACHINE_FAULTS) as error:
        text = mask(str(error))
        if text == str(error):
            raise
        if isinstance(error, Refusal):
            raise Refusal(text) from None
        raise Trouble(text) from None


def _secrets(mission: Mission) -> list[str]:
    """What `gateway.mask` names, and the key of each of the mission's models, in use or not."""
    labels = (label for role in all_roles(mission) for label in (role.model, *role.fallback))
    usual = (f"{label.partition('/')[0].upper()}_API_KEY" for label in labels if label)
    variables = {*usual, *(entry.key_env or "" for entry in mission.models.values())}
    keys = (os.environ.get(name, "").strip() for name in variables)
    masked = (os.environ.get(name) for name in mission.gateway.mask)
    # A worker decides what `dependencies` runs with these.
    has_dependencies = mission.dependencies.install or mission.dependencies.update
    credentials = setup_credentials(mission) if has_dependencies else []
    return [*filter(could_be_key, keys), *filter(None, masked), *credentials]


def _keep_keys_out(mission: Mission, roles: ResolvedRoles) -> None:
    keys = {model.key_env for model in roles.models}
    for name, value in mission.sandbox.env.items():
        if value is None and name in keys:
            message = f"{name} holds a model's key, which never enters a sandbox; remove it"
            raise Refusal(str(mission.fault(("sandbox", "env"), message)))
