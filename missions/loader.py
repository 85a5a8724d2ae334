"""A file to a Mission, or to all of its faults."""

import functools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

import attrs

from missions import templates
from missions.collector import FaultCollector
from missions.extends import Reader, find_layers, read_extended, read_layer
from missions.fanout import MAX_TASKS, name_uniquely
from missions.faults import shorten, suggest
from missions.lint import lint_mission, lint_tasks
from missions.merging import Merger
from missions.model import Limits, Mission, MissionFile, Task, Tests
from missions.reader import read_bytes, read_tree
from missions.structure import Builder, check_text
from missions.tree import MappingNode, Node, ScalarNode, as_list, child, is_null

_NO_INPUTS: Mapping[str, str] = MappingProxyType({})


def load_mission(
    path: Path | str,
    *,
    inputs: Mapping[str, str] = _NO_INPUTS,
    backends: Callable[[], Collection[str]] = tuple,
) -> Mission:
    """Reads a mission file. Raises MissionError, with every fault.

    `inputs` replace the file's defaults, and `backends` lists the names that a role may use
    besides the usual ones.
    """
    return parse_mission(read_bytes(Path(path)), path, inputs=inputs, backends=backends)


def parse_mission(
    data: bytes,
    path: Path | str,
    *,
    inputs: Mapping[str, str] = _NO_INPUTS,
    backends: Callable[[], Collection[str]] = tuple,
    extended: Reader | Sequence[MissionFile] = read_extended,
) -> Mission:
    """As `load_mission`, for bytes from elsewhere. `path` places faults and relative paths.

    `extended` reads each file that `extends` leads to, or is the `extended` of an earlier load.
    """
    path = Path(path)
    root, faults = read_tree(data, str(path))
    collector = FaultCollector(str(path), root, faults)
    if not isinstance(root, MappingNode):
        collector.stop(root, "expected a mission: a mapping with keys such as `goal` and `checks`")
    if callable(extended):
        layers = find_layers(path, inputs, extended, collector)
    else:
        layers = [(file, read_layer(file, collector)) for file in extended]
    documents: list[Node] = [*(document for _, document in layers), root]
    values = _input_values(inputs, documents, collector)
    builder = Builder(collector, folder=path.parent.resolve(), inputs=values, backends=backends)
    merger = Merger(builder, collector)
    collector.layers.append(root)
    collector.root = functools.reduce(merger.lay, documents)
    refuse_too_many_tasks(collector)
    mission = builder.build(collector.root, Mission)
    lint_mission(mission, collector)
    models = {key: attrs.evolve(m, name=m.name or key) for key, m in mission.models.items()}
    mission = attrs.evolve(mission, checks=name_uniquely(mission.checks, ()), models=models)
    lint_tasks(mission.tasks, mission, collector)
    collector.raise_any()
    return attrs.evolve(
        mission,
        tasks=finish_tasks(mission.tasks, mission),
        path=path,
        source=collector.root,
        extended=tuple(file for file, _ in layers),
        replaced=tuple(merger.replaced),
    )


def override_limits(limits: Limits, changes: Mapping[str, str]) -> Limits:
    """`limits` with values from the command line. `none` lifts `cost` or `tokens`.

    Raises MissionError.
    """
    lifted = [key for key in ("cost", "tokens") if changes.get(key) == "none"]
    table = MappingNode(0, 0)
    for key, text in changes.items():
        if key not in lifted:
            table.keys[key] = ScalarNode(0, 0, key, False)
            # As text, `null` is refused like any other word.
            table.nodes[key] = ScalarNode(0, 0, text, not is_null(ScalarNode(0, 0, text, True)))
    collector = FaultCollector("--limit", table)
    parsed = Builder(collector).build(table, Limits)
    collector.raise_any()
    return attrs.evolve(limits, **{key: getattr(parsed, key) for key in changes})


def refuse_too_many_tasks(collector: FaultCollector) -> None:
    if len(as_list(child(collector.root, "tasks"))) > MAX_TASKS:
        collector.at(("tasks",), f"there are more tasks than the limit of {MAX_TASKS:,}")
        collector.raise_any()


def finish_tasks(tasks: Sequence[Task], mission: Mission) -> tuple[Task, ...]:
    """Fills in the defaults that depend on the mission."""
    taken = frozenset(check.name for check in mission.checks)

    def finish(task: Task) -> Task:
        inherit = templates.quote if task.for_each else str
        return attrs.evolve(
            task,
            prompt=task.prompt if task.prompt.strip() else inherit(mission.goal),
            tests=task.tests and _inherit_tests(task.tests, mission.tests, inherit),
            needs=tuple(dict.fromkeys(task.needs)),
            checks=name_uniquely(task.checks, taken),
            for_each=task.for_each and attrs.evolve(task.for_each, taken_names=taken),
        )

    return tuple(map(finish, tasks))


def _inherit_tests(own: Tests, missions: Tests, inherit: Callable[[str], str]) -> Tests:
    """A task that only frees some files must still be held to the mission's rules for the rest."""
    paths = own.paths
    if paths is None and missions.paths is not None:
        paths = tuple(map(inherit, missions.paths))
    return attrs.evolve(
        own,
        paths=paths,
        waivers=own.waivers or missions.waivers,
        definition=(*map(inherit, missions.definition), *own.definition),
    )


def _input_values(
    given: Mapping[str, str], documents: Sequence[Node], collector: FaultCollector
) -> dict[str, str]:
    declared = MappingNode(0, 0)
    for own in filter(None, (child(document, "inputs") for document in documents)):
        if isinstance(own, MappingNode):
            declared.nodes |= own.nodes
            declared.keys |= own.keys
        else:
            collector.at_node(own, "expected a mapping of each input's name to its default")
    for name in given:
        if name not in declared.nodes:
            hint = suggest(name, declared.nodes) or "; the mission has no `inputs`"
            collector.at(("inputs",), f"--input names the unknown input {shorten(name)}{hint}")
    values = dict.fromkeys(declared.nodes, "")
    for name, node in declared.nodes.items():
        try:
            if not re.fullmatch(templates.NAME, name):
                raise ValueError("a name has letters, digits, _ and -, and starts with no digit")
            if not isinstance(node, ScalarNode):
                raise ValueError("expected the default value: text or a number")
            if name not in given and is_null(node):
                raise ValueError(f"this input has no default; give --input {name}=VALUE")
            values[name] = check_text(given.get(name, node.text))
        except ValueError as error:
            collector.at_node(declared.keys[name], str(error))
    return values
