"""`limits.outage` on another machine."""

import pytest

from tests.support.cluster import Fleet, TemporalServer
from tests.support.missions import FIX
from tests.support.model_server import Status

pytestmark = pytest.mark.slow
MODEL = "claude-sonnet-5-5"


def test_a_worker_waits_as_long_as_the_run_says_now(project, server):
    project.env |= {"ANTHROPIC_BASE_URL": server.root, "ANTHROPIC_API_KEY": "made-up-key-0123"}
    roles = {"worker": {"model": f"anthropic/{MODEL}"}}
    server.always(MODEL, Status(529))
    with TemporalServer(project.root / "temporal") as temporal, Fleet(project, temporal) as fleet:
        fleet.add_worker()
        ran = project.run(None, *fleet.flags, roles=roles, limits={"outage": "1s"})
        assert (ran.code, "`limits.outage`" in ran.task["reason"]) == (3, True), ran
        server.queue(MODEL, Status(529, headers={"retry-after": "2"}), FIX, "Done.")
        resumed = project.resume("--limit", "outage=5m")
    assert resumed.code == 0, resumed
