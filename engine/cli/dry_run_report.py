"""What a mission would do, reach and spend: the page that `check` prints."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from engine.agents.roles import ResolvedRole, ResolvedRoles
from engine.app.dry_run import DryRun
from engine.gate.criteria import mission_criteria, task_criteria
from engine.preflight.prepare import Prepared
from engine.reports.styled import Line, Styled, bold, dim, table
from engine.text import Mask, counted, dollars, duration, listing, one_line
from missions import Check, Limits, Mission, Task
from workers import Model

_MOST_TASKS = 20
_LONGEST = 300
_UPDATE_RISK = (
    "can run code that a worker wrote, with setup's network and credentials. Those credentials are "
    "masked in its output and refused in the change"
)

Row = tuple[str, str]


def describe_dry_run(found: DryRun) -> list[Line]:
    prepared, mission = found.prepared, found.prepared.mission
    start = f"{prepared.base.commit[:8]} of {prepared.source.origin.top}"
    makers = [role for role in prepared.roles.all if role.kind in ("planner", "worker")]
    parts = [*makers, *prepared.roles.judges]
    sections = {
        "Mission": [("goal", mission.goal), ("base", start)],
        "Extends": _extends(mission, found.mask),
        "Plan": _plan(found.tasks, prepared.roles, mission),
        "Gate": _gate(prepared, len(found.tasks)),
        "Roles": [(role.name, _role(role, prepared.roles) + _asks(role)) for role in parts],
        "Sandbox": _sandbox(prepared),
        "Limits": _limits(mission.limits, prepared.roles),
    }
    lines: list[Line] = []
    for title, rows in sections.items():
        if shown := [(_safe(k, found.mask, 40), [_safe(v, found.mask)]) for k, v in rows]:
            lines += [[bold(title)], *table((name.ljust(9), [*value]) for name, value in shown)]
    lines.append([])
    for text in found.warnings:
        lines += table([(Styled("warning", "yellow"), [_safe(text, found.mask, 1000)])], "")
    if any(model.hosted for model in prepared.roles.models):
        lines.append([dim("Not tried: keys and models. A run tries them when it starts.")])
    if found.setup_skipped:
        what = "`dependencies.install`, `setup`" if mission.dependencies.install else "`setup`"
        lines.append([dim(f"Not tried: {what}, and programs that it may install. Add --setup.")])
    return lines


def _safe(text: str, mask: Mask, limit: int = _LONGEST) -> str:
    return one_line(mask(text), limit)


def _extends(mission: Mission, mask: Mask) -> Iterator[Row]:
    yield from (("file", str(file.path)) for file in mission.extended)
    for each in mission.replaced:
        old, new = each.was_at, each.now_at
        if each.values:
            was, now = (_safe(value, mask, 60) for value in each.values)
            old, new = f"`{was}` ({old})", f"`{now}` ({new})"
        yield "replaced", f"{each.setting}: {old} by {new}"


def _plan(tasks: Sequence[Task], roles: ResolvedRoles, mission: Mission) -> Iterator[Row]:
    if roles.planner:
        yield "tasks", "the planner writes them"
    groups = [(name, list(each)) for name, each in groupby(tasks, lambda t: t.group or t.id)]
    has_worker = roles.worker or any(task.worker for task in tasks)
    for name, members in groups[:_MOST_TASKS] if has_worker else ():
        first = members[0]
        items = listing([task.item or "" for task in members], 3)
        facts = [
            f"{counted(len(members), 'task')} ({items})" if first.group else "",
            f"after {listing(first.needs, 3)}" if first.needs else "",
            f"only in {listing(first.paths, 3)}" if first.paths else "",
            f"{counted(len(first.checks), 'check')} of its own" if first.checks else "",
            "optional" if first.optional else "",
            "waits for approval" if first.approve else "",
        ]
        prompt = "the goal" if first.prompt == mission.goal else first.prompt
        yield name, "; ".join(filter(None, facts)) or prompt
        for criterion in task_criteria(mission, first):
            yield "", f"criterion {criterion.id}: {criterion.text}"
    if len(groups) > _MOST_TASKS:
        yield "", f"and more: {counted(len(tasks), 'task')} in all"


def _gate(prepared: Prepared, tasks: int) -> Iterator[Row]:
    mission = prepared.mission
    if install := mission.dependencies.install:
        yield "install", f"{install.text} (sees only {listing(mission.dependencies.files)})"
    if update := mission.dependencies.update:
        yield "update", f"{update.text} (when a worker asks)"
    if mission.setup:
        yield "setup", mission.setup.text
    yield from (("service", service.run.text) for service in mission.services)
    yield from (("check", _check(check)) for check in mission.checks)
    if mission.checks:
        yield from _how_often(mission, tasks)
    if mission.protect:
        yield "protect", listing(mission.protect)
    judges = [judge.name for judge in prepared.roles.judges]
    yield "judges", ", ".join(judges) or "none, so the checks alone decide"
    for criterion in mission_criteria(mission):
        yield "criterion", f"{criterion.id}: {criterion.text}"
    if mission.require:
        yield "require", ", ".join(mission.require)


def _check(check: Check) -> str:
    name = "" if check.name == check.run.text else f"{check.name}: "
    proof = " (must fail without the change)" if check.proof else ""
    final = " (only on a commit that would be delivered)" if check.when else ""
    return name + check.run.text + proof + final + (" (held out)" if check.holdout else "")


def _how_often(mission: Mission, tasks: int) -> Iterator[Row]:
    """Say how many times a check runs whole. `tasks` is 0 where a planner will choose them."""
    least, most = tasks + 1, tasks * mission.limits.attempts + 1
    times = f"{least} to {most}" if most > least else str(least)
    total = f": {times} times" if tasks else ""
    yield "runs", f"each check runs once on the base, and once for each attempt{total}"
    if tasks != 1:
        yield "", "a merge of tasks that ran side by side adds one run"
    yield "", "an attempt that changes tests adds up to three runs, or more if it needs a waiver"


def _role(role: ResolvedRole, roles: ResolvedRoles) -> str:
    agent = role.agent
    if agent.login:
        return f"{agent.backend}, on its own sign-in"
    if not agent.models:
        return f"{agent.backend}: {agent.command or agent.script or 'no model'}"
    limited = roles.is_cost_limited(role)
    models = (f"{model.label} ({_price(model, limited)})" for model in roles.priced_models(role))
    return f"{agent.backend}, " + ", else ".join(models)


def _asks(role: ResolvedRole) -> str:
    return "; may ask a person" if role.asks else ""


def _price(model: Model, limited: bool) -> str:
    if model.free:
        return "free"
    if model.price is not None:
        rates = f"${model.price.input:g} in, ${model.price.output:g} out per 1M tokens"
        return f"assumed: {rates}" if model.price_is_assumed else rates
    if model.name:
        return "price unknown"
    unlisted = "the maker's highest rate" if limited else "an unknown cost"
    return f"the CLI's own pick, at its list price, or at {unlisted} if it has none"


def _sandbox(prepared: Prepared) -> Iterator[Row]:
    mission, policies = prepared.mission, prepared.workspace.policies
    settings = mission.sandbox
    if not policies.sandbox.confines:
        yield "kind", "none: commands can read, write and reach all that you can"
        return
    yield "kind", policies.sandbox.kind
    programs = ["the system's programs", "toolchains on PATH"]
    if policies.sandbox.image:
        programs = ["the image"]
        yield (
            "image",
            " ".join(
                [f"{settings.image} ({policies.sandbox.image[:12]})", *settings.container_args]
            ),
        )
    yield "reads", listing([*programs, *map(str, settings.read)], 20)
    yield "writes", listing(["its own checkout", *map(str, settings.write)], 20)
    reach = [*settings.allow_hosts, *(f"localhost:{port}" for port in settings.ports)]
    yield "reaches", listing(reach, 20) or "no host (models go through the engine)"
    install, update = mission.dependencies.install, mission.dependencies.update
    if install or update or mission.setup or any(task.setup for task in mission.tasks):
        hosts = ["any public host"] if settings.setup_hosts is None else settings.setup_hosts
        yield "setup", f"reaches {listing([*hosts, *reach], 20) or 'no host'}"
    if update:
        yield "update", _UPDATE_RISK
    if policies.carried:
        yield "carries", listing([item.path for item in policies.carried])
    if settings.env:
        yield "env", listing(list(settings.env), 20)


def _limits(limits: Limits, roles: ResolvedRoles) -> Iterator[Row]:
    yield "spend", most_spent(limits, roles)
    if any(role.agent.login for role in roles.all):
        yield "", "and whatever a CLI's own sign-in is charged, which the engine cannot price"
    if limits.tokens is not None:
        yield "tokens", f"{limits.tokens:,}"
    yield "time", duration(limits.time)
    yield "attempts", f"{limits.attempts} for each task, with {limits.parallel} at a time"


def most_spent(limits: Limits, roles: ResolvedRoles) -> str:
    models = [model for role in roles.all if not role.agent.login for model in role.agent.models]
    if all(model.free for model in models):
        return "nothing through the engine: it calls no paid model"
    bounds = {} if limits.cost is None else {"limits.cost": limits.cost}
    prices = [model.price for model in models if model.price]
    if limits.tokens is not None and len(prices) == len(models):
        rates = [rate for price in prices for rate in (price, *(t for _, t in price.tiers))]
        dearest = max(max(rate.worst_cost(1, 0), rate.worst_cost(0, 1)) for rate in rates)
        bounds["limits.tokens, at the highest rate"] = limits.tokens * dearest
    if not bounds:
        return "NO LIMIT on money. Set one, such as `limits: {cost: 5}`"
    tightest = min(bounds, key=bounds.__getitem__)
    return f"at most {dollars(bounds[tightest])} ({tightest})"
