"""The sandbox whose boxes are containers, and its trial on this machine."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

import attrs

from sandbox import view
from sandbox.container.arguments import networks_in, paths_in, writable_mounts_in
from sandbox.container.image import REPORT_COMMAND, Contents, parse_contents
from sandbox.container.launcher import ContainerLauncher, User
from sandbox.container.runtime import find_runtime
from sandbox.environment import base_environment
from sandbox.launch import Places
from sandbox.local import LocalSandbox, verified
from sandbox.policy import Container, Policy, SandboxError
from sandbox.toolchains import Needs


@attrs.frozen(kw_only=True)
class ContainerSandbox(LocalSandbox):
    container: Container
    contents: Contents = attrs.field(repr=False, eq=False)

    def shown(self, policy: Policy) -> list[Path]:
        return [*policy.read, *policy.write, *paths_in(self.container.arguments)]

    def find_program(self, name: str) -> Path | None:
        found = name if name.startswith("/") else self.contents.programs.get(name)
        return Path(found) if found else None

    def furnish(
        self, policy: Policy, home: Path, temporary: Path, places: Places
    ) -> tuple[view.View, dict[str, str]]:
        """The programs and the variables are the image's. No toolchain of the host's is shown."""
        seen = view.resolve(attrs.evolve(policy, programs=()), self.needs, home, temporary, ())
        nothing_barred = attrs.evolve(policy, hidden=(), appears_at=None)
        env = self.contents.env
        return seen, {**env, **base_environment(env, nothing_barred, places, confined=True)}


async def try_container(container: Container, environ: Mapping[str, str]) -> ContainerSandbox:
    """Return the sandbox, as the first user whose files turn out to be the host's user's."""
    for network in networks_in(container.arguments):
        if network != "none":
            raise SandboxError(
                f"`sandbox.container_args` asks for the network {network}, which would let "
                "commands past the proxy. Remove it, and use `allow_hosts` or `ports`"
            )
    runtime = find_runtime(environ)
    image = await runtime.image_id(container.image)
    faults = []
    for user in _users():
        launcher = ContainerLauncher(runtime, image, container.arguments, user)
        try:
            printed = await runtime.ask(*launcher.run_arguments([], REPORT_COMMAND))
        except SandboxError as error:
            faults.append(str(error))
            continue
        contents = parse_contents(printed, container.image)
        sandbox = ContainerSandbox(
            kind="container",
            mounts=True,
            private_network=True,
            image=shlex.join([image, *container.arguments]),
            shared=tuple(writable_mounts_in(container.arguments)),
            warnings=contents.warnings,
            launcher=launcher,
            needs=Needs(environ),
            scratch=container.scratch,
            container=container,
            contents=contents,
        )
        try:
            return await verified(sandbox)
        except SandboxError as error:
            folder = container.scratch or "the temporary folder"
            faults.append(
                f"{error}. If containers run in a virtual machine, it must share {folder}"
            )
    raise SandboxError(faults[0])


def _users() -> list[User]:
    """For a daemon that is root; for Podman without root; and for Docker without root."""
    uid, gid = os.geteuid(), os.getegid()
    if uid == 0:
        return [User(0, gid)]
    return [User(uid, gid), User(uid, gid, ("--userns=keep-id",)), User(0, 0)]
