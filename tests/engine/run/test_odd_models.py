"""Whole runs on models that answer oddly."""

import json

import pytest

from tests.support.missions import FIX, FIXED, PASS
from tests.support.model_server import Call, Reply
from workers.wire.jsontext import MAX_DEPTH

pytestmark = pytest.mark.slow

ROLES = {name: {"model": name} for name in ("worker", "validator", "confirmer")}


def test_the_work_of_a_silent_worker_is_judged_and_delivered(project, server):
    deep = [Call("run", f'{{"a": {"[" * n}{"]" * n}}}') for n in (MAX_DEPTH - 1, 600)]
    server.queue("worker", deep, FIX, Reply(), Reply())
    server.queue("validator", '<think>Hm.</think>{"verdict": "pass", "summary": "Fine."}')
    server.queue("confirmer", PASS)
    ran = project.run(None, models=server, roles=ROLES)
    assert ran.code == 0, ran
    assert project.git("show", f"{ran.branch}:calc.py") == FIXED
    assert "[" * MAX_DEPTH not in json.dumps(ran.events())


def test_a_silent_judge_passes_nothing(project, server):
    server.queue("worker", FIX, "Done.")
    server.always("validator", Reply())
    ran = project.run(None, models=server, roles=ROLES)
    assert (ran.code, ran.task["verdicts"]) == (3, []), ran
    assert "gave no verdict" in ran.task["reason"]


def test_the_user_learns_that_calls_came_as_text(project, server):
    server.always("worker", '<tool_call>{"name": "list_files", "arguments": {}}</tool_call>')
    ran = project.run(None, models=server, roles=ROLES)
    assert ran.code == 3, ran
    assert "tool calls as text" in " ".join((ran.stdout + ran.stderr).split())
