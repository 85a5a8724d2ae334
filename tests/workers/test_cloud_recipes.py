"""The recipes of docs/cloud-providers.md, held against each provider's own SDK.

The engine sends to the scripted server. An SDK's request is caught before it has a socket.
"""

import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import attrs
import httpx
import pytest

from missions import load_mission
from tests.support.model_server import call
from tests.workers.rig import KEY
from tests.workers.test_sdks import is_valid
from tests.workers.wires import COMPLETED
from workers import resolve_model

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[2] / "docs" / "cloud-providers.md"
RECIPES = {
    name: text
    for text, name in re.findall(r"```yaml\n(models:\n  ([\w-]+):.*?)```", PAGE.read_text(), re.S)
}
AZURE = "https://example-resource.openai.azure.com"


class Caught(BaseException):
    """An SDK would retry an Exception, or wrap it."""


def catching(library):
    def catch(request):
        raise Caught(request)

    return library.Client(transport=library.MockTransport(catch), trust_env=False)


def sdk_options():
    return {"api_key": KEY, "http_client": catching(pytest.importorskip("httpx2"))}


def azure(body):
    client = pytest.importorskip("openai").OpenAI(base_url=f"{AZURE}/openai/v1/", **sdk_options())
    client.responses.create(**body)


def azure_dated(body):
    place = {"azure_endpoint": AZURE, "api_version": "2025-04-01-preview"}
    pytest.importorskip("openai").AzureOpenAI(**place, **sdk_options()).responses.create(**body)


def foundry(body):
    sdk = pytest.importorskip("anthropic")
    sdk.AnthropicFoundry(resource="example-resource", **sdk_options()).messages.create(**body)


def bedrock(body):
    sdk = pytest.importorskip("anthropic")
    sdk.AnthropicBedrockMantle(aws_region="us-east-1", **sdk_options()).messages.create(**body)


def vertex(body):
    client = pytest.importorskip("google.genai").Client(
        vertexai=True,
        project="example-project",
        location="global",
        credentials=pytest.importorskip("google.oauth2.credentials").Credentials(KEY),
        http_options={"api_version": "v1", "httpx_client": catching(httpx)},
    )
    config = {key: body[key] for key in ("tools", "systemInstruction")} | body["generationConfig"]
    asked = {"model": "gemini-3.1-pro-preview", "contents": body["contents"], "config": config}
    list(client.models.generate_content_stream(**asked))


SDKS = {
    "azure": azure,
    "azure-dated": azure_dated,
    "foundry": foundry,
    "bedrock": bedrock,
    "vertex": vertex,
}


def model_of(name, folder):
    path = folder / "mission.yaml"
    path.write_text(
        f"goal: g\nchecks: 'true'\nroles: {{worker: {{model: {name}}}}}\n{RECIPES[name]}"
    )
    entry = attrs.asdict(load_mission(path).models[name])
    return resolve_model(name, {}, {k: v for k, v in entry.items() if v not in (None, {})})


def with_the_key(headers):
    return {name: value for name, value in headers.items() if KEY in value}


def in_camel_case(value):
    """Google's API reads a field's name in either case, and its SDK sends some of each."""
    text = re.sub(
        r'"\w+":', lambda key: re.sub("_(.)", lambda m: m[1].upper(), key[0]), json.dumps(value)
    )
    return json.loads(text)


def test_every_recipe_has_an_sdk():
    assert RECIPES.keys() == SDKS.keys()


@pytest.mark.parametrize("name", SDKS)
async def test_a_recipe_sends_what_the_providers_sdk_does(rig, server, name):
    model = model_of(name, rig.folder)
    assert model.price.output > 0
    assert model.context >= 1_000_000
    gcloud = rig.folder / "gcloud"
    gcloud.write_text(f"#!/bin/sh\necho {KEY}\n")
    gcloud.chmod(0o755)
    rig.environ = {"PATH": str(rig.folder), model.key_env or "UNUSED": KEY}
    rig.limit(cost=5)
    address = urlsplit(model.base_url)
    on_loopback = attrs.evolve(model, base_url=server.root + address.path)
    server.queue(model.name, call("list_files"), "Done.")
    assert (await rig.run(rig.agent(model=on_loopback))).ended == COMPLETED
    ours = server.requests[-1]

    with pytest.raises(Caught) as caught:
        SDKS[name](ours.json)
    [theirs] = caught.value.args
    assert f"https://{address.netloc}{ours.path}" == str(theirs.url)
    expected = with_the_key(theirs.headers)
    if name == "foundry":
        del expected["api-key"]  # a second copy, which the SDK says that the endpoint does not need
    assert with_the_key(ours.headers) == expected
    assert ("anthropic-version" in ours.headers) == ("anthropic-version" in theirs.headers)
    assert is_valid(model.api, ours.json)
    assert in_camel_case(ours.json) == in_camel_case(json.loads(theirs.content))
    if model.api == "responses":
        assert ours.json["store"] is False
