"""The option --model, which replaces the models that a mission's roles name."""

from collections.abc import Mapping, Sequence
from typing import Self

import attrs

from engine.errors import Refusal
from missions import Role
from workers import backend_for

_ROLES = ("worker", "validator", "confirmer", "planner")


@attrs.frozen
class ModelOverrides:
    for_all: str | None  # --model MODEL
    by_role: Mapping[str, str]  # --model ROLE=MODEL

    @classmethod
    def parse(cls, values: Sequence[str]) -> Self:
        """Read the option's values, of which the last wins. Raises Refusal."""
        for_all, by_role = None, {}
        for value in values:
            if "=" in value:
                kind, _, model = value.partition("=")
                if kind not in _ROLES:
                    raise Refusal(f"--model {value}: the role must be one of {', '.join(_ROLES)}.")
                by_role[kind] = model
            else:
                for_all = model = value
            if not model:
                raise Refusal("--model needs a model: PROVIDER/MODEL, or an entry of `models`.")
        return cls(for_all, by_role)

    def model_for(self, kind: str) -> str | None:
        return self.by_role.get(kind, self.for_all)

    def rungs_left(self, ladder: Sequence[Role]) -> Sequence[Role]:
        """Return a worker's ladder. A model for the worker replaces it with its first rung."""
        return ladder[:1] if self.model_for("worker") else ladder

    def apply(self, kind: str, settings: Role) -> Role:
        """Return a role's settings with the model that the option gives it.

        The role moves to `http` if a model is given for all roles, or if it had no use for one.
        """
        model = self.model_for(kind)
        if model is None:
            return settings
        if self.for_all is None and uses_model(settings):
            return attrs.evolve(settings, model=model, login=False)
        return attrs.evolve(
            settings, model=model, backend="http", command=None, script=None, login=False
        )


def uses_model(settings: Role) -> bool:
    return bool(settings.model) or backend_for(settings.backend).capabilities.uses_model
