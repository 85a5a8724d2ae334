"""`acp`: any agent that speaks the Agent Client Protocol on its standard streams."""

import shlex
from collections.abc import Mapping
from pathlib import PurePosixPath

import attrs

from sandbox import Box, find_program
from workers.agent import Agent
from workers.backends.base import (
    MODEL_SETTINGS,
    Backend,
    Capabilities,
    prompt_with_context,
    system_without_answer_tool,
)
from workers.backends.instructions import USUAL_NAMES, repository_instructions
from workers.backends.programs import settings
from workers.backends.programs.acp_client import AcpClient
from workers.backends.programs.cli import CliBackend
from workers.backends.programs.home import create_home, new_home_path, pinned, require_hidden
from workers.backends.programs.line import ModelEndpoint, open_line, usual_variables
from workers.backends.programs.monitor import ProcessMonitor
from workers.backends.programs.recipe import Invocation, LaunchContext, Recipe
from workers.backends.registry import backend_for, backend_names
from workers.errors import SetupError
from workers.session import Ending, Progress, SessionSpec

# What agents without a recipe commonly read, since any of them may be behind the protocol.
_COMMON_FILES = (
    *USUAL_NAMES,
    *("AGENT.md", "QWEN.md", "CRUSH.md", "WARP.md", ".agents", ".rules"),
    *(".github/copilot-instructions.md", ".github/instructions", ".github/prompts"),
    *(".github/agents", ".github/skills", ".github/hooks", ".github/copilot", ".github/mcp.json"),
    *(".cursor", ".cursorrules", ".windsurf", ".windsurfrules", ".clinerules", ".cline"),
    *(".qwen", ".goose", ".goosehints", ".augment", ".augment-guidelines", ".continue"),
    *(".roo", ".roorules", ".kilocode", ".kiro", ".junie", ".amazonq", ".openhands", ".vibe"),
    *(".aider.conf.yml", "crush.json", ".crush.json", ".vscode/mcp.json"),
)
_SHELL_SIGNS = frozenset("$`|&;<>()*?~#\n")


class AcpBackend(Backend):
    name = "acp"
    capabilities = Capabilities()
    takes = MODEL_SETTINGS | {"command", "fallback"}
    needs = "command"
    settings_files = _COMMON_FILES

    def prepare(self, agent: Agent, environ: Mapping[str, str]) -> Agent:
        if recipe := _recipe_for(agent):
            agent = attrs.evolve(agent, model=settings.model_for(recipe, agent, environ))
        agent = super().prepare(agent, environ)
        settings.check_model_settings(agent)
        if agent.in_image or not (words := _installed_command(agent)):
            return agent
        if (program := find_program(words[0], environ)) is None:
            raise SetupError(f"the program {words[0]} was not found; install it", key="command")
        return attrs.evolve(agent, command=shlex.join([str(program), *words[1:]]))

    def programs(self, agent: Agent) -> tuple[str, ...]:
        return tuple(_words(agent)[:1])

    async def probe(self, agent: Agent, box: Box) -> None:
        words = _installed_command(agent) if agent.in_image else []
        if words and box.find_program(words[0]) is None:
            raise SetupError(
                f"the program {words[0]} is not in the image; add a `RUN` line that installs it "
                "to its Dockerfile",
                key="command",
            )

    def hidden(self, agent: Agent) -> tuple[str, ...]:
        """Return every CLI's settings, since the protocol has no way to switch them off."""
        return tuple(name for recipe in _recipes() for name in recipe.settings)

    def check_metering(self, agent: Agent, *, cost: bool, tokens: bool) -> str | None:
        if agent.model:
            return None
        return "An `acp` role has no `model`, so no model that its agent reaches is metered."

    async def run(self, spec: SessionSpec, progress: Progress) -> Ending:
        box, agent, recipe = spec.box, spec.agent, _recipe_for(spec.agent)
        assert box is not None
        require_hidden(box, spec.workdir, self.hidden(agent))
        system = system_without_answer_tool(spec)
        system += repository_instructions(spec, recipe.instruction_files if recipe else USUAL_NAMES)
        progress.turns = 0 if agent.model else 1
        async with open_line(spec, progress) as endpoint:
            home = new_home_path(box, self.name)
            invocation = await _invocation(endpoint, recipe, home)
            create_home(box, home, invocation.files, writes=spec.writes)
            prompt = endpoint.admit(f"{system}\n\n{prompt_with_context(spec)}")
            client = AcpClient(str(box.root / spec.workdir), prompt, writes=spec.writes)
            monitor = ProcessMonitor("the ACP agent", client, endpoint, progress)
            env = {**endpoint.env, "HOME": str(home), **invocation.env}
            async with box.spawn(invocation.arguments, cwd=spec.workdir, env=env) as process:
                await monitor.follow(process, client.write_messages)
            return monitor.ending()


async def _invocation(
    endpoint: ModelEndpoint, recipe: Recipe | None, home: PurePosixPath
) -> Invocation:
    spec, agent = endpoint.spec, endpoint.spec.agent
    argv = ["/bin/sh", "-c", agent.command or ""]
    if words := _installed_command(agent):
        argv = [*await pinned(words[0], spec), *words[1:]]
    if not (agent.model and endpoint.address):
        return Invocation(arguments=argv, env={})
    if recipe is None:
        return Invocation(arguments=argv, env=usual_variables(agent.model, endpoint.address))
    tools = settings.tools_for(recipe, agent, writes=spec.writes)
    context = LaunchContext(
        agent=agent, model=agent.model, gateway=endpoint.address, home=home, tools=tools
    )
    return attrs.evolve(recipe.invocation(context), arguments=argv)


def _words(agent: Agent) -> list[str]:
    try:
        return shlex.split(agent.command or "")
    except ValueError:
        return []


def _plain_words(agent: Agent) -> list[str]:
    """The command's words, if it needs no shell."""
    words = _words(agent) if _SHELL_SIGNS.isdisjoint(agent.command or "") else []
    return [] if words and "=" in words[0] else words


def _installed_command(agent: Agent) -> list[str]:
    """The command's words, unless it is shell text, or a program of the repository."""
    words = _plain_words(agent)
    return [] if words and "/" in words[0] and words[0][0] != "/" else words


def _recipes() -> list[Recipe]:
    backends = map(backend_for, backend_names(installed=False))
    return [backend.recipe for backend in backends if isinstance(backend, CliBackend)]


def _recipe_for(agent: Agent) -> Recipe | None:
    """Return the recipe of the CLI that the command names, which knows its way to the gateway."""
    known = {program: recipe for recipe in _recipes() for program in recipe.acp_programs}
    names = (PurePosixPath(word).name for word in _words(agent))
    return next((known[name] for name in names if name in known), None)


BACKEND = AcpBackend()
