"""Whole runs in which secrets lie about. None may leave, and no file may be corrupted."""

import hashlib
import re
import subprocess

import pytest

from tests.support.missions import FIX, MEND, PASS, command
from tests.support.model_server import Status, call
from tests.workers.gateway.door import APIS, GITHUB

pytestmark = pytest.mark.slow
KEY, NAMED, TICKET = "made-up-key-0123456789", "a-named-secret-42", "TICKET-77123"
PLANTED = (KEY, NAMED, GITHUB, TICKET)
SETTINGS = f"password = {NAMED}\ntoken = {GITHUB}\nticket = {TICKET}\n"


def keys_for(project, server, api="chat", **entry):
    project.env |= {"TEST_KEY": KEY, "DB_PASSWORD": NAMED}
    entry = {"api": api, "base_url": server.root, "key_env": "TEST_KEY", "retries": 0, **entry}
    entry = {key: value for key, value in entry.items() if value is not None}
    return {
        "models": {"worker": entry, "validator": entry},
        "roles": {"worker": {"model": "worker"}},
        "gateway": {"mask": ["DB_PASSWORD"], "patterns": [r"TICKET-\d+"]},
        "limits": {"attempts": 1},
    }


def leaks(ran, server, values=PLANTED):
    """Where each value is to be found. The patch and the bundle hold the user's own files."""
    places = {"terminal": (ran.stdout + ran.stderr).encode()}
    places |= {f"request {n}": request.body for n, request in enumerate(server.requests)}
    for path in ran.folder.rglob("*"):
        if path.is_file() and path.suffix not in (".patch", ".bundle"):
            places[path.name] = path.read_bytes()
    return [(name, v) for name, content in places.items() for v in values if v.encode() in content]


def copy_of_what_was_read(path):
    def reply(request):
        lines = re.findall(r"\w+ = \S+\n?", request.tool_results[-1])
        return call("write_file", path=path, content="".join(lines).strip() + "\nadded = 1\n")

    return call("read_file", path=path), reply


@pytest.mark.parametrize("api", APIS)
def test_secrets_stay_home_and_a_rewritten_file_keeps_them(project, server, api):
    project.commit({"settings.ini": SETTINGS, "key.ini": f"key = {KEY}\n"})
    project.may_fork = False
    look = call("run", command="env; cat /proc/*/environ | tr '\\0' '\\n'")
    rewrites = *copy_of_what_was_read("settings.ini"), *copy_of_what_was_read("key.ini")
    server.queue("worker", look, *rewrites, FIX, f"Done. I made up {GITHUB}.")
    server.queue("validator", call("run", command="cat *.ini"), PASS)
    keys = keys_for(project, server, api)
    keys["roles"] |= {"validator": {"model": "validator"}, "confirmer": "none"}
    ran = project.run(checks=["cat *.ini; grep -q 'a + b' calc.py"], **keys)
    assert ran.code == 0, ran
    assert project.git("show", f"{ran.branch}:settings.ini") == SETTINGS + "added = 1\n"
    assert project.changed(ran.branch) == ["calc.py", "settings.ini"]
    results = server.requests_for("worker")[-1].tool_results
    assert "[masked:" not in results[0]  # so no secret was in the sandbox's environment
    assert "edit around" in results[4]
    assert leaks(ran, server) == []
    assert [receipt["sha256"] for receipt in ran.receipts] == [
        hashlib.sha256(request.body).hexdigest() for request in server.requests
    ]
    kinds = {entry["kind"] for entry in ran.receipts[-1]["masked"]}
    assert kinds == {"key", "secret", "github-token", "pattern"}


def test_each_request_extends_the_last_across_a_resume(project, server):
    project.commit({"settings.ini": SETTINGS})
    looks = [call("run", command=f"date +%N; cat settings.ini # {n}") for n in range(10)]
    server.queue("worker", *looks[:5], Status(401), *looks[5:], FIX, "Done.")
    goal = f"Make add add, for {TICKET}."
    assert project.run(goal=goal, **keys_for(project, server)).code == 3
    ran = project.resume()
    assert ran.code == 0, ran
    for earlier, later in zip(server.requests, server.requests[1:], strict=False):
        assert later.body.startswith(earlier.body.rpartition(b"]")[0])
    assert leaks(ran, server, (KEY, NAMED, GITHUB)) == []


def test_a_change_that_adds_a_known_secret_fails_and_is_not_kept_in_clear(project, server):
    keys = keys_for(project, server) | {"sandbox": {"env": ["DB_PASSWORD"]}, "roles": {}}
    ran = project.run(f"{MEND}; echo $DB_PASSWORD | tee leak", **keys)
    assert (ran.code, "leak" in ran.task["reason"]) == (1, True), ran
    assert subprocess.run(["grep", "-rqF", NAMED, ran.folder]).returncode == 1
    assert NAMED not in project.engine("diff", ran.folder).stdout


def test_a_change_that_only_looks_secret_passes_and_is_pointed_out(project, server):
    server.queue("validator", PASS)
    keys = keys_for(project, server)
    keys["roles"] = {"validator": {"model": "validator"}, "confirmer": "none"}
    ran = project.run(f"{MEND}; echo {GITHUB[:5]}''{GITHUB[5:]} > fixture.txt", **keys)
    assert ran.code == 0, ran
    for told in ((ran.folder / "summary.md").read_text(), server.requests[0].text):
        assert re.search(r"fixture.{1,2}txt.*secret|secret.*fixture.{1,2}txt", told)
    assert leaks(ran, server) == []


def test_a_change_that_writes_a_placeholder_over_a_value_fails(project, server):
    project.commit({"key.ini": f"key = {KEY}\n"})
    server.queue("worker", lambda request: request.conversation[0]["content"])
    script = """import json, os, urllib.request as web
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": open("key.ini").read()}]})
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
asking = web.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode(), headers)
open("key.ini", "w").write(json.load(web.urlopen(asking))["choices"][0]["message"]["content"])
"""
    worker = command(f"{MEND}; python3 - <<'END'\n{script}END", model="worker")
    ran = project.run(**keys_for(project, server) | {"roles": {"worker": worker}})
    assert (ran.code, "key.ini" in ran.task["reason"]) == (1, True), ran


def test_a_key_from_a_command_is_renewed_and_both_are_masked(project, server, tmp_path):
    server.queue("worker", Status(401, "short-lived-1 has expired"), FIX, "short-lived-2, done.")
    script = f"echo >> {tmp_path}/runs; echo short-lived-$(wc -l < {tmp_path}/runs)"
    ran = project.run(**keys_for(project, server, key_env=None, key_command=script))
    assert ran.code == 0, ran
    assert [request.headers["authorization"][-1] for request in server.requests] == ["1", "2", "2"]
    assert [[a["status"] for a in r["attempts"]] for r in ran.receipts] == [[401, 200], [200]]
    assert leaks(ran, server, ("short-lived-1", "short-lived-2")) == []
