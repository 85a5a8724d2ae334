"""What each family of models is sent, and what is refused because it would get a 400."""

import json

import pytest

from tests.support.model_server import Call, call
from tests.workers.rig import KEY
from tests.workers.test_sdks import is_valid
from tests.workers.wires import APIS, COMPLETED
from workers import SetupError, resolve_model
from workers.wire.messages import Setting
from workers.wire.registry import WIRES

SUMMARISED = {"type": "adaptive", "display": "summarized"}


def body_for(model, cap=None, **setting):
    composer = WIRES[model.api].composer(model, Setting(system="", **setting))
    return json.loads(composer.request().render(cap))


@pytest.mark.parametrize(
    ("label", "refused", "taken"),
    [
        ("anthropic/claude-opus-5-5", "none", "max"),
        ("anthropic/claude-fable-5-2", "none", "xhigh"),
        ("anthropic/claude-sonnet-4-6", "xhigh", "max"),
        ("anthropic/claude-sonnet-5-5", "minimal", "none"),
        ("openai/gpt-5", "xhigh", "minimal"),
        ("openai/gpt-5.1", "minimal", "none"),
        ("openai/gpt-5.5", "minimal", "xhigh"),
        ("openai/gpt-6.1-terra", "minimal", "none"),
        ("openai/gpt-6.2-sol", "none", "max"),
        ("gemini/gemini-3.5-flash", "xhigh", "minimal"),
        ("gemini/gemini-3.8-flash", "minimal", "low"),
        ("gemini/gemini-3.1-pro-preview", "xhigh", "medium"),
        ("gemini/gemini-4-neon", "minimal", "xhigh"),
        ("xai/grok-4.3", "max", "none"),
        ("xai/grok-4.5", "none", "high"),
        ("xai/grok-4.7", "none", "xhigh"),
    ],
)
def test_an_effort_that_the_model_lacks_is_refused(rig, label, refused, taken):
    model = resolve_model(label, {})
    assert rig.agent(model=model, effort=taken).effort == taken
    with pytest.raises(SetupError, match=f"takes only .*{taken}"):
        rig.agent(model=model, effort=refused)


def test_a_model_that_reasons_by_default_takes_a_temperature_only_with_that_off(rig):
    model = resolve_model("openai/gpt-5.5", {})
    with pytest.raises(SetupError, match="effort: none"):
        rig.agent(model=model, temperature=0)
    rig.agent(model=model, temperature=0, effort="none")
    rig.agent(model=resolve_model("openai/gpt-5.4", {}), temperature=0)
    with pytest.raises(SetupError, match=r"remove it$"):
        rig.agent(model=resolve_model("openai/gpt-6.2-sol", {}), temperature=0)


@pytest.mark.parametrize(
    ("name", "effort", "thinking"),
    [
        ("claude-opus-5-6", None, SUMMARISED),
        ("claude-opus-4-8", None, None),
        ("claude-opus-5", "none", {"type": "disabled"}),
        ("claude-sonnet-5-5", "none", {"type": "between_tools"}),
        ("global.anthropic.claude-sonnet-5-5", None, SUMMARISED),
        ("anthropic.claude-haiku-4-5", "low", {"type": "enabled", "budget_tokens": 2048}),
    ],
)
def test_claude_is_sent_the_thinking_that_it_takes(name, effort, thinking):
    model = resolve_model(f"anthropic/{name}", {})
    assert body_for(model, effort=effort).get("thinking") == thinking


def test_gemini_is_asked_for_its_thoughts_only_if_it_thinks():
    thinking, plain = (
        body_for(resolve_model(f"gemini/{name}", {})).get("generationConfig")
        for name in ("gemini-3.1-pro-preview", "gemini-3.5-flash-lite")
    )
    assert (thinking, plain) == ({"thinkingConfig": {"includeThoughts": True}}, None)


def test_geminis_continuation_is_a_reply_that_was_cut():
    reader = WIRES["gemini"].reader()
    part = {"content": {"parts": [{"text": "So far"}]}, "finishReason": "CONTINUATION"}
    reader.read_event({"candidates": [part]})
    assert reader.finish == "length"


def test_openai_is_asked_for_a_summary_only_by_a_quirk():
    entry = {"api": "responses", "name": "gpt-6.2-sol"}
    usual = resolve_model("m", {}, entry)
    asked = resolve_model("m", {}, {**entry, "quirks": {"reasoning_summary": True}})
    assert body_for(usual, effort="low")["reasoning"] == {"effort": "low"}
    assert body_for(asked, effort="low")["reasoning"] == {"effort": "low", "summary": "auto"}


@pytest.mark.parametrize(
    ("name", "field"), [("gpt-5.5", "max_completion_tokens"), ("qwen3-coder", "max_tokens")]
)
def test_the_field_for_the_cap_follows_the_name_at_any_address(name, field):
    body = body_for(resolve_model(name, {}, {"base_url": "https://proxy.invalid"}), cap=99)
    assert [key for key in body if body[key] == 99] == [field]


async def test_anthropic_streams_tool_input_eagerly_and_a_broken_one_is_survived(rig, server):
    rig.environ |= {"ANTHROPIC_BASE_URL": server.root, "ANTHROPIC_API_KEY": KEY}
    server.queue("*", call("list_files"), Call("run", '{"command": "ls'), "Done.", "Done.")
    own = resolve_model("anthropic/claude-sonnet-5-5", rig.environ)
    assert (await rig.run(rig.agent(model=own))).ended == COMPLETED
    await rig.run(rig.agent(model=rig.model(api="anthropic", name=own.name)))
    first, *_, at_another_server = (request.json for request in server.requests)
    assert all(tool["eager_input_streaming"] for tool in first["tools"])
    assert is_valid("anthropic", first)
    assert "eager_input_streaming" not in json.dumps(at_another_server)


@pytest.mark.parametrize("api", APIS)
async def test_a_bearer_key_and_a_query_on_each_wire(rig, server, api):
    server.queue("m", "Done.")
    model = rig.model(api=api, auth="bearer", base_url=f"{server.root}/team/?v=2026-01&x=a%2Fb")
    assert (await rig.run(rig.agent(model=model))).ended == COMPLETED
    [request] = server.requests
    path = {
        "chat": "chat/completions?",
        "responses": "responses?",
        "anthropic": "messages?",
        "gemini": "models/m:streamGenerateContent?alt=sse&",
    }[api]
    assert request.path == f"/team/{path}v=2026-01&x=a%2Fb"
    with_key = {name: value for name, value in request.headers.items() if KEY in value}
    assert with_key == {"authorization": f"Bearer {KEY}"}
