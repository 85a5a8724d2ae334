"""Faults that lie between values, each of which is well formed by itself."""

import graphlib
from collections.abc import Collection, Iterator, Mapping, Sequence

from missions.collector import FaultCollector
from missions.fanout import MAX_TASKS, expand
from missions.faults import KeyPath, nearest, shorten, suggest
from missions.model import (
    BACKENDS,
    CLI_BACKENDS,
    PROVIDERS,
    Check,
    Dependencies,
    Mission,
    ModelEntry,
    Role,
    SandboxSettings,
    Task,
    Tests,
)
from missions.tree import Node, SequenceNode, as_list, child

_WITH_TOOLS = ("http", "script", *CLI_BACKENDS)
_WITH_SAMPLING = ("http", "single", *CLI_BACKENDS)
_WITH_MODEL = (*_WITH_SAMPLING, "command")
_BACKENDS_THAT_TAKE = {
    "command": ("command", *CLI_BACKENDS),
    "script": ("script",),
    "login": CLI_BACKENDS,
    "model": _WITH_MODEL,
    "fallback": _WITH_MODEL,
    "temperature": _WITH_SAMPLING,
    "effort": _WITH_SAMPLING,
    "tools": _WITH_TOOLS,
    "hooks": _WITH_TOOLS,
    "mcp": _WITH_TOOLS,
}
_BACKEND_NEEDS = {"command": "command", "acp": "command", "script": "script"}
_ONLY_ROLE_THAT_TAKES = {"name": "validator", "approve": "planner", "ask": "worker"}
_PLAIN_ROLE = Role()
RESERVED_ID = "`repair` is the id of the engine's own last task; rename this one"


def lint_mission(mission: Mission, collector: FaultCollector) -> None:
    _lint_gate(mission, collector)
    _lint_dependencies(mission.dependencies, collector)
    _lint_tests(mission.tests, Tests(), ("tests",), collector)
    _lint_check_names(mission.checks, child(collector.root, "checks"), (), collector)
    _lint_sandbox(mission.sandbox, collector)
    lint_models(mission.models, collector)
    labels = set()
    for keys, role in roles_of(mission):
        _lint_role(role, keys, collector)
        _lint_model_names(role, keys, mission, collector)
        if role.name and role.name in labels:
            collector.at((*keys, "name"), f"another validator is named {shorten(role.name)}")
        labels.add(role.name)


def _lint_gate(mission: Mission, collector: FaultCollector) -> None:
    """Each task is merged by itself, so the checks of another do not serve it."""
    is_in_doubt = collector.misspelt & {"checks", "roles", "validator", "tasks"}
    if mission.checks or mission.roles.validators or is_in_doubt:
        return
    lack = "has neither checks nor a validator, so nothing could judge the work"
    if not any(task.checks for task in mission.tasks):
        collector.at(("checks",), f"the mission {lack}; add `checks` or `roles.validator`")
        return
    for index, task in enumerate(mission.tasks):
        if not task.checks:
            remedy = "add `checks` here or to the mission, or `roles.validator`"
            collector.at(("tasks", index), f"this task {lack}; {remedy}")


def _lint_dependencies(dependencies: Dependencies, collector: FaultCollector) -> None:
    if collector.misspelt & {"files", "install"}:
        return
    if dependencies.install and not dependencies.files:
        message = "`install` sees only `files`; list the manifests and lock files there"
        collector.at(("dependencies", "install"), message)
    if dependencies.files and not dependencies.install:
        message = "`files` are for `install`; add that command, or remove them"
        collector.at(("dependencies", "files"), message)


def _lint_sandbox(settings: SandboxSettings, collector: FaultCollector) -> None:
    if settings.image and settings.kind not in ("auto", "container"):
        message = f"`{settings.kind}` cannot run an image; remove `kind` or `image`"
        collector.at(("sandbox", "kind"), message)
    if settings.image or "image" in collector.misspelt:
        return
    if settings.kind == "container":
        collector.at(("sandbox", "kind"), "a container needs an image; add `image`")
    elif settings.container_args:
        collector.at(("sandbox", "container_args"), "only a container takes them; add `image`")


