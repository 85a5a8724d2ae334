"""Whom the live page's server answers, and what it refuses."""

import httpx
import pytest

from engine.errors import Refusal
from engine.journal import events as e
from engine.journal.inbox import waiting_messages
from engine.reports.history import History
from engine.reports.pages.server import PageServer
from tests.engine.reports.browsing import serving
from tests.engine.reports.journals import Journal
from tests.support.missions import wait_until

APPROVAL = {"kind": "approve", "task": "main", "text": ""}


@pytest.fixture
def journal(tmp_path):
    made = Journal(tmp_path, [e.Outline(id="main", approve=True)])
    made.read()
    return made


@pytest.fixture
def served(journal):
    with serving(journal.folder) as server:
        yield server


@pytest.fixture
def client(served):
    root, token = served.url.partition("?")[0], {"Authorization": f"Bearer {served.token}"}
    with httpx.Client(base_url=root, headers=token, trust_env=False, verify=False) as made:
        yield made


def test_the_page_comes_on_loopback_under_a_strict_policy(served, client):
    del client.headers["Authorization"]
    response = client.get(served.url)
    assert (served.server_address[0], response.status_code) == ("127.0.0.1", 200)
    policy = response.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize(
    "headers",
    [
        {"Authorization": ""},
        {"Authorization": "Bearer wrong"},
        {"Host": "localhost.example.invalid"},
        {"Origin": "http://example.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_stranger_can_neither_read_nor_steer(journal, client, headers):
    answers = [client.get(path, headers=headers) for path in ("/", "/run", "/diff", "/?once=")]
    answers.append(client.post("/steer", json=APPROVAL, headers=headers))
    assert {answer.status_code for answer in answers} == {403}
    assert list(waiting_messages(journal.folder)) == []


def test_the_address_that_a_browser_is_given_works_once(served, client):
    del client.headers["Authorization"]
    assert client.get(served.url_for_once, follow_redirects=True).url == served.url
    assert client.get(served.url_for_once).status_code == 403


@pytest.mark.slow
def test_the_command_keeps_its_token_off_the_browsers_command_line(journal, project):
    opened = project.path / "opened"
    project.write({"browser": '#!/bin/sh\necho "$1" >draft && mv draft opened\n'})
    project.env["BROWSER"] = str(project.path / "browser")
    printed = project.start("ui", journal.folder.path).stdout.readline().strip()
    given = wait_until(lambda: opened.exists() and opened.read_text().strip())
    assert printed.partition("token=")[2] not in given
    assert httpx.get(given, follow_redirects=True, trust_env=False).url == printed


@pytest.mark.parametrize(
    ("body", "why"),
    [
        (b"{", "A message is a JSON object"),
        (b'{"kind": "merge", "task": "main", "text": ""}', "A message is a JSON object"),
        (b'{"kind": "say", "task": null, "text": ""}', "A message is a JSON object"),
        (b'{"kind": "say", "task": "other", "text": "Hello"}', "no task 'other'"),
        (b'{"kind": "cancel"}', "nothing to cancel"),
    ],
)
def test_a_bad_message_is_refused_with_its_reason(journal, client, body, why):
    response = client.post("/steer", content=body)
    assert (response.status_code, why in response.text) == (400, True), response.text
    assert list(waiting_messages(journal.folder)) == []


def test_only_news_is_sent_and_a_torn_line_is_none(journal, client):
    version = client.get("/run").json()["version"]
    journal.add(e.Warned(text="Mind the gap."))
    journal.read()
    whole = journal.folder.events.read_bytes()
    journal.folder.events.write_bytes(whole[:-9])
    assert client.get("/run", params={"version": version}).json() is None
    journal.folder.events.write_bytes(whole)
    assert client.get("/run", params={"version": version}).json()["warnings"] == ["Mind the gap."]


def test_a_damaged_journal_and_a_used_port_are_named(journal, served, client):
    with pytest.raises(Refusal, match="another --port"):
        PageServer(journal.folder, served.server_address[1])
    with journal.folder.events.open("ab") as file:
        file.write(b"[]\n")
    assert "events.jsonl:3" in client.get("/run").text
    with pytest.raises(Refusal, match=r"events\.jsonl:3"):
        History(journal.folder)
