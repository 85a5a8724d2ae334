"""Whole runs in which a secret lies across a cut. No piece of it may leave."""

import re

import pytest

from tests.support.missions import FIX, MEND
from tests.support.model_server import Reply
from tests.support.secrets import LINES, SECRET, repeated

pytestmark = pytest.mark.slow
# Long enough not to turn up in an id.
PIECE = re.compile("[QZXWJKV]{4,}|[QZXWJKV]+[ ,:!][QZXWJKV]{2,}")


@pytest.fixture
def run(project, server):
    def run(worker=None, **keys):
        project.env |= {"ONE": SECRET, "SEVERAL": LINES}
        gateway = {"mask": ["ONE", "SEVERAL"], "patterns": keys.pop("patterns", [])}
        keys = {"limits": {"attempts": 1}, "sandbox": {"env": ["ONE", "SEVERAL"]}, **keys}
        return project.run(worker, models=server, gateway=gateway, **keys)

    return run


def assert_nothing_leaks(ran, server):
    places = {"terminal": ran.stdout + ran.stderr}
    places |= {f"request {n}": request.text for n, request in enumerate(server.requests)}
    for path in ran.folder.rglob("*"):
        if path.is_file() and path.suffix != ".bundle":
            places[path.name] = path.read_text(errors="replace")
    assert {name: found for name, text in places.items() if (found := PIECE.findall(text))} == {}
    assert any("[masked:" in text for text in places.values()), ran


def test_a_failing_check_prints_one_near_each_cut(run, server):
    """Each line of dots is as long as puts the secret somewhere across a cut."""
    distances = [cut - inside for cut in (6000, 16_000) for inside in (1, 10, 20, 30, 39)]
    checks = [f'echo "x$ONE$(printf %{n}s "" | tr " " .)"; exit 1' for n in distances]
    server.always("worker", "Done.")
    ran = run(checks=checks, roles={"worker": {"model": "worker"}})
    assert (ran.code, len(ran.events("check.ended")) > len(checks)) == (1, True), ran
    assert_nothing_leaks(ran, server)


def test_a_tests_name_holds_one(run, project, server):
    test = """import os, pytest
@pytest.mark.parametrize("dots", [150, 165, 950], ids=lambda n: "." * n + os.environ["ONE"])
def test_it(dots):
    pytest.fail("no", pytrace=False)
"""
    project.commit({"test_a.py": test})
    ran = run(MEND, checks=["python -m pytest -q --tb=no -rN test_a.py"])
    assert ran.code == 1, ran
    assert_nothing_leaks(ran, server)


@pytest.mark.parametrize(
    "keys",
    [
        {"setup": "cat flood; exit 1"},
        {"services": [{"run": "cat flood; exit 1", "ready": "false"}]},
        {"tasks": [{"id": "t", "prompt": "Go.", "for_each": {"run": "cat flood >&2; exit 1"}}]},
    ],
    ids=["setup", "service", "for_each"],
)
def test_another_command_fails_and_prints_many(run, project, server, keys):
    project.commit({"flood": repeated(20_000)})
    ran = run(MEND, **keys)
    assert ran.code != 0, ran
    assert_nothing_leaks(ran, server)


@pytest.mark.parametrize(
    ("said", "patterns"),
    [
        (LINES, []),
        ("<<QZXW\nWXZQ>>", [r"<<[A-Z\n]+>>"]),
        (f"-----BEGIN PRIVATE KEY-----\n{'QZXW' * 16}", []),
    ],
    ids=["named", "pattern", "private key"],
)
def test_streamed_text_holds_one_of_several_lines(run, server, said, patterns):
    # The server streams 16 characters at a time. The first line is to end such a piece.
    indent = " " * (-(said.index("\n") + 1) % 16)
    server.queue("worker", FIX, Reply(f"{indent}{said}\nis what I found.", pace=0.05))
    ran = run(roles={"worker": {"model": "worker"}}, patterns=patterns)
    assert ran.code == 0, ran
    assert "".join(event["text"] for event in ran.events("session.text")).endswith("I found.")
    assert_nothing_leaks(ran, server)


def test_a_withheld_patch_holds_one_of_several_lines(run, server):
    ran = run(f'{MEND}; echo "$SEVERAL" > leak')
    assert (ran.code, "leak" in ran.task["reason"]) == (1, True), ran
    assert_nothing_leaks(ran, server)
