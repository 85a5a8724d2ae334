"""A run on a hosted provider that is down, or whose model has no list price."""

import pytest

from tests.support.missions import FIX, MEND
from tests.support.model_server import Status
from tests.workers.programs.agents import CLIS

pytestmark = pytest.mark.slow
MODEL = "claude-sonnet-5-5"
ROLES = {"worker": {"model": f"anthropic/{MODEL}"}}


@pytest.fixture(autouse=True)
def provider(project, server):
    project.env |= {"ANTHROPIC_BASE_URL": server.root, "ANTHROPIC_API_KEY": "made-up-key-0123"}


def test_the_wait_is_shown_and_the_run_then_passes(project, server):
    server.always(MODEL, Status(529))
    process = project.start_run(roles=ROLES)
    project.wait_for("session.reset")
    status = project.engine("status", project.out)
    server.queue(MODEL, FIX, "Done.")
    ran = project.finish(process)
    assert ran.code == 0, ran
    for shown in (ran.stderr, status.stdout):
        assert f"waiting for anthropic/{MODEL} until " in shown


def test_past_the_limit_the_task_is_unverified_and_has_used_no_attempt(project, server):
    server.always(MODEL, Status(529))
    ran = project.run(roles=ROLES, limits={"outage": "1s"})
    assert (ran.code, ran.task["attempts"]) == (3, 0), ran
    assert "`limits.outage`" in ran.task["reason"]


def test_a_programs_own_pick_with_an_assumed_price_is_warned_of_once(project, server):
    claude = CLIS["claude"]
    server.always("*", claude.does(claude.runs(MEND), "Done."))
    worker = {"backend": "claude", "command": claude.command}
    picks = {"env": {"ANTHROPIC_MODEL": "claude-opus-9-9"}}
    ran = project.run(roles={"worker": worker}, sandbox=picks, limits={"cost": 50})
    assert ran.code == 0, ran
    assert sum("claude-opus-9-9 has no list price" in text for text in ran.result["warnings"]) == 1
    assert ran.result["usage"]["cost_usd"] > 0
