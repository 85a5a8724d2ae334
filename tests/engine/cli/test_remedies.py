"""The last screen after a provider's error."""

import pytest

from tests.support.model_server import Status

pytestmark = pytest.mark.slow
WORKER = {"worker": {"model": "worker"}}


def next_steps(ran):
    assert ran.code == 3, ran
    return ran.stdout.partition("\nNext\n")[2]


def test_resume_is_advised_only_where_it_can_help(project, server):
    server.queue("worker", Status(503), Status(401), Status(400))
    assert next_steps(project.run(models=server, roles=WORKER)).endswith("# go on\n")
    (line,) = next_steps(project.resume()).splitlines()
    assert line.startswith("  engine resume")
    assert line.endswith("once the key is mended")
    (line,) = next_steps(project.resume()).splitlines()
    assert line.startswith(f"  engine revise ../run-1 --mission {project.root}/mission.yaml  #")


def test_resume_stays_where_another_task_met_only_an_outage(project, server):
    server.queue("worker", Status(400), Status(503))
    ran = project.run(models=server, roles=WORKER, tasks=[{"id": "a"}, {"id": "b"}])
    assert [line.split()[1] for line in next_steps(ran).splitlines()] == ["resume", "revise"]
