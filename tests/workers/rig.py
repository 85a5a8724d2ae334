"""Runs real sessions: a real sandbox and gateway, against the scripted server."""

import os
from contextlib import asynccontextmanager

import attrs

import sandbox
import workers
from tests.support.parts import need_program

KEY = "made-up-key-0123456789"
PASS = {"verdict": "pass", "summary": "Fine."}
FAIL = {"verdict": "fail", "summary": "Wrong."}
VERDICT = workers.Answer(
    "verdict",
    "Give your verdict.",
    {"type": "object", "properties": {"verdict": {"enum": ["pass", "fail"]}}},
    lambda value: (
        None if value.get("verdict") in ("pass", "fail") else "verdict is not pass or fail"
    ),
)
_sandboxes = {}


@attrs.frozen
class Run:
    events: list

    @property
    def outcome(self):
        return self.events[-1]

    @property
    def ended(self):
        return self.outcome.status, self.outcome.cause

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


class Rig:
    def __init__(self, folder, server):
        self.folder = folder
        self.server = server
        self.checkout = folder / "checkout"
        self.checkout.mkdir()
        self.environ = {"PATH": os.environ["PATH"], "TEST_KEY": KEY}
        self.receipts = []
        self.entries = []
        self.limit()

    def limit(self, cost=None, tokens=None, spent=None):
        self.ledger = workers.Ledger(cost, tokens, spent or workers.Usage(), keep(self.entries))

    def model(self, **entry):
        entry = {"base_url": self.server.url, "key_env": "TEST_KEY", "retries": 0, **entry}
        return workers.resolve_model("m", self.environ, entry)

    def agent(self, backend="http", **settings):
        if backend in ("http", "single"):
            settings.setdefault("model", self.model())
        return workers.prepare_agent(workers.Agent(backend=backend, **settings), self.environ)

    def gateway(self, agent, **options):
        return workers.open_gateway(
            agent.models,
            self.environ,
            ledger=self.ledger,
            on_receipt=keep(self.receipts),
            **options,
        )

    @asynccontextmanager
    async def box(self, agent):
        need_program("bwrap")
        if not _sandboxes:
            _sandboxes["bwrap"] = await sandbox.choose_sandbox("bwrap")
        policy = sandbox.Policy(workspace=self.checkout, programs=workers.agent_programs(agent))
        async with _sandboxes["bwrap"].open(policy) as box:
            yield box

    def spec(self, agent, gateway, box=None, **fields):
        fields = {"id": "s1", "system": "Be useful.", "prompt": "Do the task.", **fields}
        return workers.SessionSpec(agent=agent, gateway=gateway, box=box, **fields)

    @asynccontextmanager
    async def session(self, agent=None, **fields):
        agent = agent or self.agent()
        async with self.gateway(agent) as gateway, self.box(agent) as box:
            spec = self.spec(agent, gateway, box, **fields)
            async with workers.backend_for(agent.backend).start(spec) as session:
                yield session

    async def run(self, agent=None, **fields):
        async with self.session(agent, **fields) as session:
            return await finish(session)


async def finish(session):
    run = Run([event async for event in session])
    assert run.of(workers.Init) == run.events[:1]
    assert run.of(workers.Outcome) == run.events[-1:] == [session.outcome]
    return run


def keep(items):
    async def append(item):
        items.append(item)

    return append
