"""Whose model a name is, and so what it costs, at a maker's address and behind a proxy."""

from pathlib import Path

import attrs
import pytest

from tests.support.model_server import Reply, Tokens
from tests.workers.rig import KEY
from workers import Agent, Price, SetupError, context_limit, resolve_model
from workers.makers import MAKERS, dearest_price, default_label
from workers.models import makers_model
from workers.quirks import Quirks

LOOPBACK, STRANGER = "http://127.0.0.1:4000", "https://proxy.invalid"
HOSTED = [provider for provider, maker in MAKERS.items() if maker.key_env]
AZURE = "https://example.openai.azure.com/openai/v1"
BEDROCK = "https://bedrock-mantle.us-east-1.api.aws/anthropic"


def at(url, label):
    return resolve_model(label, {MAKERS[label.partition("/")[0]].url_env: url})


def traits(model):
    return model.hosted, model.price, model.context, model.api, model.quirks


@pytest.mark.parametrize("provider", HOSTED)
def test_a_default_model_is_listed_and_is_the_same_behind_any_proxy(provider):
    label = default_label(provider)
    model = resolve_model(label, {})
    assert model.hosted
    assert model.price.output > 0
    assert model.context >= 200_000
    assert traits(at(LOOPBACK, label)) == traits(at(STRANGER, label)) == traits(model)


@pytest.mark.parametrize("url", ["https://eu.api.openai.com/v1", AZURE])
def test_regional_and_azure_hosts_count_as_openais(url):
    own = resolve_model("openai/gpt-6.2-sol", {})
    assert traits(at(url, "openai/gpt-6.2-sol")) == traits(own)
    deployment = at(url, "openai/our-deployment")
    assert (deployment.api, deployment.quirks.stateless) == ("responses", True)


@pytest.mark.parametrize("url", [None, LOOPBACK, STRANGER])
@pytest.mark.parametrize(
    ("label", "maker"),
    [
        ("anthropic/claude-opus-9-9", "anthropic"),
        ("openai/gpt-9.9-sol", "openai"),
        ("gemini/gemini-9-xenon", "gemini"),
        ("xai/grok-9.9", "xai"),
        ("openai/claude-opus-9-9", "anthropic"),
        ("openrouter/openai/gpt-9.9-sol", "openai"),
    ],
)
def test_a_model_too_new_for_the_list_takes_its_makers_dearest_price(url, label, maker):
    model = at(url, label)
    assert (model.hosted, model.price, model.priced, model.price_warning) == (
        True,
        None,
        True,
        None,
    )
    limited = model.under_cost_limit()
    assert (limited.price, limited.price_is_assumed) == (dearest_price(maker), True)
    assert f"${limited.price.output:g} out" in limited.price_warning


@pytest.mark.parametrize("provider", ["anthropic", "openai", "gemini", "xai"])
def test_the_dearest_price_is_of_a_general_model(provider):
    usual = resolve_model(default_label(provider), {}).price
    assert usual.output <= dearest_price(provider).output <= 5 * usual.output


@pytest.mark.parametrize("url", [None, LOOPBACK])
def test_a_clis_own_pick_is_never_free(url):
    own = makers_model("anthropic", {"ANTHROPIC_BASE_URL": url})
    assert own.hosted
    assert not own.free
    listed = own.named("claude-opus-5-5").under_cost_limit()
    assert (listed.price.output, listed.price_is_assumed) == (20, False)
    for name in ("claude-opus-9-9", "some-alias"):
        assert own.named(name).price is None
        assert own.named(name).under_cost_limit().price == dearest_price("anthropic")


@pytest.mark.parametrize(
    "label",
    ["openai/qwen3-coder", "openai/gpt-oss-20b", "openai/someone/claude-like-7b", "ollama/gpt-5"],
)
def test_a_local_model_stays_free_and_on_chat_completions(label):
    model = at(LOOPBACK, label).under_cost_limit()
    assert (model.hosted, model.price, model.api) == (False, Price(0, 0), "chat")


def test_an_entry_is_a_makers_only_at_an_address_that_sells_its_models():
    def entry(url, name):
        return resolve_model("m", {}, {"api": "anthropic", "base_url": url, "name": name})

    assert entry(LOOPBACK, "claude-opus-5-5").free
    assert not entry(STRANGER, "claude-opus-5-5").priced
    assert not entry("https://api.anthropic.com.invalid", "claude-opus-5-5").priced
    assert not entry(BEDROCK, "someone.new-model").priced
    assert entry(BEDROCK, "anthropic.claude-opus-9-9").under_cost_limit().price_is_assumed
    assert not at(STRANGER, "openai/qwen3-coder").priced
    assert not resolve_model("openrouter/someone/new-model", {}).priced


@pytest.mark.parametrize("retired", ["grok-4", "grok-3", "grok-4-1-fast-reasoning"])
def test_a_rerouted_name_costs_what_its_successor_does(retired):
    assert resolve_model(f"xai/{retired}", {}).price == resolve_model("xai/grok-4.3", {}).price


@pytest.mark.parametrize(
    ("label", "budget", "limit"),
    [
        ("openai/gpt-5.4-mini", None, 272_000),
        ("openai/gpt-6.2-sol", None, 922_000),
        ("openai/gpt-6.2-sol", 1_000_000, 922_000),
        ("openai/gpt-6.2-sol", 50_000, 50_000),
    ],
)
def test_the_context_budget_keeps_to_the_real_input_limit(label, budget, limit):
    assert context_limit(Agent(model=resolve_model(label, {}), context_budget=budget)) == limit


@pytest.mark.parametrize(
    ("name", "limits", "cost"),
    [
        ("claude-opus-5-5", {}, 0.006),
        ("claude-opus-5-5", {"run": 5}, 0.006),
        ("claude-opus-9-9", {}, None),
        ("claude-opus-9-9", {"run": 5}, 0.015),
        ("claude-opus-9-9", {"session": 5}, 0.015),
    ],
)
async def test_what_a_session_behind_a_local_proxy_is_charged(rig, server, name, limits, cost):
    rig.environ |= {"ANTHROPIC_BASE_URL": server.root, "ANTHROPIC_API_KEY": KEY}
    rig.limit(cost=limits.get("run"))
    server.queue(name, Reply("Done.", usage=Tokens(1000, 100)))
    model = resolve_model(f"anthropic/{name}", rig.environ)
    run = await rig.run(rig.agent(model=model, max_cost=limits.get("session")))
    assert run.outcome.status == "completed"
    assert rig.ledger.spent.cost_usd == pytest.approx(cost)


def test_max_cost_still_refuses_a_strangers_unpriced_model(rig):
    with pytest.raises(SetupError, match="no known price"):
        rig.agent(model=rig.model(base_url=STRANGER, name="gpt-6.2-sol"), max_cost=1)


def test_the_docs_name_the_default_models_and_every_quirk():
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
    names = [maker.default_model for maker in MAKERS.values()]
    names += attrs.fields_dict(Quirks).keys() - {"given"}
    assert [name for name in names if f"`{name}`" not in page] == []
