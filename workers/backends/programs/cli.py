"""The one runner of agent CLIs. What differs between them is a `Recipe`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import PurePosixPath

import attrs
import trio

from sandbox import Box, find_program, open_helpers
from workers.agent import Agent
from workers.backends.base import (
    MODEL_SETTINGS,
    Backend,
    Capabilities,
    prompt_with_context,
    system_without_answer_tool,
)
from workers.backends.instructions import repository_instructions
from workers.backends.programs import login, settings
from workers.backends.programs.home import create_home, new_home_path, pinned, require_hidden
from workers.backends.programs.line import ModelEndpoint, open_line
from workers.backends.programs.monitor import ProcessMonitor
from workers.backends.programs.recipe import LaunchContext, Recipe, Resumed
from workers.backends.programs.session_file import SavedSession, SessionFile
from workers.errors import SetupError
from workers.events import Notice
from workers.session import Ending, Progress, SessionSpec

_PROBE_SECONDS = 60
_SAVE_EVERY = 1
_RESUMING = "Your session was interrupted. Check what is done, and go on. The task, once more:\n\n"


class CliBackend(Backend):
    def __init__(self, recipe: Recipe) -> None:
        self.name = recipe.name
        self.recipe = recipe
        self.capabilities = Capabilities(resume=recipe.session_file is not None, agent_cli=True)
        self.settings_files = (
            *recipe.instruction_files,
            *recipe.own_instructions,
            *recipe.settings,
        )
        self.suggests_login = recipe.sign_in.suggested
        optional = {"effort": recipe.efforts, "tools": recipe.tools}
        self.takes = MODEL_SETTINGS.union(
            ("command", "fallback", "login"), (key for key in optional if optional[key])
        )

    def prepare(self, agent: Agent, environ: Mapping[str, str]) -> Agent:
        recipe = self.recipe
        if agent.login:
            model = login.signed_in_model(recipe, agent, environ)
        else:
            model = settings.model_for(recipe, agent, environ)
        fallback = tuple(settings.with_api_of(recipe, other) for other in agent.fallback)
        agent = super().prepare(attrs.evolve(agent, model=model, fallback=fallback), environ)
        settings.check_model_settings(agent)
        settings.check_effort(recipe, agent)
        settings.tools_for(recipe, agent, writes=True)
        if agent.in_image:
            return agent  # `probe` looks for it there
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

    def hidden(self, agent: Agent) -> tuple[str, ...]:
        return self.recipe.hidden

    def hosts(self, agent: Agent) -> tuple[str, ...]:
        return self.recipe.sign_in.hosts if login.is_unmetered(self.recipe, agent) else ()

    def check_metering(self, agent: Agent, *, cost: bool, tokens: bool) -> str | None:
        return login.metering_caveat(self.recipe, agent, cost=cost, tokens=tokens)

    async def probe(self, agent: Agent, box: Box) -> None:
        [program] = self.programs(agent)
        found = box.find_program(program) if agent.in_image else program
        if found is None:
            raise SetupError(
                f"the program {program} is not in the image; add `RUN {self.recipe.install}` to "
                "its Dockerfile",
                key="command" if agent.command else "backend",
            )
        done = await box.run(
            [found, "--version"],
            cwd=box.home,  # away from the repository's settings
            timeout=_PROBE_SECONDS,
            limit=1000,
            merge_stderr=True,
        )
        if done.exit_code != 0:
            how = "did not answer" if done.timed_out else f"exited with status {done.exit_code}"
            remedy = "if it needs files outside its own folder, name them in `sandbox.read`"
            if agent.in_image:
                remedy = f"add `RUN {self.recipe.install}` to the image's Dockerfile"
            raise SetupError(
                f"`{program} --version` {how} inside the sandbox: "
                f"{done.stdout.decode(errors='replace').strip()}; {remedy}",
                key="command",
            )

    async def run(self, spec: SessionSpec, progress: Progress) -> Ending:
        assert spec.box is not None
        recipe = self.recipe
        require_hidden(spec.box, spec.workdir, recipe.hidden)
        unmetered = login.is_unmetered(recipe, spec.agent)
        files = await login.begin_unmetered(recipe, spec, progress) if unmetered else {}
        async with open_line(
            attrs.evolve(spec, shell_tools=recipe.shell_tools or recipe.tools.get("run", ())),
            progress,
            served=not unmetered,
            retries_broken_streams=recipe.retries_broken_streams,
        ) as endpoint:
            run = _CliSession(recipe, endpoint, progress, files)
            if saved := run.session_file and run.session_file.load():
                progress.turns = saved.turns
                progress.emit(Notice(f"resuming after turn {saved.turns}"))
                monitor = await run.run_program(saved)
                heard = endpoint.listener and (
                    endpoint.listener.last_reply or endpoint.listener.failure
                )
                if heard or (monitor.report and not monitor.report.failed):
                    return monitor.ending()
                progress.emit(Notice(f"{self.name} could not resume, so it begins again"))
            return (await run.run_program(None)).ending()


class _CliSession:
    """One session of a CLI."""

    def __init__(
        self,
        recipe: Recipe,
        endpoint: ModelEndpoint,
        progress: Progress,
        sign_in: Mapping[str, str],
    ) -> None:
        spec = self._spec = endpoint.spec
        assert spec.box is not None
        self._box = spec.box
        self._recipe = recipe
        self._endpoint = endpoint
        self._progress = progress
        self._sign_in = sign_in
        self.session_file = None
        if spec.history and recipe.session_file:
            self.session_file = SessionFile(
                spec.history, recipe.name, recipe.session_file, spec.gateway
            )

    async def run_program(self, saved: SavedSession | None) -> ProcessMonitor:
        spec, box, recipe, progress = self._spec, self._box, self._recipe, self._progress
        home, translator = new_home_path(box, recipe.name), recipe.translator()
        context = self._launch_context(home, saved)
        invocation = recipe.invocation(context)
        files = {**self._sign_in, **invocation.files, **({saved.name: saved.text} if saved else {})}
        create_home(box, home, files, writes=spec.writes)
        argv = [
            *await pinned(spec.agent.command or recipe.name, spec),
            *invocation.arguments,
        ]
        env = {**self._endpoint.env, "HOME": str(home), **invocation.env}
        monitor = ProcessMonitor(recipe.name, translator, self._endpoint, progress)

        def save() -> None:
            if self.session_file and progress.turns > (saved.turns if saved else 0):
                self.session_file.save(box, home, translator.session, progress.turns)

        try:
            async with (
                box.spawn(argv, cwd=spec.workdir, env=env) as process,
                open_helpers() as helpers,
            ):
                helpers.start_soon(self._after_each_turn, save)
                await monitor.follow(process, lambda to: to.send_all(context.prompt.encode()))
        finally:
            save()
        return monitor

    async def _after_each_turn(self, save: Callable[[], None]) -> None:
        """A CLI writes its session file a little after the turn, so each is saved twice."""
        seen = [self._progress.turns] * 2
        while self.session_file:
            await trio.sleep(_SAVE_EVERY)
            seen.append(self._progress.turns)
            if seen.pop(0) != seen[-1]:
                save()

    def _launch_context(self, home: PurePosixPath, saved: SavedSession | None) -> LaunchContext:
        spec, recipe, endpoint = self._spec, self._recipe, self._endpoint
        assert spec.agent.model is not None
        system = system_without_answer_tool(spec)
        system += repository_instructions(spec, recipe.instruction_files)
        return LaunchContext(
            agent=spec.agent,
            model=spec.agent.model,
            gateway=endpoint.address,
            home=home,
            system=endpoint.admit(system),
            prompt=(_RESUMING if saved else "") + endpoint.admit(prompt_with_context(spec)),
            tools=settings.tools_for(recipe, spec.agent, writes=spec.writes),
            denied_commands=settings.denied_commands(recipe, spec.agent),
            resumed=Resumed(saved.session, home / saved.name) if saved else None,
        )
