"""The program that runs containers: finding it, and asking it about an image."""

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

import attrs
import trio

from sandbox.policy import SandboxError
from sandbox.toolchains import find_program

_ANSWER_SECONDS = 60
_PULL_SECONDS = 1800
# What a client needs in order to find its daemon, its store and its virtual machine.
_SETTINGS = re.compile(
    r"PATH|HOME|USER|LOGNAME|TMPDIR|SSH_AUTH_SOCK|DBUS_SESSION_BUS_ADDRESS"
    r"|(XDG|DOCKER|CONTAINERS?|PODMAN|STORAGE)_\w+"
)
_OTHER_PROGRAM = "ENGINE_CONTAINER names the program to use"


@attrs.frozen
class Runtime:
    program: Path
    environ: Mapping[str, str] = attrs.field(repr=False, eq=False)

    @property
    def settings(self) -> dict[str, str]:
        """The environment of a client that starts a container. No key is in it to be passed on."""
        return {name: value for name, value in self.environ.items() if _SETTINGS.fullmatch(name)}

    async def ask(
        self, *arguments: str, seconds: float = _ANSWER_SECONDS, with_logins: bool = False
    ) -> str:
        """Return what the client prints. `with_logins` leaves it all of the environment."""
        command = f"`{self.program.name} {arguments[0]}`"
        try:
            with trio.fail_after(seconds):
                done = await trio.run_process(
                    [self.program, *arguments],
                    stdin=subprocess.DEVNULL,
                    capture_stdout=True,
                    capture_stderr=True,
                    check=False,
                    cwd="/",
                    env=self.environ if with_logins else self.settings,
                    start_new_session=True,
                )
        except trio.TooSlowError:
            raise SandboxError(f"{command} did not end within {seconds:g} s") from None
        except OSError as error:
            raise SandboxError(f"{self.program} does not start ({error.strerror})") from None
        if done.returncode:
            lines = done.stderr.decode(errors="replace").splitlines()
            said = " ".join([line for line in lines if line and "--help" not in line][-3:])
            raise SandboxError(f"{command} failed ({said or f'exit {done.returncode}'})")
        return done.stdout.decode(errors="replace").strip()

    async def ensure_answers(self) -> None:
        try:
            await self.ask("version")
        except SandboxError as error:
            raise SandboxError(f"{error}. Start its daemon or machine. {_OTHER_PROGRAM}") from None

    async def image_id(self, name: str) -> str:
        """The digest of an image's content. An image that is not here yet is pulled."""
        inspect = ("image", "inspect", "--format", "{{.Id}}", "--", name)
        try:
            found = await self.ask(*inspect)
        except SandboxError:
            await self._pull(name)
            found = await self.ask(*inspect)
        return found.removeprefix("sha256:")

    async def _pull(self, name: str) -> None:
        await self.ensure_answers()
        try:
            await self.ask("pull", "--quiet", "--", name, seconds=_PULL_SECONDS, with_logins=True)
        except SandboxError as error:
            raise SandboxError(
                f"there is no image {name} here, and {error}. Build it, or correct `sandbox.image`"
            ) from None


def find_runtime(environ: Mapping[str, str]) -> Runtime:
    named = environ.get("ENGINE_CONTAINER")
    for name in [named] if named else ["docker", "podman"]:
        if program := find_program(name, environ):
            return Runtime(program, environ)
    if named:
        raise SandboxError(f"ENGINE_CONTAINER is {named}, which is no program here. Correct it")
    raise SandboxError(f"neither docker nor podman is on PATH. Install one. {_OTHER_PROGRAM}")


async def container_program(environ: Mapping[str, str]) -> Path:
    """Return the program that would run containers, or raise SandboxError if none answers."""
    runtime = find_runtime(environ)
    await runtime.ensure_answers()
    return runtime.program
