"""Models, keys and settings, as they are checked before any request."""

import re

import pytest

from tests.workers.rig import KEY
from workers import Agent, Price, SetupError, context_limit, estimate_tokens, resolve_model


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("http://localhost:8080", "http://localhost:8080/v1"),
        ("http://[::1]:8080/v1/", "http://[::1]:8080/v1"),
        ("http://127.0.0.1/v1beta/openai", "http://127.0.0.1/v1beta/openai"),
    ],
)
def test_a_loopback_entry_is_free_and_gets_no_makers_key(given, url):
    model = resolve_model("m", {"OPENAI_API_KEY": KEY}, {"base_url": given})
    assert (model.base_url, model.name, model.key_env, model.price) == (url, "m", None, Price(0, 0))


def test_providers_and_list_prices():
    assert resolve_model("ollama/a/b", {"OLLAMA_HOST": "0.0.0.0"}).base_url.endswith(":11434/v1")
    hosted = resolve_model("anthropic/claude-sonnet-4-5", {})
    assert (hosted.api, hosted.key_env) == ("anthropic", "ANTHROPIC_API_KEY")
    assert 0 < hosted.price.cached < hosted.price.input < hosted.price.cache_write
    assert resolve_model("openai/gpt-5", {}).quirks.output_field == "max_completion_tokens"
    assert resolve_model("openai/nonesuch", {}).price is None
    assert resolve_model("gpt-5", {}, {"base_url": "https://models.invalid"}).price is None


def test_a_long_prompt_takes_the_higher_tier():
    price = Price(1, 2, tiers=((1000, Price(10, 20)),))
    assert (price.cost(1000, 0), price.cost(2000, 100)) == pytest.approx((0.001, 0.022))


@pytest.mark.parametrize(
    ("label", "entry", "key"),
    [
        ("gpt-5", None, "model"),
        ("openai/", None, "model"),
        ("m", {"base_url": "localhost:8080"}, "base_url"),
        ("m", {"base_url": "http://host:port"}, "base_url"),
        ("m", {"base_url": "http://ho\x01st"}, "base_url"),
        ("m", {"base_url": "http://127.0.0.300"}, "base_url"),
        ("m", {"base_url": "http://models..invalid"}, "base_url"),
        ("m", {"base_url": "http://[::1]8080"}, "base_url"),
        ("m", {"headers": {"x": "a\nb"}}, "headers"),
        ("m", {"quirks": {"stream_usag": False}}, "quirks"),
        ("m", {"quirks": {"stream_usage": "no"}}, "quirks"),
        ("m", {"quirks": {"max_temperature": True}}, "quirks"),
        ("m", {"api": "embedded", "name": "a/b", "base_url": "http://localhost"}, "base_url"),
        ("embedded/./no/such/folder", None, "name"),
    ],
)
def test_a_faulty_model_names_its_key(label, entry, key):
    with pytest.raises(SetupError) as refusal:
        resolve_model(label, {}, entry)
    assert refusal.value.key == key


@pytest.mark.parametrize(
    ("backend", "settings", "key"),
    [
        ("http", {"model": None}, "model"),
        ("http", {"effort": "lots"}, "effort"),
        ("single", {"temperature": 9}, "temperature"),
        ("command", {}, "command"),
        ("command", {"command": "true", "max_cost": 1}, "max_cost"),
        ("claude", {"temperature": 0}, "temperature"),
        ("claude", {"command": "/no/such/claude"}, "command"),
        ("nonesuch", {}, "backend"),
    ],
)
def test_what_a_backend_cannot_do_is_refused_by_name(rig, backend, settings, key):
    with pytest.raises(SetupError) as refusal:
        rig.agent(backend, **settings)
    assert refusal.value.key == key


@pytest.mark.parametrize("environ", [{}, {"TEST_KEY": " "}, {"TEST_KEY": "two\nlines"}])
async def test_a_missing_key_is_refused(rig, environ):
    rig.environ = environ
    with pytest.raises(SetupError, match="TEST_KEY"):
        await rig.run()


async def test_keys_and_secrets_are_masked(rig):
    agent = rig.agent(model=rig.model(headers={"X-Api-Key": "header-secret", "X-Title": "a title"}))
    async with rig.gateway(agent, secrets=['pa"ss', ""]) as gateway:
        assert gateway.secrets == (KEY, "header-secret", 'pa"ss')
        assert re.fullmatch(r"(\[masked:\S+ ){3}ok", gateway.mask(f'{KEY} pa"ss pa\\"ss ok'))


def test_estimates_and_the_default_context_budget(rig):
    assert estimate_tokens("abcd" * 100) == 100
    assert estimate_tokens("語" * 100) > 100
    assert context_limit(Agent(model=rig.model())) is None
    assert context_limit(Agent(model=rig.model(context=8000))) == 6000
    assert context_limit(Agent(model=rig.model(context=8000, max_output=500))) == 7500
