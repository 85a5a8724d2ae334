"""What each program takes and refuses, sign-ins, and backends of other packages."""

import json
import subprocess
import sys

import pytest

import workers
from tests.support.model_server import Status
from tests.workers.programs.test_runner import result
from tests.workers.rig import KEY
from workers import SetupError
from workers.backends import registry

SIGN_IN = "made-up-sign-in-0123456789-0123456789"


@pytest.mark.parametrize(
    ("backend", "api", "settings", "key"),
    [
        ("codex", "responses", {"deny": ("run",)}, "tools"),
        ("codex", "chat", {}, "model"),
        ("codex", "responses", {"effort": "most"}, "effort"),
        ("gemini", "gemini", {"effort": "high"}, "effort"),
        ("gemini", "gemini", {"deny": ("run(git push*)",)}, "tools"),
        ("claude", "anthropic", {"allow": ("run(ls*)",)}, "tools"),
        ("claude", "anthropic", {"deny": ("Bsh",)}, "tools"),
        ("claude", "anthropic", {"temperature": 0.5}, "temperature"),
        ("claude", "anthropic", {"login": True}, "login"),
        ("kimi", "chat", {"model": None}, "model"),
        ("droid", "gemini", {}, "model"),
        ("acp", "chat", {"effort": "high"}, "effort"),
        ("acp", "chat", {"login": True}, "login"),
        ("command", "chat", {"model": None, "context_budget": 1000}, "context_budget"),
    ],
)
def test_what_cannot_hold_is_refused_by_name(rig, backend, api, settings, key):
    with pytest.raises(SetupError) as refusal:
        rig.stub(backend, "true", **{"model": rig.model(api=api), **settings})
    assert refusal.value.key == key


def test_a_fallback_must_speak_the_same_api(rig):
    with pytest.raises(SetupError, match="cannot change its API"):
        rig.stub("opencode", "true", model=rig.model(), fallback=(rig.model(api="anthropic"),))


def test_a_missing_program_names_its_installer(rig):
    rig.environ["PATH"] = str(rig.folder)
    with pytest.raises(SetupError, match="npm install -g @openai/codex"):
        rig.agent("codex")


async def test_a_sign_in_that_cannot_pass_the_gateway_is_copied_guarded_and_warned_of(rig):
    rig.environ["HOME"] = str(rig.folder / "user")
    (rig.folder / "user/.codex").mkdir(parents=True)
    (rig.folder / "user/.codex/auth.json").write_text(json.dumps({"access_token": SIGN_IN}))
    (rig.folder / "user/.codex/config.toml").write_text("mine = true")
    agent = rig.stub("codex", "cat ~/.codex/* >&2; exit 1", login=True)
    assert "not metered" in workers.check_metering(agent, cost=False, tokens=False)
    assert "chatgpt.com:443" in workers.agent_hosts(agent)
    for limit in ("cost", "tokens"):
        with pytest.raises(SetupError, match=f"limits.{limit}"):
            workers.check_metering(agent, **{"cost": False, "tokens": False, limit: True})
    outcome = (await rig.run(agent)).outcome
    assert '{"access_token": "[masked:key:' in outcome.reason
    assert "mine" not in outcome.reason
    assert "model_provider" not in outcome.reason
    assert outcome.usage.cost_usd is rig.ledger.spent.cost_usd is None


async def test_a_sign_in_that_passes_the_gateway_goes_only_to_its_maker(rig, server):
    rig.environ |= {"HOME": str(rig.folder), "ANTHROPIC_BASE_URL": server.root}
    stored = rig.folder / ".claude/.credentials.json"
    stored.parent.mkdir()
    stored.write_text(json.dumps({"claudeAiOauth": {"accessToken": SIGN_IN, "expiresAt": 1}}))
    with pytest.raises(SetupError, match="setup-token"):
        rig.stub("claude", "true", login=True)
    stored.write_text(json.dumps({"claudeAiOauth": {"accessToken": SIGN_IN, "expiresAt": 2**50}}))
    agent = rig.stub("claude", "(env; grep -r . ~) > found\n" + result(), login=True)
    assert workers.check_metering(agent, cost=False, tokens=True) is None
    assert workers.agent_hosts(agent) == ()
    await rig.run(agent)
    assert SIGN_IN not in (rig.checkout / "found").read_text()
    elsewhere = rig.model(api="anthropic", base_url=f"{server.root}/other")
    with pytest.raises(SetupError, match="only to its maker"):
        rig.stub("claude", "true", login=True, model=elsewhere)


ASK = """python3 - <<'END'
import os, json, urllib.request
body = json.dumps({"model": os.environ["OPENAI_MODEL"], "messages": []}).encode()
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
asking = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
print(json.load(urllib.request.urlopen(asking))["choices"][0]["message"]["content"])
END
"""


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_a_command_with_a_model_finds_the_gateway_in_the_usual_variables(rig, server, api):
    server.queue("m", "Hello.")
    run = await rig.run(rig.agent("command", command=f"env > env\n{ASK}", model=rig.model(api=api)))
    assert (run.outcome.text, run.outcome.turns, len(rig.receipts)) == ("Hello.\n", 1, 1)
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert KEY not in (rig.checkout / "env").read_text()


@pytest.mark.parametrize("then", ["exit 0", "sleep 1000"])
async def test_a_command_whose_model_is_gone_has_not_succeeded(rig, server, then, monkeypatch):
    monkeypatch.setattr("workers.backends.programs.command._GRACE_SECONDS", 0.1)
    server.always("m", Status(401))
    run = await rig.run(rig.agent("command", command=ASK + then, model=rig.model()))
    assert run.ended == ("failed", "provider")


PLUGIN = """
import workers

class Echo(workers.Backend):
    name, takes = "echo", frozenset()
    capabilities = workers.Capabilities(tools=False, uses_model=False)

    async def run(self, spec, progress):
        progress.emit(workers.Text("Echoing."))
        return workers.Ending(spec.prompt)

BACKEND = Echo()
"""


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    about = tmp_path / "site/echo_backend-1.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text("Name: echo-backend\nVersion: 1\n")
    points = {"echo": "BACKEND", "http": "BACKEND", "wrong": "Echo", "broken": "absent"}
    lines = "".join(f"{name} = echo_backend:{target}\n" for name, target in points.items())
    (about / "entry_points.txt").write_text(f"[mission_engine.backends]\n{lines}")
    (tmp_path / "site/echo_backend.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path / "site")
    registry._plugins.cache_clear()
    yield
    registry._plugins.cache_clear()


async def test_another_package_adds_a_backend_but_replaces_none(rig, plugins):
    assert "echo" in set(workers.backend_names()) - set(workers.backend_names(installed=False))
    assert (await rig.run(rig.agent("echo"))).outcome.text == "Do the task."
    assert workers.backend_for("http").name == "http"
    for name, said in (("wrong", "instance"), ("broken", "did not load"), ("ecko", "one of")):
        with pytest.raises(SetupError, match=said):
            workers.backend_for(name)


def test_every_public_name_can_be_imported():
    assert all(getattr(workers, name) for name in workers.__all__)


def test_preparing_any_backend_imports_no_http_client():
    code = """import sys, workers
for name in workers.backend_names(installed=False):
    workers.backend_for(name)
workers.prepare_agent(workers.Agent(backend="claude", command="/bin/sh"), {})
workers.agent_hidden(workers.Agent(backend="acp"))
print(*sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "workers.backends.programs.codex" in loaded
    assert "httpx" not in loaded
