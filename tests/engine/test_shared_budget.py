"""The real Claude Code, which asks for 128,000 tokens a reply, under a small cost limit."""

import threading

import pytest

from tests.support.model_server import Reply, Tokens
from tests.workers.programs.agents import CLIS, with_node
from tests.workers.rig import KEY

pytestmark = pytest.mark.slow
CLAUDE = CLIS["claude"]


@pytest.fixture
def worker(project, server):
    project.env |= {"ANTHROPIC_BASE_URL": server.root, "ANTHROPIC_API_KEY": KEY}
    project.env["PATH"] = with_node(project.env["PATH"])
    return {"backend": "claude", "command": CLAUDE.command}


def test_four_workers_run_side_by_side_under_five_dollars(project, server, worker):
    all_four = threading.Barrier(4, timeout=120)

    def model(request):
        all_four.wait()
        return "Done." if request.tool_results else CLAUDE.runs("touch $ENGINE_TASK")

    server.always("*", model)
    tasks = [{"id": name, "checks": f"test -e {name}"} for name in "abcd"]
    ran = project.run(roles={"worker": worker}, tasks=tasks, checks="true", limits={"cost": 5})
    assert ran.code == 0, ran
    assert (len(server.requests), server.most_at_once) == (8, 4)
    assert 0 < ran.result["usage"]["cost_usd"] < 5


def test_a_lone_worker_spends_nine_tenths_of_its_share(project, server, worker):
    """At the price that is assumed for its default model, with a fifth kept for the judge."""
    prompts = [0]

    def model(request):
        prompts.append(len(request.body) // 4)
        usage = Tokens(prompts[-1], min(400, request.max_output), cached=min(prompts[-2:]))
        return Reply(calls=[CLAUDE.runs(f"seq {request.number} 1000")], usage=usage)

    server.always("*", model)
    roles = {"worker": worker, "validator": {"model": "anthropic/claude-sonnet-5-5"}}
    ran = project.run(roles=roles, limits={"cost": 5})
    assert ran.code == 4, ran
    assert 3.6 <= ran.result["usage"]["cost_usd"] <= 4
    assert prompts[-1] > 50_000
