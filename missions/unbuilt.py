"""Keys that the file format has and the engine does not yet honour. They are refused by name."""

from missions.findings import Findings
from missions.tree import Scalar, walk

# Dotted keys without list positions, such as "tasks.lock". `*` stands for any one key, as in
# "roles.*.mcp", and "roles.*.backend=kimi" refuses one value.
UNBUILT: tuple[str, ...] = ()


def refuse_unbuilt(findings: Findings) -> None:
    if not UNBUILT:
        return
    entries = [(path.split("."), value) for path, _, value in (e.partition("=") for e in UNBUILT)]
    for keys, node in walk(findings.root):
        names = [key for key in keys if isinstance(key, str)]
        # A task's own worker is a role like the others.
        as_role = ["roles", *names[1:]] if names[:2] == ["tasks", "worker"] and names[2:] else names
        for pattern, value in entries:
            if not (_matches(pattern, names) or _matches(pattern, as_role)):
                continue
            if not value and isinstance(keys[-1], str):
                findings.at(keys, f"`{names[-1]}` is not built yet; remove it")
            elif value and isinstance(node, Scalar) and node.text == value:
                findings.at_node(node, f"`{value}` is not built yet; choose another value")


def _matches(pattern: list[str], names: list[str]) -> bool:
    return len(pattern) == len(names) and all(
        wanted in ("*", name) for wanted, name in zip(pattern, names, strict=True)
    )
