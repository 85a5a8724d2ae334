"""A planner's tasks: held to the rules of a file and to tighter ones, and saved as a mission."""

import re
from collections.abc import Iterator
from pathlib import Path

import attrs
import yaml

from missions import templates
from missions.collector import FaultCollector
from missions.faults import Fault, MissionError
from missions.lint import RESERVED_ID, lint_tasks, roles_of
from missions.loader import finish_tasks, refuse_too_many_tasks
from missions.model import Mission, Task, Tests
from missions.scalars import escape_glob
from missions.structure import Builder
from missions.tree import MappingNode, Node, ScalarNode, SequenceNode, as_list, child, from_data

_MAY_BE_BLANK = (
    "needs",
    "checks",
    "criteria",
    "paths",
    "lock",
    "for_each",
    "setup",
    "name",
    "title",
)


def parse_plan(tasks: object, mission: Mission) -> tuple[Task, ...]:
    """The tasks of a planner's JSON list. Raises MissionError, with faults for the planner."""
    if not isinstance(tasks, list | tuple) or not tasks:
        raise MissionError([Fault("plan", 0, 0, "`tasks` must be a list of at least one task")])
    try:
        nodes = from_data(_without_blanks(tasks))
    except RecursionError:
        raise MissionError([Fault("plan", 0, 0, "the plan is nested too deeply")]) from None
    collector = FaultCollector(
        "plan", MappingNode(0, 0, {"tasks": nodes}, {"tasks": _text("tasks")})
    )
    refuse_too_many_tasks(collector)
    built = Builder(collector, inputs=mission.inputs).build(nodes, tuple[Task, ...])
    lint_tasks(built, mission, collector)
    for index, task in enumerate(built):
        for *keys, message in _refusals(task, mission):
            collector.at(("tasks", index, *keys), str(message))
    collector.raise_any()
    return finish_tasks([attrs.evolve(task, tests=None) for task in built], mission)


def _refusals(task: Task, mission: Mission) -> Iterator[tuple[str | int, ...]]:
    """The keys of each thing that a plan may not do, then the reason."""
    if task.id == "repair":
        yield "id", RESERVED_ID
    if task.id and not task.prompt.strip():
        yield "prompt", "the task needs a `prompt` that says what to do"
    if task.worker:
        yield "worker", "a plan may not choose a worker; remove this key"
    if task.tests not in (None, Tests()):
        yield "tests", "a plan may not change which tests judge the work; remove this key"
    if task.optional:
        yield "optional", "every task of a plan must pass; remove this key"
    # A setup can rewrite the checkout in which the mission's checks then run.
    if task.setup and (mission.setup or mission.checks):
        yield "setup", "a plan may not change how the mission's checks are set up; remove this key"
    for index, check in enumerate(task.checks):
        if check.allow_preexisting:
            yield "checks", index, "allow_preexisting", "a plan may not excuse failing tests"
        if check.when:
            yield "checks", index, "when", "a plan may not put a check off; remove this key"
        if check.holdout:
            yield "checks", index, "holdout", "a plan may not name a host folder; remove this key"
    needs_checks = {"checked", "fail_to_pass"}.intersection(mission.require)
    if needs_checks and not mission.checks and not task.checks:
        yield "checks", "the mission requires checks and has none, so give each task its own"


def render_plan(mission: Mission, raw_tasks: object) -> str:
    """The mission with these tasks and no planner, as YAML that runs from any folder."""
    if mission.source is None:
        raise ValueError("only a mission that was loaded from a file can be rendered")
    root = _copy(mission.source)
    assert isinstance(root, MappingNode)
    top = mission.repo or _repository_of(mission.path)
    root.nodes["repo"] = _path(top)
    _stand_alone(root, mission, top.resolve())
    if mission.inputs:
        root.nodes["inputs"] = from_data(mission.inputs)
    _put_paths(root, "context", mission.context)
    _put_paths(child(root, "sandbox"), "read", mission.sandbox.read)
    _put_paths(child(root, "sandbox"), "write", mission.sandbox.write)
    for check, node in zip(mission.checks, as_list(child(root, "checks")), strict=True):
        if check.holdout and isinstance(node, MappingNode):
            node.nodes["holdout"] = _path(check.holdout)
    if isinstance(roles := child(root, "roles"), MappingNode):
        for (_, name, *index), role in roles_of(mission):
            node = as_list(child(roles, str(name)))[int(index[0]) if index else 0]
            if role.script and isinstance(node, MappingNode):
                node.nodes["script"] = _path(role.script)
        roles.nodes.pop("planner", None)
    root.nodes = {k: v for k, v in root.nodes.items() if k != "tasks" and not k.startswith("x-")}
    root.nodes["tasks"] = from_data(_without_blanks(raw_tasks))
    start = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]
    end = [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    return str(yaml.emit([*start, *_events(root), *end], allow_unicode=True, width=100))


def _stand_alone(root: MappingNode, mission: Mission, top: Path) -> None:
    """`root` has the settings of the extended files. Those in the repository stay protected."""
    root.nodes.pop("extends", None)
    paths = (file.path.resolve() for file in mission.extended)
    names = (path.relative_to(top).as_posix() for path in paths if path.is_relative_to(top))
    if globs := [_text(templates.quote(escape_glob(f"./{name}"))) for name in names]:
        root.nodes["protect"] = SequenceNode(0, 0, [*as_list(child(root, "protect")), *globs])


def _text(text: str) -> ScalarNode:
    return ScalarNode(0, 0, text, False)


def _path(path: Path) -> ScalarNode:
    return _text(templates.quote(str(path)))


def _put_paths(table: Node | None, key: str, paths: tuple[Path, ...]) -> None:
    if paths and isinstance(table, MappingNode):
        table.nodes[key] = SequenceNode(0, 0, [_path(path) for path in paths])


def _repository_of(file: Path) -> Path:
    folder = file.parent.resolve()
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)


def _copy(node: Node) -> Node:
    """A copy in which no two places share a node, as aliases do."""
    if isinstance(node, MappingNode):
        return MappingNode(0, 0, {key: _copy(value) for key, value in node.nodes.items()})
    return (
        SequenceNode(0, 0, list(map(_copy, node.nodes))) if isinstance(node, SequenceNode) else node
    )


def _without_blanks(data: object) -> object:
    """Models spell out the fields that they do not use, as in `lock: ""` and `for_each: []`."""
    if isinstance(data, list | tuple):
        return [_without_blanks(entry) for entry in data]
    if not isinstance(data, dict):
        return data
    unused = [key for key in _MAY_BE_BLANK if data.get(key) in (None, "", [])]
    return {
        key: _without_blanks(value) if key == "checks" else value
        for key, value in data.items()
        if key not in unused
    }


def _events(node: Node) -> Iterator[yaml.Event]:
    if isinstance(node, MappingNode):
        yield yaml.MappingStartEvent(None, None, True)
        for key, value in node.nodes.items():
            yield from _events(_text(key))
            yield from _events(value)
        yield yaml.MappingEndEvent()
    elif isinstance(node, SequenceNode):
        yield yaml.SequenceStartEvent(None, None, True)
        for value in node.nodes:
            yield from _events(value)
        yield yaml.SequenceEndEvent()
    else:
        is_text = node.text != "<<" and isinstance(ScalarNode(0, 0, node.text, True).value, str)
        style = '"' if re.search("[\x85\u2028\u2029]", node.text) else "|" * ("\n" in node.text)
        yield yaml.ScalarEvent(
            None, None, (node.plain or is_text, True), node.text, style=style or None
        )
