"""Keys and models are tried before anyone is paid, and only a clear refusal stops a run."""

import threading

import attrs
import pytest
import trio

import workers
from tests.support.missions import FIX, MEND, PASS, command
from tests.support.model_server import Status
from tests.support.providers import PROVIDERS, Providers, key_of
from workers.gateway.client import lookup

RETIRED = {
    "anthropic": "claude-sonnet-4-5",
    "openai": "gpt-5",
    "gemini": "gemini-1.5-flash",
    "xai": "grok-2",
}
GPT, CLAUDE, GROK = map(workers.default_label, ("openai", "anthropic", "xai"))


@pytest.fixture
def providers():
    with Providers() as running:
        yield running


@pytest.fixture
def hosted(project, providers):
    project.env |= providers.variables(*PROVIDERS)
    return project


async def refusal_of(model, environ):
    if isinstance(model, str):
        model = workers.resolve_model(model, environ)
    ledger = workers.Ledger(None, None)
    async with workers.open_gateway([model], environ, ledger=ledger, on_receipt=None) as gateway:
        try:
            await workers.look_up(model, gateway)
        except workers.SetupError as error:
            return str(error)
    return None


@pytest.mark.parametrize("name", PROVIDERS)
async def test_each_default_passes_with_its_key_and_is_refused_with_another(providers, name):
    environ, label = providers.variables(name), workers.default_label(name)
    assert await refusal_of(label, environ) is None
    variable = PROVIDERS[name].key_variable
    refusal = await refusal_of(label, environ | {variable: "another-made-up-key"})
    assert f"refuses the key in {variable}" in refusal
    assert (len(providers.look_ups), providers.requests) == (2, [])


@pytest.mark.parametrize("name", RETIRED)
async def test_a_retired_model_is_refused_with_one_to_use(providers, name):
    refusal = await refusal_of(f"{name}/{RETIRED[name]}", providers.variables(name))
    assert f"has no model {RETIRED[name]}" in refusal
    assert workers.default_label(name) in refusal


NAME = GPT.partition("/")[2]
NO_SCOPE = {"message": "Missing scopes: api.model.read", "type": "invalid_request_error"}


@pytest.mark.parametrize(
    "answer",
    [
        (401, {"error": NO_SCOPE | {"code": None}}),
        (403, {"error": NO_SCOPE}),
        (401, b"<html>Sign in to the proxy</html>"),
        (401, {"error": {"message": "This route is not allowed", "code": 401}}),
        (404, {"error": {"message": f"Invalid URL (GET /v1/models/{NAME})", "code": None}}),
        (404, {"error": {"type": "not_found_error", "message": f"No route /v1/models/{NAME}"}}),
        (404, {"error": {"code": "model_not_found", "message": "Not found"}}),
        (404, f"Cannot GET /v1/models/{NAME}".encode()),
        (404, {"error": [NAME]}),
        (400, {"error": {"details": 7}}),
        (429, {"error": {"code": "insufficient_quota"}}),
        (500, {"error": {"code": "model_not_found", "message": NAME}}),
        (302, b""),
        (200, b"\xff\x00"),
    ],
)
async def test_an_unclear_answer_lets_the_run_go_on(providers, answer):
    providers.odd_look_ups["openai"] = lambda: answer
    assert await refusal_of(GPT, providers.variables("openai")) is None
    assert len(providers.look_ups) == 1


async def test_silence_lets_the_run_go_on(providers, monkeypatch):
    def stall():
        providers.stopping.wait()
        return 401, PROVIDERS["openai"].bad_key.body

    monkeypatch.setattr(lookup, "_SECONDS", 0.05)
    providers.odd_look_ups["openai"] = stall
    with trio.fail_after(10):
        assert await refusal_of(GPT, providers.variables("openai")) is None


async def test_it_goes_through_the_proxy_with_the_models_own_headers(server, monkeypatch):
    seen = []
    monkeypatch.setattr(server, "page", lambda *asked: seen.append(asked) or (200, {}))
    environ = {"http_proxy": server.root}
    environ |= {"OPENAI_BASE_URL": "http://models.invalid", "OPENAI_API_KEY": "made-up-key"}
    model = workers.resolve_model(GPT, environ)
    assert await refusal_of(attrs.evolve(model, headers={"X-Team": "blue"}), environ) is None
    [(path, headers)] = seen
    assert path == f"http://models.invalid/v1/models/{NAME}"
    assert (headers["x-team"], headers["authorization"]) == ("blue", "Bearer made-up-key")


