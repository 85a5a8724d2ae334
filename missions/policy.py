"""The policy file of `engine gateway`. Its `models` and `gateway` are those of a mission."""

# ruff: noqa: RUF009 (`_key` makes an attrs field, not a shared default)

from collections.abc import Mapping
from pathlib import Path

import attrs

from missions.collector import FaultCollector
from missions.lint import lint_models
from missions.model import Count, GatewaySettings, ModelEntry, Name, Variable, _key
from missions.reader import read_bytes, read_tree
from missions.structure import Builder
from missions.tree import MappingNode


@attrs.frozen(kw_only=True)
class Caller:
    """Whoever holds one token."""

    token_env: Variable | None = _key("The variable that holds the token.", None)
    token_file: Path | None = _key("The file that holds the token.", None)
    models: tuple[Name, ...] | None = _key("The models that it may ask (all of `models`).", None)
    max_cost: float | None = _key("USD that it may spend while the gateway runs.", None)
    context_budget: Count | None = _key("The most input tokens of one request.", None)


@attrs.frozen(kw_only=True)
class GatewayPolicy:
    callers: Mapping[str, Caller] = _key("Who may use the gateway, by name.")
    models: Mapping[str, ModelEntry] = _key("How to reach each model.", dict)
    gateway: GatewaySettings = _key("What may be sent to a model.", GatewaySettings)


def load_gateway_policy(path: Path) -> GatewayPolicy:
    """Raises MissionError, with every fault."""
    root, faults = read_tree(read_bytes(path), str(path))
    collector = FaultCollector(str(path), root, faults)
    if not isinstance(root, MappingNode):
        collector.at((), "expected a policy: a mapping with the keys `callers` and `models`")
        collector.raise_any()
    policy = Builder(collector, folder=path.parent.resolve()).build(root, GatewayPolicy)
    collector.raise_any()
    for name, caller in policy.callers.items():
        if (caller.token_env is None) == (caller.token_file is None):
            collector.at(("callers", name), "give one of `token_env` and `token_file`")
        if caller.models is None and not policy.models:
            collector.at(("callers", name), "it has no model; give it `models`, or list some above")
    lint_models(policy.models, collector)
    collector.raise_any()
    models = {key: attrs.evolve(m, name=m.name or key) for key, m in policy.models.items()}
    return attrs.evolve(policy, models=models)
