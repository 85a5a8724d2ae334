"""What a newcomer copies names models that are served today, at a price that is told truly."""

import re
from pathlib import Path

import pytest

from tests.support.providers import PROVIDERS
from workers import MAKERS, resolve_model

ROOT = Path(__file__).parents[3]
COPIED = (
    *("README.md", "docs/*.md", "scripts/example"),
    *("missions/examples/**/*.y*ml", "engine/**/*.py"),
)
LABEL = re.compile(rf"(?<![\w/@.-])({'|'.join(PROVIDERS)})/((?:[a-z-]+/)?[a-z]+-[\w.-]*\d[\w.-]*)")
UNLISTED = "anthropic/claude-opus-99"


def test_every_model_that_is_named_is_served():
    files = [file for pattern in COPIED for file in ROOT.glob(pattern)]
    named = {
        (file.relative_to(ROOT).as_posix(), provider, name.rstrip("."))
        for file in files
        for provider, name in LABEL.findall(file.read_text())
    }
    assert ("README.md", "openai", MAKERS["openai"].default_model) in named
    served = {f"{maker}/{name}" for maker, each in PROVIDERS.items() for name in each.models}
    served |= set(PROVIDERS["openrouter"].models)  # its own names have a maker in them
    assert [each for each in sorted(named) if f"{each[1]}/{each[2]}" not in served] == []
    in_examples = [f"{maker}/{name}" for file, maker, name in named if file.startswith("missions")]
    assert all(resolve_model(label, {}).price for label in in_examples)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limits", "named", "picked"),
    [({"cost": 5}, "assumed: $", "highest rate if"), ({}, "price unknown", "unknown cost if")],
)
def test_check_says_how_an_unlisted_model_and_a_clis_pick_are_priced(
    project, limits, named, picked
):
    project.env["ANTHROPIC_API_KEY"] = "made-up-key-123"
    roles = {"worker": {"backend": "claude", "command": "true"}, "validator": {"model": UNLISTED}}
    ran = project.engine("check", project.mission(roles=roles, limits=limits))
    page = " ".join(ran.stdout.split())
    assert ran.code == 0, ran
    assert f"{UNLISTED} ({named}" in page
    assert picked in page
    assert page.count("claude-opus-99 has no list price") == len(limits)


@pytest.mark.slow
def test_a_run_warns_of_an_assumed_price_and_counts_it(project, server):
    project.env |= {"ANTHROPIC_API_KEY": "made-up-key-123", "ANTHROPIC_BASE_URL": server.root}
    server.always("*", "Done.")
    ran = project.run(roles={"worker": {"model": UNLISTED}}, checks="true", limits={"cost": 5})
    assert ran.code == 0, ran
    assert sum("has no list price" in text for text in ran.result["warnings"]) == 1
    assert ran.result["usage"]["cost_usd"] > 0
