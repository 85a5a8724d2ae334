"""The makers' SDKs as referees: they read the scripted server, and their types our requests."""

import json
import typing
from collections.abc import Iterable

import httpx
import pytest

from tests.support.model_server import Reply, Tokens, call
from tests.workers.rig import VERDICT
from tests.workers.wires import APIS, COMPLETED, PDF, PNG
from workers import Attachment

pytestmark = pytest.mark.slow

CALLS = [call("run", command="ls"), call("read_file", path="a.png")]
REPLY = Reply("Let me look at both of them.", CALLS, Tokens(100, 20, 30), reasoning="A thought.")
EXPECTED = REPLY.text, [(c.name, c.arguments) for c in CALLS], (100, 20, 30)
HELLO = [{"role": "user", "content": "Hello."}]


def options(url):
    return {"api_key": "made-up", "base_url": url, "_strict_response_validation": True}


def read_chat(server, stream):
    with pytest.importorskip("openai").OpenAI(**options(server.url)) as client:
        if stream:
            usage = {"stream_options": {"include_usage": True}}
            with client.chat.completions.stream(model="m", messages=HELLO, **usage) as events:
                got = events.get_final_completion()
        else:
            got = client.chat.completions.create(model="m", messages=HELLO)
    message, usage = got.choices[0].message, got.usage
    calls = [(c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls]
    cached = usage.prompt_tokens_details.cached_tokens
    return message.content, calls, (usage.prompt_tokens, usage.completion_tokens, cached)


def read_responses(server, stream):
    with pytest.importorskip("openai").OpenAI(**options(server.url)) as client:
        if stream:
            with client.responses.stream(model="m", input=HELLO) as events:
                got = events.get_final_response()
        else:
            got = client.responses.create(model="m", input=HELLO)
    calls = [(i.name, json.loads(i.arguments)) for i in got.output if i.type == "function_call"]
    cached = got.usage.input_tokens_details.cached_tokens
    return got.output_text, calls, (got.usage.input_tokens, got.usage.output_tokens, cached)


def read_anthropic(server, stream):
    asked = {"model": "m", "messages": HELLO, "max_tokens": 100}
    with pytest.importorskip("anthropic").Anthropic(**options(server.root)) as client:
        if stream:
            with client.messages.stream(**asked) as events:
                got = events.get_final_message()
        else:
            got = client.messages.create(**asked)
    thought, text, *calls = got.content
    assert (thought.thinking, bool(thought.signature)) == (REPLY.reasoning, True)
    cached = got.usage.cache_read_input_tokens
    counts = got.usage.input_tokens + cached, got.usage.output_tokens, cached
    return text.text, [(c.name, c.input) for c in calls], counts


def read_gemini(server, stream):
    genai = pytest.importorskip("google.genai")
    direct = {"base_url": server.root, "httpx_client": httpx.Client(trust_env=False)}
    with genai.Client(api_key="made-up", vertexai=False, http_options=direct) as client:
        asked = {"model": "m", "contents": "Hello."}
        models = client.models
        chunks = [*models.generate_content_stream(**asked)] if stream else []
        chunks = chunks or [models.generate_content(**asked)]
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    calls = [(p.function_call.name, p.function_call.args) for p in parts if p.function_call]
    usage = chunks[-1].usage_metadata
    output = usage.candidates_token_count + usage.thoughts_token_count
    text = "".join(part.text or "" for part in parts if not part.thought)
    return text, calls, (usage.prompt_token_count, output, usage.cached_content_token_count)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("read", [read_chat, read_responses, read_anthropic, read_gemini])
def test_the_official_sdk_reads_the_scripted_server(server, read, stream, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server.queue("m", REPLY)
    assert read(server, stream) == EXPECTED


def conforms(value, kind):
    """Strictly, which pydantic is not: it skips unknown keys, and checks iterables lazily."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    extensions = pytest.importorskip("typing_extensions")
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return conforms(value, arguments[0])
    if origin in (typing.Union, type(int | str)):
        return any(conforms(value, choice) for choice in arguments)
    if origin is typing.Literal:
        return value in arguments
    if extensions.is_typeddict(kind):
        hints = extensions.get_type_hints(kind, include_extras=True)
        needed = {key for key, hint in hints.items() if typing.get_origin(hint) is typing.Required}
        return (
            isinstance(value, dict)
            and needed <= value.keys() <= hints.keys()
            and all(conforms(item, hints[key]) for key, item in value.items())
        )
    if origin is dict:
        return isinstance(value, dict)
    if origin in (list, Iterable):
        return isinstance(value, list) and all(conforms(item, arguments[0]) for item in value)
    if kind is object:
        return True
    return type(value) is kind or (kind is float and type(value) is int)


def is_valid(api, body):
    if api == "gemini":
        types = pytest.importorskip("google.genai.types")
        forms = {"contents": types.Content, "tools": types.Tool, "systemInstruction": types.Content}
        forms["generationConfig"] = types.GenerationConfig
        try:
            for key, value in body.items():
                for item in value if isinstance(value, list) else [value]:
                    forms[key].model_validate_json(json.dumps(item))
        except (KeyError, ValueError):
            return False
        return True
    module = {
        "chat": "openai.types.chat.completion_create_params",
        "responses": "openai.types.responses.response_create_params",
        "anthropic": "anthropic.types.message_create_params",
    }[api]
    params = vars(pytest.importorskip(module))
    [kind] = [params[name] for name in params if name.endswith("CreateParams")]
    return conforms(body, kind)


@pytest.mark.parametrize("api", APIS)
async def test_our_requests_have_the_sdks_types(rig, server, api):
    (rig.checkout / "a.png").write_bytes(PNG)
    # On Chat Completions, reasoning is other makers' addition, which OpenAI's types lack.
    turn = Reply("Looking.", [*CALLS, call("run")], reasoning="" if api == "chat" else "Hm.")
    server.queue("m", turn, Reply("Cut", finish="length"), "Done.", "{}")
    model = rig.model(api=api, max_output=4000, quirks={"stateless": True})
    files = (Attachment("a.pdf", "application/pdf", PDF), Attachment("a.png", "image/png", PNG))
    for backend in ("http", "single"):
        agent = rig.agent(backend, model=model, effort="high")
        assert (await rig.run(agent, attachments=files, answer=VERDICT)).ended == COMPLETED
    assert [is_valid(api, request.json) for request in server.requests] == [True] * 4
    server.requests[2].conversation[-1]["misspelt"] = 1
    assert not is_valid(api, server.requests[2].json)
