"""A setting that passes `check` gets no 400 from a provider that refuses what its sources say."""

import httpx
import pytest

import workers
from tests.support.providers import PROVIDERS, Providers, key_of
from tests.workers.rig import Rig, finish

EFFORTS = (None, "none", "minimal", "low", "medium", "high", "xhigh", "max")
HELLO = {"messages": [{"role": "user", "content": "Hello."}]}
TOOLS = {"tools": [{"type": "function", "function": {"name": "run"}}]}
CLAUDE = {"model": "claude-opus-5-5", "max_tokens": 100, **HELLO}
GPT = {"model": "gpt-6.2-sol", **HELLO}
GEMINI = {"contents": [{"parts": [{"text": "Hello."}]}]}


@pytest.fixture
def providers():
    with Providers() as running:
        running.always("*", "Hello.")
        yield running


@pytest.mark.parametrize(
    ("path", "body", "fault"),
    [
        ("openai/v1/chat/completions", GPT, {"max_tokens": 100}),
        ("openai/v1/chat/completions", GPT, TOOLS),
        ("openai/v1/chat/completions", GPT, {"temperature": 0}),
        ("openai/v1/chat/completions", GPT, {"reasoning_effort": "none"}),
        ("anthropic/v1/messages", CLAUDE, {"thinking": {"type": "disabled"}}),
        ("anthropic/v1/messages", CLAUDE, {"messages": [{"role": "assistant", "content": []}]}),
        ("xai/v1/chat/completions", HELLO | {"model": "grok-4.5"}, {"reasoning_effort": "none"}),
        (
            "gemini/v1beta/models/gemini-3.8-flash:generateContent",
            GEMINI,
            {"generationConfig": {"thinkingConfig": {"thinkingLevel": "MINIMAL"}}},
        ),
    ],
)
def test_the_server_does_refuse(providers, path, body, fault):
    name = path.partition("/")[0]
    headers = {PROVIDERS[name].key_header: key_of(name), "anthropic-version": "2023-06-01"}
    with httpx.Client(
        base_url=providers.root, headers=headers, trust_env=False, verify=False
    ) as to:
        statuses = [to.post(path, json=sent).status_code for sent in (body, body | fault)]
    assert statuses == [200, 400]


@pytest.mark.slow
@pytest.mark.parametrize("name", PROVIDERS)
async def test_each_effort_and_temperature_is_refused_early_or_served(tmp_path, providers, name):
    rig = Rig(tmp_path, providers)
    rig.environ |= providers.variables(name)
    rig.limit(cost=1000)
    settings = [{"effort": e, "temperature": t} for e in EFFORTS for t in (None, 0.2)]
    for served in PROVIDERS[name].models:
        model = workers.resolve_model(f"{name}/{served}", rig.environ)
        for each in settings:
            try:
                agent = rig.agent("single", model=model, **each)
            except workers.SetupError:
                continue
            async with (
                rig.gateway(agent) as gateway,
                workers.backend_for("single").start(rig.spec(agent, gateway)) as session,
            ):
                await finish(session)
        assert providers.requests_for(served)
    assert providers.objections == []
