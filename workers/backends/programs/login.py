"""`login: true`: a CLI's subscription in place of a key."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import attrs

from workers.agent import Agent
from workers.backends.programs.recipe import Recipe
from workers.backends.programs.settings import model_for, refuse_model_settings
from workers.errors import SetupError
from workers.events import Spent, Usage
from workers.gateway.budget.account import Account, Prompt
from workers.gateway.budget.ledger import Spender
from workers.models import Model, makers_model
from workers.session import Progress, SessionSpec

MARK = " (login)"  # on a model's label, which keeps it apart from the same model with a key
_TOKEN = re.compile(r"[\w.+/=~-]{32,}", re.ASCII)


def is_unmetered(recipe: Recipe, agent: Agent) -> bool:
    return agent.login and recipe.sign_in.token is None


def signed_in_model(recipe: Recipe, agent: Agent, environ: Mapping[str, str]) -> Model:
    """It has no key of its own and no price. Raises SetupError if nobody has signed in."""
    sign_in, files = recipe.sign_in, sign_in_files(recipe, environ)
    token = sign_in.token(environ, files) if sign_in.token else None
    if not (re.fullmatch(r"[!-~]+", token or "") if sign_in.token else files):
        raise SetupError(f"{recipe.name} is not signed in; {sign_in.how}", key="login")
    if agent.max_cost is not None:
        raise SetupError(
            "a subscription has no price, so `max_cost` cannot be enforced", key="max_cost"
        )
    if token is None:
        refuse_model_settings(agent, f"when {recipe.name} uses its own sign-in")
        model = agent.model or Model(label=recipe.name, base_url="", name="")
    else:
        assert recipe.maker is not None
        model = model_for(recipe, agent, environ)
        if model.base_url != makers_model(recipe.maker, environ).base_url or agent.fallback:
            raise SetupError(
                f"a sign-in goes only to its maker: name a model {recipe.maker}/NAME, and no "
                "fallback, or remove `login`",
                key="login",
            )
    return attrs.evolve(
        model,
        label=model.label + MARK,
        key_env=None,
        key_command=None,
        price=None,
        headers={**model.headers, "authorization": f"Bearer {token}"} if token else {},
    )


def sign_in_files(recipe: Recipe, environ: Mapping[str, str]) -> dict[str, str]:
    """Their texts, by their paths from the user's home. Empty if the first is not there."""
    home, files = Path(environ.get("HOME") or "/nonexistent"), {}
    for pattern in recipe.sign_in.files:
        for path in home.glob(pattern):
            with suppress(OSError, UnicodeError):
                files[str(path.relative_to(home))] = path.read_text()
        if not files:
            break
    return files


async def begin_unmetered(recipe: Recipe, spec: SessionSpec, progress: Progress) -> dict[str, str]:
    """The files to give it. Its tokens become keys, and the run's cost unknown."""
    gateway, model, unknown = spec.gateway, spec.agent.model, Usage(cost_usd=None)
    assert model is not None
    files = sign_in_files(recipe, gateway.environ)
    gateway.guard(token for text in files.values() for token in _TOKEN.findall(text))
    spender = Spender(spec.id, Account(None))
    async with gateway.ledger.reserve(spender, Prompt(model, 0), None) as hold:
        hold.used = unknown
    progress.emit(Spent(model.label, unknown))
    return files


def metering_caveat(recipe: Recipe, agent: Agent, *, cost: bool, tokens: bool) -> str | None:
    """A warning for the user. Raises SetupError for a limit that could not hold."""
    unmetered = is_unmetered(recipe, agent)
    if agent.login and (cost or (tokens and unmetered)):
        why = "its requests do not pass the gateway" if unmetered else "a subscription has no price"
        raise SetupError(
            f"`limits.{'cost' if cost else 'tokens'}` cannot be enforced with {recipe.name}'s "
            f"`login`, because {why}; use a key, or remove the limit",
            key="login",
        )
    if not unmetered:
        return None
    return (
        f"With `login`, {recipe.name} reaches its provider by itself: its tokens and cost are not "
        "metered, its requests are not masked and have no receipts, `max_turns` does not hold, "
        "and a copy of your sign-in is inside its sandbox."
    )
