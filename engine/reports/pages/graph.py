"""The task graph, with one node for each crowd of like tasks."""

from collections import defaultdict
from collections.abc import Sequence
from graphlib import TopologicalSorter

import attrs

from engine.journal.events import Outline

_CROWD = 7


@attrs.define
class GraphNode:
    name: str  # of its task or fan-out; empty for a crowd of tasks that merely look alike
    tasks: list[str]
    needs: list[int] = attrs.Factory(list)  # places in the list of nodes
    column: int = 0


def task_graph(outlines: Sequence[Outline]) -> list[GraphNode]:
    unit_of = {outline.id: outline.group or outline.id for outline in outlines}
    members: dict[str, list[str]] = defaultdict(list)
    needs: dict[str, set[str]] = defaultdict(set)
    needed_by: dict[str, set[str]] = defaultdict(set)
    for outline in outlines:
        unit = unit_of[outline.id]
        members[unit].append(outline.id)
        for need in (unit_of.get(name, name) for name in outline.needs):
            needs[unit].add(need)
            needed_by[need].add(unit)

    alike: dict[object, list[str]] = defaultdict(list)
    for unit, tasks in members.items():
        fans_out, ties = tasks != [unit], (frozenset(needs[unit]), frozenset(needed_by[unit]))
        alike[unit if fans_out else ties].append(unit)
    crowds = [
        crowd
        for units in alike.values()
        for crowd in ([units] if len(units) >= _CROWD else [[unit] for unit in units])
    ]
    place = {unit: index for index, crowd in enumerate(crowds) for unit in crowd}
    nodes = [
        GraphNode(
            name=crowd[0] if len(crowd) == 1 else "",
            tasks=[task for unit in crowd for task in members[unit]],
            needs=sorted({place[need] for need in needs[crowd[0]] if need in place}),
        )
        for crowd in crowds
    ]
    for index in TopologicalSorter({i: node.needs for i, node in enumerate(nodes)}).static_order():
        nodes[index].column = max((nodes[i].column + 1 for i in nodes[index].needs), default=0)
    return nodes
