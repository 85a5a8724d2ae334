"""Whole runs that show which keys are secret: one in a URL is, and a published stand-in is not."""

import pytest

from tests.engine.test_secrets import leaks
from tests.support.missions import CHECK, FIX
from tests.support.model_server import Status, call

pytestmark = pytest.mark.slow
KEY = "made-up-key-0123456789"


def run_with(project, **entry):
    return project.run(
        checks=[CHECK],
        models={"worker": {"retries": 0, **entry}},
        roles={"worker": {"model": "worker"}},
        limits={"attempts": 1},
    )


@pytest.mark.parametrize(("key", "code"), [("lm-studio", 0), ("lm-studio-4f9a", 1)])
def test_a_readme_may_name_a_published_stand_in_key(project, server, key, code):
    project.env["LOCAL_KEY"] = key
    readme = f"Use the key {key}.\n"
    server.queue("worker", FIX, call("write_file", path="README.md", content=readme), "Done.")
    ran = run_with(project, base_url=server.url, key_env="LOCAL_KEY")
    assert ran.code == code, ran
    if code == 0:
        assert project.git("show", f"{ran.branch}:README.md") == readme


def test_a_key_in_the_base_urls_query_is_shown_nowhere(project, server):
    project.commit({"notes.txt": f"{KEY}\n"})
    refusal = Status(400, f"no route /chat/completions?key={KEY}")
    server.queue("worker", call("read_file", path="notes.txt"), refusal)
    ran = run_with(project, base_url=f"{server.url}?key={KEY}")
    assert ran.code == 3, ran
    assert [r.path for r in server.requests] == [f"/v1/chat/completions?key={KEY}"] * 2
    assert leaks(ran, server, [KEY]) == []


@pytest.mark.parametrize("url", ["http://127.0.0.1:port/v1?key=", "http://127.0.0.1/v1#?key="])
def test_a_faulty_base_url_is_refused_without_its_query(project, url):
    ran = run_with(project, base_url=url + "made-up-1")
    assert ran.code == 2, ran
    assert "made-up" not in ran.stderr + ran.stdout
