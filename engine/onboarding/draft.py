"""A first mission file, from what was found."""

import json
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence

import yaml

from engine.onboarding.agents import Offer
from engine.onboarding.project import Findings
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
#   confirmer: {{model: {default_label("ollama")}}}  # with Ollama running
# To try the gate with no model, see the `command` backend in docs/agent-clis.md."""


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
    goal: str,
    found: Findings,
    roles: Mapping[str, Offer],
    place: Mapping[str, str],
    failing: Collection[str] = (),
) -> str:
    """`place` holds `repo` and `workdir`, where their defaults would be wrong.

    The lints among `failing` are left as comments.
    """
    parts = [
        [
            "# `engine check` shows what this would do and spend, and `engine run` runs it.",
            _block({"goal": goal.replace("${{", "${{ '${{' }}"), **place}),
            "# Commits and pull requests take their title from the goal, unless you set `title`.",
        ],
        list(_preparing(found)),
        list(_checks(found, failing)),
        [
            "# Stop before any model is called if a check cannot run here, or times out.",
            "strict_base: true",
        ],
        _image(found.image) if found.image else [],
        [
            "# Who may let a change alter old tests or tools' settings: judges, approve or never.",
            f"tests: {{waivers: {'judges' if 'validator' in roles else 'approve'}}}",
        ],
        _require(goal, roles),
        list(_roles(roles)) if roles else [_NO_ROLES],
        list(_limits(roles)),
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def _preparing(found: Findings) -> Iterator[str]:
    if found.carry:
        yield "# Git lacks these, so checkouts get your copies. To keep one fresh, use `setup`."
        yield _block({"carry": _Row(found.carry)})
    if install := found.install:
        keys = {"files": _Row(install.files), "install": install.command, "update": install.update}
        yield "# `install` runs once for each state of `files`. A worker may ask for `update`."
        yield _block({"dependencies": {key: value for key, value in keys.items() if value}})
    if found.setup:
        yield "# Prepares each checkout, in the sandbox, with the network."
        yield _block({"setup": found.setup})


def _checks(found: Findings, failing: Collection[str]) -> Iterator[str]:
    yield "# The delivered commit must pass these, in a clean checkout with no network."
    yield "checks:"
    for test in [suite.test for suite in found.suites] or [_NO_CHECK]:
        yield f"  {_item(test)}"
    for lint in found.lints:
        yield f"  # {_item(lint)}  # it fails already" if lint in failing else f"  {_item(lint)}"


def _image(image: str) -> list[str]:
    """Elsewhere than on Linux, a container is the only sandbox."""
    setting = f"sandbox: {{image: {json.dumps(image)}}}"
    if sys.platform == "linux":
        return ["# To run everything in your devcontainer's image:", f"# {setting}"]
    return ["# Everything runs in your devcontainer's image.", setting]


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


class _Row(tuple[str, ...]):
    """A list that is written on one line."""


class _Dumper(yaml.SafeDumper):
    def represent_row(self, row: _Row) -> yaml.Node:
        return self.represent_sequence("tag:yaml.org,2002:seq", row, flow_style=True)

    def represent_text(self, text: str) -> yaml.Node:
        """Only in double quotes does a line break of any kind read back as it was."""
        style = '"' if set(text) & set("\x85\u2028\u2029") else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(_Row, _Dumper.represent_row)


def _block(value: object) -> str:
    return yaml.dump(value, None, _Dumper, sort_keys=False, allow_unicode=True, width=1000).rstrip()


def _item(text: str) -> str:
    return _block([text])
