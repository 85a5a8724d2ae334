"""The one runner of agent CLIs. What differs between them is a `Recipe`."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

import attrs
import trio

from sandbox import Box, Process, find_program
from workers.agent import Agent
from workers.backends.base import (
    MODEL_SETTINGS,
    Backend,
    Capabilities,
    exit_failure,
    system_without_answer_tool,
)
from workers.backends.instructions import repository_instructions
from workers.errors import SessionFailed, SetupError
from workers.events import Event, Notice
from workers.gateway.link import open_link
from workers.gateway.listener import Listener
from workers.models import makers_model
from workers.scopes import open_helpers
from workers.session import Ending, Progress, SessionSpec
from workers.wire.jsontext import clean, decode_object, encode
from workers.wire.lines import LineSplitter

_GRACE_SECONDS = 3  # to exit after its final event
_PROBE_SECONDS = 60
_MAX_LINE = 8 * 2**20
_KEPT_STDERR = 16 * 1024
_WRITE_FILE = ("sh", "-c", 'mkdir -p "${1%/*}" && cat > "$1"', "sh")


@attrs.frozen(kw_only=True)
class Occasion:
    """What a recipe may build a launch from."""

    agent: Agent
    url: str  # the gateway, with no version
    token: str
    folder: PurePosixPath  # new and private, inside the sandbox, for the CLI's settings
    system: str
    writes: bool


@attrs.frozen(kw_only=True)
class Launch:
    """The prompt goes to standard input, since an argument cannot be long."""

    arguments: Sequence[str]
    env: Mapping[str, str]
    files: Mapping[str, str] = attrs.field(factory=dict)  # to write in the folder


@attrs.frozen
class Final:
    """A CLI's own account of how it ended."""

    text: str
    failed: bool = False


Translator = Callable[[dict[str, Any]], Iterable[Event | Final]]


@attrs.frozen(kw_only=True)
class Recipe:
    name: str  # of the backend and of its program
    install: str  # the command that installs it
    maker: str  # the provider whose API it uses by default
    api: str
    efforts: tuple[str, ...] = ()
    instruction_files: tuple[str, ...] = ()  # of the repository, which the runner passes on
    launch: Callable[[Occasion], Launch]
    translator: Callable[[], Translator]  # of its JSON lines, one for each session


class CliBackend(Backend):
    capabilities = Capabilities()
    takes = MODEL_SETTINGS | {"command", "effort"}

    def __init__(self, recipe: Recipe) -> None:
        self.name = recipe.name
        self._recipe = recipe

    def prepare(self, agent: Agent, environ: Mapping[str, str]) -> Agent:
        recipe = self._recipe
        model = agent.model or makers_model(recipe.maker, environ)
        agent = super().prepare(attrs.evolve(agent, model=model), environ)
        if model.api != recipe.api:
            raise SetupError(
                f"{self.name} speaks only the `{recipe.api}` API, and model {model.label} has "
                f"`api: {model.api}`; change one of them",
                key="model",
            )
        if agent.effort is not None and agent.effort not in recipe.efforts:
            choices = ", ".join(recipe.efforts) or "none"
            raise SetupError(f"the `effort` values that {self.name} takes: {choices}", key="effort")
        program = find_program(agent.command or self.name, environ)
        if program is None:
            raise SetupError(
                f"the program {agent.command or self.name} was not found; install it with "
                f"`{recipe.install}`, or give its path as `command`",
                key="command" if agent.command else "backend",
            )
        return attrs.evolve(agent, command=str(program))

    def programs(self, agent: Agent) -> tuple[str, ...]:
        return (agent.command or self.name,)

    async def probe(self, agent: Agent, box: Box) -> None:
        [program] = self.programs(agent)
        done = await box.run(
            [program, "--version"], timeout=_PROBE_SECONDS, limit=1000, merge_stderr=True
        )
        if done.exit_code != 0:
            how = "did not answer" if done.timed_out else f"exited with status {done.exit_code}"
            raise SetupError(
                f"`{program} --version` {how} inside the sandbox: "
                f"{done.stdout.decode(errors='replace').strip()}; if it needs files outside its "
                "own folder, name them in `sandbox.read`",
                key="command",
            )

    async def run(self, spec: SessionSpec, progress: Progress) -> Ending:
        box = spec.box
        assert box is not None
        async with open_link(spec, progress.emit) as link, open_helpers() as helpers:
            listener = Listener(spec, link, progress)
            socket = await box.listen()
            url = f"http://127.0.0.1:{socket.socket.getsockname()[1]}"
            helpers.start_soon(listener.serve, socket)
            launch = await self._set_up(spec, box, url, listener.token)
            watch = _Watch(self.name, self._recipe.translator(), progress)
            argv = [*self.programs(spec.agent), *launch.arguments]
            env = {**spec.agent.env, **spec.env, **launch.env}
            async with box.spawn(argv, cwd=spec.workdir, env=env) as process:
                await watch.follow(process, clean(spec.prompt).encode(), listener.hopeless)
        return self._ending(spec, watch, listener, progress.exit_code)

    async def _set_up(self, spec: SessionSpec, box: Box, url: str, token: str) -> Launch:
        system = system_without_answer_tool(spec)
        if spec.writes:  # a judge must not be briefed by the work that it judges
            system += repository_instructions(box, spec.workdir, self._recipe.instruction_files)
        # Earlier commands in the box could write to HOME, but could not foresee this name.
        folder = PurePosixPath(box.home) / f".{self.name}-{secrets.token_hex(8)}"
        launch = self._recipe.launch(
            Occasion(
                agent=spec.agent,
                url=url,
                token=token,
                folder=folder,
                system=system,
                writes=spec.writes,
            )
        )
        for name, text in launch.files.items():
            done = await box.run([*_WRITE_FILE, folder / name], stdin=clean(text).encode())
            if done.exit_code != 0:
                raise OSError(f"cannot write {name}: {done.stderr.decode(errors='replace')}")
        return launch

    def _ending(
        self, spec: SessionSpec, watch: _Watch, listener: Listener, exit_code: int | None
    ) -> Ending:
        """It succeeded only if the gateway's record, its final event and its exit code agree."""
        final, reply = watch.final, listener.last_reply
        if listener.failure:
            raise listener.failure
        if final and final.failed:
            said = spec.gateway.mask(final.text)[:2000]
            raise SessionFailed("crashed", f"{self.name} reported an error: {said}")
        if exit_code or not final:
            what = self.name if final else f"{self.name} gave no final result, and"
            raise exit_failure(spec, what, exit_code, bytes(watch.stderr))
        if reply and reply.finish == "length":
            raise SessionFailed("crashed", f"{self.name} stopped at a reply that was cut off")
        # What a CLI runs can write to its output, so an answer must be the model's own words.
        forged = reply is not None and reply.message.text.strip() != final.text.strip()
        return Ending(final.text, partial="it is not what the model last said" if forged else None)


