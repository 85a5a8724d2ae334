"""A role's settings, held against what a program can do. What it cannot is refused by name."""

import re
from collections.abc import Mapping

import attrs

from workers.agent import Agent
from workers.backends.programs.recipe import Recipe
from workers.errors import SetupError
from workers.models import Model, apis_of, makers_model

_WRITING_TOOLS = ("write_file", "edit_file")
_COMMAND_PATTERN = re.compile(r"(\w+)\((.+)\)")


def check_model_settings(agent: Agent) -> None:
    if agent.model is None:
        refuse_model_settings(agent, "without a `model`")
        return
    for other in agent.fallback:
        if agent.model.api not in apis_of(other):
            raise SetupError(
                f"a program cannot change its API during a session, so the fallback {other.label} "
                f"must have `api: {agent.model.api}`",
                key="fallback",
            )


def refuse_model_settings(agent: Agent, when: str) -> None:
    for key in ("context_budget", "idle_timeout", "max_cost", "fallback"):
        if getattr(agent, key) not in (None, ()):
            raise SetupError(f"`{key}` cannot be enforced {when}; remove it", key=key)


def model_for(recipe: Recipe, agent: Agent, environ: Mapping[str, str]) -> Model:
    """The role's model, with an API that the CLI speaks."""
    if agent.model:
        return with_api_of(recipe, agent.model)
    if recipe.maker is None:
        raise SetupError(f"{recipe.name} has no model of its own; give it a `model`", key="model")
    return with_api_of(recipe, makers_model(recipe.maker, environ))


def with_api_of(recipe: Recipe, model: Model) -> Model:
    # `openai/NAME` at another address is taken to have only the older API, unless a CLI needs more.
    offered = (*apis_of(model), *(("responses",) if model.label.startswith("openai/") else ()))
    api = next((api for api in offered if api in recipe.apis), None)
    if api is None:
        raise SetupError(
            f"{recipe.name} speaks only the {' or '.join(f'`{api}`' for api in recipe.apis)} API, "
            f"and model {model.label} has `api: {model.api}`; change one of them",
            key="model",
        )
    return model if model.api == "embedded" else attrs.evolve(model, api=api)


def check_effort(recipe: Recipe, agent: Agent) -> None:
    if agent.effort is not None and agent.effort not in recipe.efforts:
        choices = ", ".join(recipe.efforts)
        raise SetupError(f"the `effort` values that {recipe.name} takes: {choices}", key="effort")


def tools_for(recipe: Recipe, agent: Agent, *, writes: bool) -> tuple[str, ...]:
    """The CLI's own names of the tools that it may use. A role may use either set of names."""
    every = dict.fromkeys(name for names in recipe.tools.values() for name in names)

    def own_names(entries: tuple[str, ...]) -> set[str]:
        for entry in entries:
            if entry not in recipe.tools and entry not in every:
                known = ", ".join(recipe.tools)
                patterns = (
                    "`deny` also takes run(PATTERN)" if recipe.denies_commands else "no pattern"
                )
                raise SetupError(
                    f"{recipe.name} takes no {entry!r} in `tools`: it has {known}, and {patterns}",
                    key="tools",
                )
        return {name for entry in entries for name in recipe.tools.get(entry, (entry,))}

    denied = own_names(tuple(entry for entry in agent.deny if not _command_in(recipe, entry)))
    if not writes and recipe.tools:
        denied |= own_names(_WRITING_TOOLS)
    allowed = every.keys() if agent.allow is None else own_names(agent.allow)
    return tuple(name for name in every if name in allowed and name not in denied)


def denied_commands(recipe: Recipe, agent: Agent) -> tuple[str, ...]:
    return tuple(filter(None, (_command_in(recipe, entry) for entry in agent.deny)))


def _command_in(recipe: Recipe, entry: str) -> str | None:
    found = _COMMAND_PATTERN.fullmatch(entry) if recipe.denies_commands else None
    return found[2] if found and found[1] in ("run", *recipe.tools["run"]) else None