def _lint_tests(own: Tests, inherited: Tests, keys: KeyPath, collector: FaultCollector) -> None:
    paths = inherited.paths if own.paths is None else own.paths
    is_its_fault = own.paths == () or own.waivers
    if paths == () and (own.waivers or inherited.waivers) and is_its_fault:
        collector.at(
            (*keys, "paths" if own.paths == () else "waivers"),
            "`paths: []` turns the old tests off, so `waivers` would have nothing to rule on; "
            "remove one of them, or name files in `may_change`",
        )


def roles_of(mission: Mission) -> Iterator[tuple[KeyPath, Role]]:
    yield from placed_rungs(("roles", "worker"), mission.roles.ladder)
    for name in ("confirmer", "planner"):
        if isinstance(role := getattr(mission.roles, name), Role):
            yield ("roles", name), role
    for index, role in enumerate(mission.roles.validators):
        yield ("roles", "validator", index), role


def placed_rungs(keys: KeyPath, ladder: Sequence[Role]) -> Iterator[tuple[KeyPath, Role]]:
    """Each role of the `worker` key at `keys`, with its own place in the file."""
    for index, role in enumerate(ladder):
        yield (*keys, index) if len(ladder) > 1 else keys, role


def lint_tasks(tasks: Sequence[Task], mission: Mission, collector: FaultCollector) -> None:
    """`tasks` were built from the `tasks` key of the document that `collector` is about."""
    mission_checks = {check.name for check in mission.checks}
    nodes = as_list(child(collector.root, "tasks"))
    total = 0
    for index, (task, node) in enumerate(zip(tasks, nodes, strict=True)):
        keys = ("tasks", index)
        if task.checks:
            _lint_check_names(task.checks, child(node, "checks"), mission_checks, collector)
        if isinstance(paths := child(node, "paths"), SequenceNode) and not paths.nodes:
            collector.at_node(paths, "an empty list allows no change; leave it out to allow any")
        if task.tests:
            _lint_tests(task.tests, mission.tests, (*keys, "tests"), collector)
        expanded = _try_items(task, keys, collector) if task.for_each else (task,)
        total += len(expanded)
        if total > MAX_TASKS:
            collector.at(keys, f"there are more tasks than the limit of {MAX_TASKS:,}")
            return
        for rung, (place, role) in enumerate(placed_rungs((*keys, "worker"), task.ladder)):
            _lint_role(role, place, collector)
            for each in expanded:
                _lint_model_names(each.ladder[rung], place, mission, collector)
        if task.id == "repair" and (len(tasks) > 1 or task.for_each):
            collector.at((*keys, "id"), RESERVED_ID)
    _lint_graph(tasks, collector)


def _try_items(task: Task, keys: KeyPath, collector: FaultCollector) -> tuple[Task, ...]:
    """Expands a fan-out over its list or, where the items come later, over a line of text."""
    assert task.for_each is not None
    items = task.for_each.items
    if items == ():
        collector.at((*keys, "for_each"), "the list has no items")
    try:
        return expand(task, ["ITEM"] if items is None else items)
    except ValueError as error:
        collector.at((*keys, "for_each"), str(error))
        return ()


