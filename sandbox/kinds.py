"""The table of the kinds of sandbox, and the choice of one by trying it."""

import os
import sys
from collections.abc import Awaitable, Callable, Mapping

import attrs

from sandbox import landlock
from sandbox.box import Sandbox
from sandbox.bwrap import Bubblewrap
from sandbox.launch import Launcher, Unconfined, interpreter
from sandbox.local import LocalSandbox, verified
from sandbox.policy import Container, NamespacesBarred, SandboxError
from sandbox.toolchains import Needs, find_program, survey

_LAST_RESORT = "To run with no sandbox at all, pass `--sandbox none`."
_IN_A_CONTAINER = "With Docker or Podman, set `sandbox.image` to run in a container."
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
class Kind:
    """A way to confine commands. Its capabilities are a `Sandbox`'s, at their best."""

    name: str
    platform: str | None  # The `sys.platform` that it needs, or None for any.
    # Tries the kind on this machine, and returns the `Sandbox` that opens its boxes.
    _probe: Callable[["Kind", Mapping[str, str]], Awaitable[Sandbox]]
    confines: bool = True
    mounts: bool = False
    overlays: bool = False
    private_network: bool = False
    needs_image: bool = False
    container: Container | None = None  # That image, once a caller has named it.

    async def probe(self, environ: Mapping[str, str]) -> Sandbox:
        """Return this kind as it works here, or raise SandboxError with the cause and remedy."""
        if not self.suits_platform():
            raise SandboxError(_needs_platform([self]))
        return await self._probe(self, dict(environ))

    def suits_platform(self) -> bool:
        return self.platform in (None, sys.platform)


async def choose_sandbox(
    kind: str, environ: Mapping[str, str] = os.environ, *, container: Container | None = None
) -> Sandbox:
    """Return the sandbox of that kind, or for `auto` the strongest that works and confines.

    With a `container`, `auto` takes no other kind.
    """
    candidates = [attrs.evolve(each, container=container) for each in _candidates(kind, container)]
    if not any(candidate.suits_platform() for candidate in candidates):
        raise SandboxError(f"{_needs_platform(candidates)}. {_IN_A_CONTAINER} {_LAST_RESORT}")
    faults: list[str] = []
    for candidate in filter(Kind.suits_platform, candidates):
        try:
            sandbox = await candidate.probe(environ)
        except SandboxError as error:
            faults.append(f"{candidate.name} cannot be used: {error}")
        else:
            return attrs.evolve(sandbox, warnings=(*faults, *sandbox.warnings))
    if candidates[0].needs_image:
        raise SandboxError(f"{faults[0]}.")
    last_resorts = f"{_IN_A_CONTAINER} {_LAST_RESORT}"
    advice = last_resorts if kind == "auto" else "`--sandbox auto` takes any kind that works."
    raise SandboxError(".\n".join([*faults, advice]))


def _candidates(name: str, container: Container | None) -> list[Kind]:
    if name == "auto":
        return [kind for kind in KINDS if kind.confines and kind.needs_image == bool(container)]
    named = [kind for kind in KINDS if kind.name == name]
    if not named:
        *others, last = (kind.name for kind in KINDS)
        raise SandboxError(f"there is no sandbox {name!r}: use auto, {', '.join(others)} or {last}")
    return named


def _needs_platform(kinds: list[Kind]) -> str:
    platforms = sorted({kind.platform.capitalize() for kind in kinds if kind.platform})
    return f"a sandbox without an image needs {' or '.join(platforms)}"


async def _probe_bwrap(kind: Kind, environ: Mapping[str, str]) -> Sandbox:
    needs = _survey_for_confinement(environ)
    program = find_program("bwrap", environ)
    if program is None:
        raise SandboxError("it is not on PATH. Install the package bubblewrap")
    sandbox = _local_sandbox(kind, Bubblewrap(program), needs)
    try:
        return await verified(sandbox)
    except SandboxError:
        sandbox = attrs.evolve(sandbox, overlays=False)
    try:
        return await verified(sandbox)
    except SandboxError as error:
        # Bubblewrap exits with 1 for every failure, so only its own words tell these two apart.
        if "mount proc" in str(error):
            raise SandboxError(f"{error}. {_PROC_REMEDY}") from None
        raise NamespacesBarred(f"{error}. {_NAMESPACE_REMEDY}", program) from None


async def _probe_landlock(kind: Kind, environ: Mapping[str, str]) -> Sandbox:
    needs = _survey_for_confinement(environ)
    abi = landlock.abi_version()

    def form(private_network: bool) -> LocalSandbox:
        launcher = landlock.Landlock(abi, private_network)
        return attrs.evolve(
            _local_sandbox(kind, launcher, needs),
            private_network=private_network,
            warnings=tuple(launcher.warnings()),
        )

    try:
        return await verified(form(private_network=True))
    except SandboxError:
        return await verified(form(private_network=False))


async def _probe_container(kind: Kind, environ: Mapping[str, str]) -> Sandbox:
    from sandbox.container.kind import try_container

    if kind.container is None:
        raise SandboxError("it needs an image. Set `sandbox.image`")
    return await try_container(kind.container, environ)


async def _probe_none(kind: Kind, environ: Mapping[str, str]) -> Sandbox:
    warning = "there is no sandbox: commands can read, write and reach all that you can"
    return attrs.evolve(_local_sandbox(kind, Unconfined(), survey(environ)), warnings=(warning,))


# The strongest comes first. The mission's model and `--sandbox` cannot import this table, so they
# repeat its names, and a test holds them equal.
KINDS = (
    Kind(
        name="bwrap",
        platform="linux",
        probe=_probe_bwrap,
        mounts=True,
        overlays=True,
        private_network=True,
    ),
    Kind(name="landlock", platform="linux", probe=_probe_landlock, private_network=True),
    Kind(
        name="container",
        platform=None,
        probe=_probe_container,
        mounts=True,
        private_network=True,
        needs_image=True,
    ),
    Kind(name="none", platform=None, probe=_probe_none, confines=False),
)


def _local_sandbox(kind: Kind, launcher: Launcher, needs: Needs) -> LocalSandbox:
    return LocalSandbox(
        kind=kind.name,
        confines=kind.confines,
        mounts=kind.mounts,
        overlays=kind.overlays,
        private_network=kind.private_network,
        launcher=launcher,
        needs=needs,
    )


def _survey_for_confinement(environ: Mapping[str, str]) -> Needs:
    """Return what a confined box must see: the toolchains, and the supervisor's own Python."""
    try:
        import _ctypes  # noqa: F401
    except ImportError:
        raise SandboxError("this Python was built without ctypes: use one that has it") from None
    needs = survey(environ)
    needs.add_program(interpreter())
    return needs
