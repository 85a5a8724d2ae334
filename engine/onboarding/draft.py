"""A first mission file, from what was found."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from engine.onboarding.agents import Offer
from engine.onboarding.project import Suite
from engine.text import one_line
from workers import default_label

DEFAULT_GOAL = "Make the checks pass, without weakening any test."
COST_LIMIT = 5
# Exit 127 stops a run on the base, before any model is called.
_NO_CHECK = "echo Put your test command under checks in the mission file; exit 127"
_NO_ROLES = f"""\
# No agent CLI, key or local model server was found. Fill in these lines, or name
# a model for one run: engine run --model PROVIDER/MODEL
# roles:
#   worker: {{backend: claude}}  # with ANTHROPIC_API_KEY
#   validator: {{model: {default_label("openai")}}}  # with OPENAI_API_KEY
#   confirmer: {{model: {default_label("ollama")}}}  # with Ollama running"""


def choose_roles(offers: Sequence[Offer]) -> dict[str, Offer]:
    """The best offer works. Judges come from other makers where that is possible."""
    if not offers:
        return {}
    worker = offers[0]
    # A guessed local model is no judge for a hosted one, and one unpriced role lifts the limit.
    alike = [o for o in offers if (o.priced, o.paid) == (worker.priced, worker.paid)]
    plain_first = sorted(alike, key=lambda offer: "backend" in offer.role)
    validator = next((o for o in plain_first if o.maker != worker.maker), plain_first[0])
    others = [offer for offer in plain_first if offer.maker != validator.maker]
    confirmer = next((o for o in others if o.maker != worker.maker), others[0] if others else None)
    return {"worker": worker, "validator": validator} | (
        {"confirmer": confirmer} if confirmer else {}
    )


def draft_mission(
    goal: str, suites: Sequence[Suite], roles: Mapping[str, Offer], place: Mapping[str, str]
) -> str:
    """`place` holds `repo` and `workdir`, where their defaults would be wrong."""
    setup = " && ".join(suite.setup for suite in suites if suite.setup)
    checks = _block({"checks": [suite.test for suite in suites] or [_NO_CHECK]})
    parts = [
        [
            "# `engine check` shows what this would do and spend, and `engine run` runs it.",
            _block({"goal": goal.replace("${{", "${{ '${{' }}"), **place}),
        ],
        ["# Prepares each checkout, in the sandbox, with the network.", _block({"setup": setup})]
        if setup
        else [],
        [
            "# The delivered commit must pass these, in a clean checkout with no network.",
            checks.replace("\n-", "\n  -"),
        ],
        [
            "# Who may let a change alter old tests or tools' settings: judges, approve or never.",
            f"tests: {{waivers: {'judges' if 'validator' in roles else 'approve'}}}",
        ],
        _require(goal, roles),
        list(_roles(roles)) if roles else [_NO_ROLES],
        list(_limits(roles)),
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def _require(goal: str, roles: Mapping[str, Offer]) -> list[str]:
    if "validator" in roles:
        return [
            "# The evidence that a pass must have. For a bug or a feature, add fail_to_pass.",
            "require: [judged]",
        ]
    if goal == DEFAULT_GOAL:
        return []
    return [
        "# A check or a new test must fail before the change. For a refactoring, remove this.",
        "require: [fail_to_pass]",
    ]


def _roles(roles: Mapping[str, Offer]) -> Iterator[str]:
    if models := {name: entry for offer in roles.values() for name, entry in offer.models.items()}:
        yield _block({"models": models})
    yield "# The validator judges the worker's change, and the confirmer judges a pass again."
    yield "roles:"
    for name, offer in roles.items():
        settings = yaml.safe_dump(
            dict(offer.role), default_flow_style=True, sort_keys=False
        ).strip()
        yield f"  {name}: {settings}  # {one_line(offer.why)}"
    if "confirmer" not in roles:
        yield "  # confirmer: {model: PROVIDER/MODEL}  # without it, the validator's model confirms"


def _limits(roles: Mapping[str, Offer]) -> Iterator[str]:
    yield "limits:"
    if all(offer.priced for offer in roles.values()):
        yield f"  cost: {COST_LIMIT}  # USD, for the whole run"
    yield "  time: 1h"


def _block(keys: Mapping[str, Any]) -> str:
    return yaml.safe_dump(dict(keys), sort_keys=False, allow_unicode=True, width=1000).rstrip()
