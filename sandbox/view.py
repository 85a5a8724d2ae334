"""Resolves a policy against the host: what a box sees of the files, whatever its kind."""

from collections.abc import Iterable
from pathlib import Path

import attrs

from sandbox.paths import outermost, real, trace, within, within_any
from sandbox.policy import Policy, SandboxError
from sandbox.toolchains import Needs, find_program


@attrs.frozen(kw_only=True)
class View:
    """Real host paths. Where they nest, the innermost decides."""

    workspace: str
    home: str
    temporary: str
    toolchains: list[str]
    read: list[str]
    write: list[str]
    hidden: list[str]
    links: dict[str, str]
    env: dict[str, str]


def resolve(
    policy: Policy, common: Needs, home: Path, temporary: Path, caches: Iterable[Path]
) -> View:
    links: dict[str, str] = {}

    def existing(paths: Iterable[Path], field: str) -> list[str]:
        found = []
        for path in paths:
            place, hops = trace(str(path))
            if not Path(place).exists():
                raise SandboxError(
                    f"the sandbox's {field} path {path} does not exist: create it, or leave it out"
                )
            links.update(hops)
            found.append(place)
        return found

    workspace, own_home = existing([policy.workspace], "workspace") + existing([home], "home")
    read, write = existing(policy.read, "read"), existing(policy.write, "write")
    hidden = [real(path) for path in policy.hidden if path.exists()]

    uppers = [real(layer.upper) for layer in policy.layers]
    writable = [workspace, own_home, *write, *uppers]
    for place in links:
        if within_any(place, writable):
            raise SandboxError(
                f"a path of the sandbox leads through the link {place}, which its commands can "
                "change: name the link's target in its place"
            )
    needs = common.copy(untrusted=writable)
    for cache in caches:
        needs.add_download(str(cache))
    for name in policy.programs:
        if name.startswith("/"):
            needs.add_program(name)
        elif "/" not in name and (program := find_program(name, common.environ)):
            needs.add_program(str(program))
    # A virtual environment that was carried into the workspace still needs its base interpreter.
    originals = [layer.lower for layer in policy.layers] + list(policy.read)
    originals += [*_originals(policy), *(path / ".venv" for path in policy.hidden)]
    for folder in originals:
        needs.add_venv(str(folder))

    covered = hidden + writable
    named = [workspace, own_home, *read, *write]
    return View(
        workspace=workspace,
        home=own_home,
        temporary=real(temporary),
        toolchains=outermost(p for p in needs.paths if not within_any(p, covered)),
        read=read,
        write=write,
        hidden=[path for path in (*hidden, *needs.secrets) if path not in named],
        links=links | {at: to for at, to in needs.links.items() if not within_any(at, hidden)},
        env=needs.env,
    )


def _originals(policy: Policy) -> list[Path]:
    """The user's own folders that the workspace's entries on PATH were copied from."""
    if policy.appears_at is None:
        return []
    return [
        policy.appears_at / folder.parent.relative_to(root)
        for folder in policy.path
        for root in (policy.appears_at, policy.workspace)
        if within(str(folder.parent), str(root))
    ]