@pytest.mark.parametrize(
    "url",
    [
        "https://team.openai.azure.com/openai/v1",
        "https://bedrock-mantle.us-east-1.api.aws/v1",
        "https://models.invalid/v1",
        "http://127.0.0.1:8080",
    ],
)
def test_clouds_strangers_and_local_servers_are_not_asked(url):
    model = workers.resolve_model("m", {}, {"base_url": url, "name": NAME, "key_env": "KEY"})
    assert lookup._path_for(model) is None


@pytest.mark.slow
def test_every_refusal_comes_at_once_at_its_place_and_nothing_is_left(hosted, providers):
    both_asked = threading.Barrier(2, timeout=4)

    def together(status):
        def answer():
            both_asked.wait()
            return status.status, status.body

        return answer

    providers.odd_look_ups = {n: together(PROVIDERS[n].bad_key) for n in ("xai", "gemini")}
    roles = {
        "worker": {"model": GPT},
        "validator": [{"model": workers.default_label(name)} for name in ("xai", "gemini")],
        "confirmer": {"model": "anthropic/claude-sonnet-4-5"},
    }
    checked = hosted.engine("check", hosted.mission(roles=roles))
    assert (checked.code, providers.look_ups) == (0, []), checked
    assert "A run tries them when it starts" in checked.stdout

    ran = hosted.run(roles=roles)
    assert (ran.code, providers.requests, ran.folder.exists()) == (2, [], False), ran
    lines = (hosted.root / "mission.yaml").read_text().splitlines()
    for label in (workers.default_label("xai"), "gemini/", "anthropic/claude-sonnet-4-5"):
        number = next(n for n, line in enumerate(lines, 1) if label in line)
        assert any(f"yaml:{number}:" in line and label in line for line in ran.stderr.splitlines())
    assert key_of("xai") not in ran.stderr


@pytest.mark.slow
def test_a_role_whose_fallback_works_is_warned_and_served(hosted, providers):
    hosted.env["XAI_API_KEY"] = "another-made-up-key"
    providers.queue("*", FIX, "Done.")
    ran = hosted.run(roles={"worker": {"model": "openai/gpt-5", "fallback": [CLAUDE, GROK]}})
    assert ran.code == 0, ran
    for label in ("openai/gpt-5", GROK):
        assert any(f"will do without model {label}" in text for text in ran.result["warnings"])


@pytest.mark.slow
def test_a_fallback_does_not_make_up_for_a_bad_key(hosted, providers):
    hosted.env["OPENAI_API_KEY"] = "another-made-up-key"
    ran = hosted.run(roles={"worker": {"model": GPT, "fallback": CLAUDE}})
    assert (ran.code, providers.requests) == (2, []), ran


@pytest.mark.slow
def test_a_review_asks_about_its_judges_alone(hosted, providers):
    roles = {"worker": {"model": "openai/gpt-5"}, "validator": {"model": "xai/grok-2"}}
    mission = hosted.mission(roles=roles)
    hosted.commit({"new.txt": "new"})
    ran = hosted.engine("review", mission, "--base", "HEAD~")
    assert (ran.code, "has no model grok-2" in ran.stderr) == (2, True), ran
    assert [path for path, _ in providers.look_ups] == ["/xai/v1/models/grok-2"]


@pytest.mark.slow
def test_a_resume_asks_only_while_a_model_has_work(hosted, providers):
    providers.queue("*", Status(400))
    providers.always("*", PASS)
    roles = {"worker": command(MEND), "validator": {"model": GPT}}
    assert hosted.run(roles=roles, tasks=[{"id": "fix", "approve": True}]).code == 3

    bad_key = {"OPENAI_API_KEY": "another-made-up-key"}
    hosted.env |= bad_key
    refused = hosted.resume()
    assert (refused.code, "refuses the key" in refused.result["reason"]) == (3, True), refused
    hosted.env |= providers.variables("openai")
    assert hosted.resume().code == 5

    hosted.env |= bad_key
    assert hosted.engine("approve", hosted.out, "fix").code == 0
    assert hosted.resume().code == 0
    assert len(providers.look_ups) == 3
