"""Chooses a kind of sandbox by trying it."""

import os
import sys
import tempfile
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import attrs

from sandbox import landlock
from sandbox.box import Box, open_box
from sandbox.bwrap import Bubblewrap
from sandbox.launch import Launcher, Unconfined, interpreter
from sandbox.policy import Layer, Policy, SandboxError
from sandbox.removal import remove_tree
from sandbox.toolchains import Needs, find_program, survey

_NAMESPACE_REMEDY = (
    "This machine seems to bar user namespaces. On Ubuntu 24.04 and later, give bwrap an AppArmor "
    "profile with the rule `userns,` (see the sandbox page of the manual); in a container, allow "
    "unprivileged user namespaces"
)
_PROC_REMEDY = (
    "A container that masks parts of /proc bars a fresh one: start it with "
    "`--security-opt systempaths=unconfined`"
)


@attrs.frozen(kw_only=True)
class Sandbox:
    """A way to confine processes that has been seen to work on this machine."""

    kind: str
    mounts: bool = False
    """Whether a workspace can appear at another path."""
    overlays: bool = False
    """Whether a policy may have layers."""
    private_network: bool = False
    """Whether each box has a loopback, and so ports, of its own."""
    warnings: tuple[str, ...] = ()
    """Where this kind is weaker, and why a stronger one was passed over."""
    _launcher: Launcher = attrs.field(repr=False)
    _needs: Needs = attrs.field(repr=False, eq=False)

    def open(self, policy: Policy) -> AbstractAsyncContextManager[Box]:
        """A box for the length of the block. Leaving it ends every process in it."""
        return open_box(self, policy)


async def choose_sandbox(kind: str, environ: Mapping[str, str] = os.environ) -> Sandbox:
    """The sandbox of that kind, or for `auto` the strongest that works, but never `none`."""
    environ = dict(environ)
    if kind == "none":
        warning = "there is no sandbox: commands can read, write and reach all that you can"
        return Sandbox(kind=kind, warnings=(warning,), launcher=Unconfined(), needs=survey(environ))
    if kind not in ("auto", *_CANDIDATES):
        raise SandboxError(f"there is no sandbox {kind!r}: use auto, bwrap, landlock or none")
    last_resort = "To run with no sandbox at all, pass `--sandbox none`."
    if sys.platform != "linux":
        raise SandboxError(f"sandboxes need Linux. {last_resort}")
    try:
        import _ctypes  # noqa: F401
    except ImportError:
        raise SandboxError("this Python was built without ctypes: use one that has it") from None

    needs = survey(environ)
    needs.add_program(interpreter())
    faults: list[str] = []
    for name in _CANDIDATES if kind == "auto" else [kind]:
        try:
            sandbox = await _CANDIDATES[name](needs)
        except SandboxError as error:
            faults.append(f"{name} cannot be used: {error}")
        else:
            return attrs.evolve(sandbox, warnings=(*faults, *sandbox.warnings))
    advice = last_resort if kind == "auto" else "`--sandbox auto` takes any kind that works."
    raise SandboxError(".\n".join([*faults, advice]))


async def _try_bwrap(needs: Needs) -> Sandbox:
    program = find_program("bwrap", needs.environ)
    if program is None:
        raise SandboxError("it is not on PATH. Install the package bubblewrap")
    sandbox = Sandbox(
        kind="bwrap",
        mounts=True,
        overlays=True,
        private_network=True,
        launcher=Bubblewrap(program),
        needs=needs,
    )
    try:
        return await _probe(sandbox)
    except SandboxError:
        sandbox = attrs.evolve(sandbox, overlays=False)
    try:
        return await _probe(sandbox)
    except SandboxError as error:
        remedy = _PROC_REMEDY if "mount proc" in str(error) else _NAMESPACE_REMEDY
        raise SandboxError(f"{error}. {remedy}") from None


async def _try_landlock(needs: Needs) -> Sandbox:
    abi = landlock.abi_version()

    def form(private_network: bool) -> Sandbox:
        launcher = landlock.Landlock(abi, private_network)
        return Sandbox(
            kind="landlock",
            private_network=private_network,
            warnings=tuple(launcher.warnings()),
            launcher=launcher,
            needs=needs,
        )

    try:
        return await _probe(form(private_network=True))
    except SandboxError:
        return await _probe(form(private_network=False))


_CANDIDATES = {"bwrap": _try_bwrap, "landlock": _try_landlock}


async def _probe(sandbox: Sandbox) -> Sandbox:
    """Open a real box, and change a file in it: through a layer, or Landlock's broker."""
    folder = Path(tempfile.mkdtemp(prefix=f"probe-{os.getpid()}-"))
    try:
        workspace, lower = folder / "workspace", folder / "lower"
        (workspace / "layer").mkdir(parents=True)
        lower.mkdir()
        layers = (Layer(lower, Path("layer"), folder / "upper"),) if sandbox.overlays else ()
        async with sandbox.open(Policy(workspace=workspace, layers=layers)) as box:
            script = ": > layer/file && chmod 600 layer/file"
            done = await box.run(["/bin/sh", "-c", script], timeout=60)
        if done.exit_code != 0:
            reason = done.stderr.decode(errors="replace").strip() or f"exit {done.exit_code}"
            raise SandboxError(f"a trial command failed in it ({reason})")
        return sandbox
    finally:
        remove_tree(folder)
