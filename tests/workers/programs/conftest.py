import os
from contextlib import asynccontextmanager

import pytest

import sandbox
import workers
from tests.support.parts import need_program
from tests.workers.programs.agents import with_node
from tests.workers.rig import Rig

_sandboxes = {}


class ProgramRig(Rig):
    """Its sandbox sees the rig's own PATH, and keeps its HOME where a test can reach it."""

    secrets = ()

    def real(self, agent, entry=(), **settings):
        self.environ["PATH"] = with_node(os.environ["PATH"])
        model = self.model(**{"api": agent.api, "name": agent.model, **dict(entry)})
        settings = {"command": agent.command, "model": model, "timeout": 200, **settings}
        return self.agent(agent.backend, **settings)

    def stub(self, backend, body, **settings):
        program = self.folder / "tools/bin" / backend
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text(body if body.startswith("#!") else f"#!/bin/sh\n{body}")
        program.chmod(0o755)
        return self.agent(backend, command=str(program), **settings)

    def gateway(self, agent, **options):
        return super().gateway(agent, **{"secrets": self.secrets, **options})

    @asynccontextmanager
    async def box(self, agent):
        need_program("bwrap")
        if (path := self.environ["PATH"]) not in _sandboxes:
            _sandboxes[path] = await sandbox.choose_sandbox("bwrap", {**os.environ, "PATH": path})
        policy = sandbox.Policy(
            workspace=self.checkout,
            home=self.folder / "home",
            programs=workers.agent_programs(agent),
            path=(self.checkout / "bin",),
        )
        async with _sandboxes[path].open(policy) as box:
            yield box


@pytest.fixture
def rig(tmp_path, server):
    return ProgramRig(tmp_path, server)