class _Watch:
    """Feeds a CLI and drains it, in bounded memory, until it is done."""

    def __init__(self, name: str, translate: Translator, progress: Progress) -> None:
        self.final: Final | None = None
        self.stderr = bytearray()
        self._name = name
        self._translate = translate
        self._progress = progress
        self._patience = trio.CancelScope()

    async def follow(self, process: Process, prompt: bytes, hopeless: trio.Event) -> None:
        async def stop_when_hopeless() -> None:
            await hopeless.wait()
            self._patience.cancel()

        drained = [trio.Event(), trio.Event()]
        async with open_helpers() as helpers:
            helpers.start_soon(stop_when_hopeless)
            helpers.start_soon(_feed, process.stdin, prompt)
            helpers.start_soon(self._read_events, process.stdout, drained[0])
            helpers.start_soon(self._read_stderr, process.stderr, drained[1])
            with self._patience:
                self._progress.exit_code = await process.wait()
            await process.kill()  # what it left running would hold the pipes open
            with trio.move_on_after(10 * _GRACE_SECONDS):
                for pipe in drained:
                    await pipe.wait()

    async def _read_events(self, stdout: trio.abc.ReceiveStream, drained: trio.Event) -> None:
        lines = LineSplitter(_MAX_LINE)
        async for chunk in stdout:
            for line in lines.feed(bytes(chunk)):
                self._read_line(line)
            await self._progress.pace()
        for line in lines.feed(b"\n"):
            self._read_line(line)
        drained.set()

    def _read_line(self, line: bytes | None) -> None:
        if line is None:
            self._progress.emit(Notice(f"skipped a line of over 8 MiB from {self._name}"))
            return
        event = decode_object(line)
        if event is None:
            return
        try:
            items = list(self._translate(decode_object(encode(event)) or {}))  # no lone surrogates
        except (AttributeError, LookupError, TypeError, RecursionError):
            items = [Notice(f"skipped an event from {self._name} that has an unknown form")]
        for item in items:
            if not isinstance(item, Final):
                self._progress.emit(item)
            elif not (self.final and self.final.failed):
                self.final = item
                self._patience.deadline = trio.current_time() + _GRACE_SECONDS

    async def _read_stderr(self, stderr: trio.abc.ReceiveStream, drained: trio.Event) -> None:
        async for chunk in stderr:
            self.stderr += chunk
            del self.stderr[:-_KEPT_STDERR]
        drained.set()


async def _feed(stdin: trio.abc.SendStream, prompt: bytes) -> None:
    with suppress(trio.BrokenResourceError):
        async with stdin:
            await stdin.send_all(prompt)
