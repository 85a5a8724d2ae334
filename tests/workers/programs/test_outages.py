"""Real CLIs wait with the gateway for a provider that is down."""

from functools import partial

import attrs
import pytest

from tests.support.model_server import Reply, Status
from tests.workers.programs.agents import CLIS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", CLIS)
async def test_it_outlasts_overloads_before_and_inside_its_streams(
    rig, server, name, quick_retries, monkeypatch
):
    monkeypatch.setattr(rig, "gateway", partial(rig.gateway, outage=900))
    inside = Reply("Half an ans", fault="error", pace=0.01)
    server.always("*", CLIS[name].does(*[Status(529)] * 6, *[inside] * 6, "Whole."))
    agent = rig.real(CLIS[name])
    hosted = attrs.evolve(agent.model, maker="anthropic", retries=None)
    monkeypatch.setattr("workers.gateway.retries._LONGEST_BACKOFF", 0.01)
    run = await rig.run(attrs.evolve(agent, model=hosted))
    assert (run.ended, run.outcome.text) == (("completed", None), "Whole."), run.outcome
