"""Reads the held-out checks' folders, and refuses a run that could not keep them hidden."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from engine.agents.roles import ResolvedRoles
from engine.preflight.source import named_files
from engine.workspace.checkout import Checkout
from engine.workspace.holdout import Holdout, UnfitHoldout, read_holdout
from engine.workspace.policies import SandboxPolicies
from missions import Mission, MissionError
from sandbox import Sandbox
from workers import agent_programs

_Keys = tuple[str | int, ...]


def holdout_folders(mission: Mission) -> dict[Path, _Keys]:
    """Return each folder, with the first place where the mission names it."""
    lists = [
        ((), mission.checks),
        *((("tasks", index), task.checks) for index, task in enumerate(mission.tasks)),
    ]
    folders: dict[Path, _Keys] = {}
    for owner, checks in lists:
        for index, check in enumerate(checks):
            if check.holdout:
                folders.setdefault(check.holdout, (*owner, "checks", index, "holdout"))
    return folders


def ensure_can_hold_out(mission: Mission, sandbox: Sandbox, *, is_remote: bool) -> None:
    """Raise MissionError if the mission has a held-out check, and this way of running leaks it."""
    keys = next(iter(holdout_folders(mission).values()), None)
    if keys and is_remote:
        message = "hidden files do not travel with --on; run this mission here"
        raise MissionError([mission.fault(keys, message)])
    if keys and sandbox.shared:
        message = (
            f"every container can write {sandbox.shared[0]}, so hidden files could leave by it; "
            "make it read-only in `sandbox.container_args`, or use `sandbox.write`"
        )
        raise MissionError([mission.fault(keys, message)])
    if keys and not (sandbox.confines and sandbox.private_network):
        why = "shares this machine's network here" if sandbox.confines else "confines nothing"
        message = (
            f"the sandbox `{sandbox.kind}` {why}, so it cannot keep hidden files in; use "
            "bubblewrap, or Landlock where user namespaces are allowed (see `engine doctor`)"
        )
        raise MissionError([mission.fault(keys, message)])


def read_holdouts(
    policies: SandboxPolicies, roles: ResolvedRoles, digests: Sequence[str] | None
) -> dict[Path, Holdout]:
    """Raise MissionError for each unfit folder. `digests` are those of a run to resume."""
    mission, holdouts, faults = policies.mission, {}, []
    folders = holdout_folders(mission)
    readable = _readable(policies, roles) if folders else {}
    for number, (folder, keys) in enumerate(folders.items()):
        try:
            _ensure_out_of_reach(folder, policies.top, readable)
            holdout = holdouts[folder] = read_holdout(folder)
            _ensure_uncovered(holdout, policies)
            if digests is not None and holdout.digest not in digests[number : number + 1]:
                raise UnfitHoldout(
                    "has changed since the run began; put it back as it was, or start a new run"
                )
        except UnfitHoldout as error:
            faults.append(mission.fault(keys, f"{folder} {error}"))
    if faults:
        raise MissionError(faults)
    return holdouts


def _readable(policies: SandboxPolicies, roles: ResolvedRoles) -> dict[Path, str]:
    """Return the real paths whose content can reach a sandbox or a model, each with how."""
    mission = policies.mission
    programs = [program for role in roles.all for program in agent_programs(role.agent)]
    ways = {
        "a toolchain or system folder": list(_shown(policies, programs)),
        "`sandbox.read`": mission.sandbox.read,
        "`sandbox.write`": mission.sandbox.write,
        "`context` or a `script`": list(named_files(mission)),
        "the engine's own folder": policies.private,
        "what is carried into checkouts": [item.source for item in policies.carried],
    }
    return {path.resolve(): way for way, paths in ways.items() for path in paths}


def _shown(policies: SandboxPolicies, programs: Sequence[str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as place:
        checkout = Checkout(Path(place), "", "")
        checkout.folder.mkdir()
        for policy in (policies.policy(checkout, programs), policies.setup_policy(checkout)):
            yield from policies.sandbox.shown(policy)


def _ensure_out_of_reach(folder: Path, top: Path, readable: Mapping[Path, str]) -> None:
    try:
        way_there = [step.resolve() for step in (folder, *folder.parents)]
    except RuntimeError:
        raise UnfitHoldout("is a loop of links; name a real folder") from None
    real = way_there[0]
    if any(step.is_relative_to(top) for step in way_there):
        raise UnfitHoldout(f"is inside the repository; move it out of {top}, and never commit it")
    if top.is_relative_to(real):
        raise UnfitHoldout("holds the repository; give the hidden files a folder of their own")
    temporary = Path(tempfile.gettempdir()).resolve()
    for path, way in readable.items():
        if _overlap(path, real):
            raise UnfitHoldout(f"can be read through {way} ({path}); keep the two apart")
        if temporary.is_relative_to(path):
            raise UnfitHoldout(
                f"could be read through {way} ({path}), which holds the check's temporary "
                "folder; set TMPDIR to a folder outside it"
            )


def _ensure_uncovered(holdout: Holdout, policies: SandboxPolicies) -> None:
    """A sandbox mounts these folders over its checkout, so the check would not see the file."""
    layered = [item.path for item in policies.carried if item.layered]
    for mounted in map(PurePosixPath, (*layered, *policies.mount_points())):
        if any(_overlap(PurePosixPath(name), mounted) for name in holdout.files):
            raise UnfitHoldout(f"holds {mounted}, which checkouts get from your folder; remove it")


def _overlap(one: PurePosixPath | Path, other: PurePosixPath | Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
