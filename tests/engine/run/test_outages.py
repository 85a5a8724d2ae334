"""A run whose hosted provider is down."""

import pytest

from tests.support.missions import FIX
from tests.support.model_server import Status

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