def _lint_graph(tasks: Sequence[Task], collector: FaultCollector) -> None:
    places: dict[str, int] = {}
    for index, task in enumerate(tasks):
        if places.setdefault(task.id, index) != index and task.id:
            collector.at(("tasks", index, "id"), f"duplicate task id {shorten(task.id)}")
    suggestions_left = 10  # Each one compares against every id.
    for index, task in enumerate(tasks):
        for position, need in enumerate(task.needs):
            if need and need not in places:
                suggestions_left -= 1
                hint = suggest(need, filter(None, places)) if suggestions_left >= 0 else ""
                collector.at(
                    ("tasks", index, "needs", position), f"unknown task {shorten(need)}{hint}"
                )
    graph = {task.id: task.needs for task in tasks if task.needs and task.id}
    for _ in range(10):
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
        shown = " -> ".join(cycle if len(cycle) < 12 else [*cycle[:10], "..."])
        collector.at(("tasks", places[cycle[0]], "needs"), f"these tasks form a cycle: {shown}")
        for member in cycle:
            graph.pop(member, None)


def _lint_check_names(
    checks: Sequence[Check], written: Node | None, taken: Collection[str], collector: FaultCollector
) -> None:
    seen = set(taken)
    for check, node in zip(checks, as_list(written), strict=True):
        if (name := child(node, "name")) and check.name:
            if check.name in seen:
                owner = "one of the mission's checks" if check.name in taken else "another check"
                collector.at_node(name, f"{owner} is named {shorten(check.name)}; rename this one")
            seen.add(check.name)


def lint_models(models: Mapping[str, ModelEntry], collector: FaultCollector) -> None:
    for name, entry in models.items():
        if entry.key_env and entry.key_command:
            collector.at(
                ("models", name, "key_command"), "give `key_env` or `key_command`, not both"
            )
        if entry.context and entry.max_output and entry.max_output > entry.context:
            collector.at(
                ("models", name, "max_output"), "this is larger than the model's `context`"
            )


def _lint_role(role: Role, keys: KeyPath, collector: FaultCollector) -> None:
    kind = keys[1] if keys[0] == "roles" else "worker"

    def is_set(key: str) -> bool:
        return bool(getattr(role, key) != getattr(_PLAIN_ROLE, key))

    for key, owner in _ONLY_ROLE_THAT_TAKES.items():
        if is_set(key) and kind != owner:
            collector.at((*keys, key), f"only a {owner} takes `{key}`")
    if role.backend not in BACKENDS or "backend" in collector.misspelt:
        return
    for key, backends in _BACKENDS_THAT_TAKE.items():
        if is_set(key) and role.backend not in backends:
            message = f"the `{role.backend}` backend takes no `{key}`"
            collector.at(
                (*keys, key), f"{message}; remove it, or set `backend` to {_any_of(backends)}"
            )
    needed = _BACKEND_NEEDS.get(role.backend)
    if needed and not is_set(needed) and needed not in collector.misspelt:
        collector.at((*keys, "backend"), f"the `{role.backend}` backend needs the key `{needed}`")
    if role.backend == "single" and kind == "worker":
        collector.at((*keys, "backend"), "`single` has no tools, so it cannot work; use `http`")
    if role.login and role.max_cost is not None:
        collector.at(
            (*keys, "max_cost"), "with `login` the cost is unknown, so it cannot be capped"
        )


def _any_of(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"one of {', '.join(names)}"


def _lint_model_names(
    role: Role, keys: KeyPath, mission: Mission, collector: FaultCollector
) -> None:
    uses: list[tuple[KeyPath, str | None]] = [(("model",), role.model)]
    uses += [(("fallback", index), name) for index, name in enumerate(role.fallback)]
    for place, name in uses:
        if not name or name in mission.models or "models" in collector.misspelt:
            continue
        provider, slash, model = name.partition("/")
        if provider in PROVIDERS and model:
            continue
        known = [*mission.models, *(f"{each}/{model}" for each in PROVIDERS if model)]
        remedy = f"add it to `models`, or write PROVIDER/MODEL for {_any_of(PROVIDERS)}"
        if slash and not nearest(provider, PROVIDERS):
            known = list(mission.models)
        hint = suggest(name, known, otherwise=remedy)
        collector.at((*keys, *place), f"unknown model {shorten(name)}{hint}")
