"""What every backend has in common: its checks, its clock, and how it ends."""

import abc
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

import attrs
import trio

from sandbox import Box, SandboxError, open_helpers, programs_in
from workers.agent import Agent
from workers.answers import NoAnswer, answer_in_message, format_instructions
from workers.attachments import Attachment, with_text_attachments
from workers.errors import SessionFailed, SetupError
from workers.events import Init, Outcome
from workers.session import Ending, Progress, Session, SessionSpec

# The settings that only some backends take, and those of them that go with having a model.
MODEL_SETTINGS = frozenset({"model", "context_budget", "idle_timeout", "max_cost"})
_PLAIN_SETTINGS = (*sorted(MODEL_SETTINGS), "command", "script", "temperature", "effort")
_SHOWN_OUTPUT = 2000
_DECLINED = "the model declined to go on, so its work may be unfinished"


@attrs.frozen(kw_only=True)
class Capabilities:
    """What a backend can do. The engine asks these, and never tests a backend's name."""

    tools: bool = True  # it acts on a checkout, and so needs a box
    resume: bool = False
    steering: bool = False
    uses_model: bool = True
    media: bool = False  # it shows images and PDF to its model
    starts_programs: bool = True  # its agent is a process in the sandbox
    tool_loop: bool = False  # the engine asks its model, and runs each turn's calls in order
    agent_cli: bool = False  # it runs the installed program of its own name
    plain_command: bool = False  # it gets no system prompt, and as a judge it reads JSON


class Backend(abc.ABC):
    """One way to run a session, and all that the engine knows about it."""

    name: str
    capabilities: Capabilities
    takes: frozenset[str]  # of the optional settings
    needs: str | None = None  # the one that it cannot do without
    # The instruction and settings files that it may obey: paths or globs, below any folder of a
    # repository. Every judge gets the base's version of them, so that no worker can steer it.
    settings_files: tuple[str, ...] = ()
    suggests_login: bool = False  # `engine init` may offer its sign-in

    def prepare(self, agent: Agent, environ: Mapping[str, str]) -> Agent:
        """Refuse what this backend cannot do, and fill in what it leaves to defaults."""
        for key in _settings_given(agent):
            if key not in self.takes:
                raise SetupError(f"the {self.name} backend takes no `{key}`; remove it", key=key)
        if self.needs and not getattr(agent, self.needs):
            raise SetupError(f"the {self.name} backend needs a `{self.needs}`", key=self.needs)
        for model in agent.models:
            if agent.max_cost is not None and not model.priced:
                raise SetupError(
                    f"model {model.label} has no known price, so `max_cost` cannot be "
                    "enforced; give it a `price`",
                    key="max_cost",
                )
        return agent

    def check_attachments(self, agent: Agent, attachments: Sequence[Attachment]) -> None:
        """Raise SetupError for a context file that the agent's model could not be shown."""
        for attachment in attachments:
            if agent.model and not attachment.is_text and not self.capabilities.media:
                raise SetupError(
                    f"the {self.name} backend takes only text as `context`, and "
                    f"{attachment.name} is {attachment.media_type}; remove it, or use `http`",
                    key="context",
                )

    def programs(self, agent: Agent) -> tuple[str, ...]:
        """Return the programs that the sandbox must be able to launch."""
        return programs_in(agent.command or "")

    def hidden(self, agent: Agent) -> tuple[str, ...]:
        """Return the settings to take out of its checkout, since it cannot ignore them."""
        return ()

    def hosts(self, agent: Agent) -> tuple[str, ...]:
        """Return the hosts that its sandbox must reach, because it does not use the gateway."""
        return ()

    def check_metering(self, agent: Agent, *, cost: bool, tokens: bool) -> str | None:
        """Return a warning of what is not metered. Raises SetupError if a limit cannot hold."""
        return None

    async def probe(self, agent: Agent, box: Box) -> None:  # noqa: B027
        """Raise SetupError unless those programs start in the sandbox."""

    def describe_model(self, agent: Agent) -> str | None:
        return agent.model.label if agent.model else None

    @abc.abstractmethod
    async def run(self, spec: SessionSpec, progress: Progress) -> Ending:
        """Do the session's work, or raise SessionFailed."""

    @asynccontextmanager
    async def start(self, spec: SessionSpec) -> AsyncIterator[Session]:
        """Run a session for as long as the block lasts. Leaving early aborts it."""
        if self.capabilities.tools and spec.box is None:
            raise SetupError(f"the {self.name} backend needs a sandbox")
        if not self.capabilities.resume and spec.history and spec.history.exists():
            raise SetupError(f"the {self.name} backend cannot resume a session")
        self.check_attachments(spec.agent, spec.attachments)
        progress, scope = Progress(), trio.CancelScope()
        session = Session(progress, scope, steerable=self.capabilities.steering)
        progress.emit(Init(self.name, self.describe_model(spec.agent)))

        async def drive() -> None:
            outcome = Outcome("aborted", reason="the session was aborted")
            try:
                with scope:
                    outcome = await self._outcome(spec, progress)
            finally:
                session.outcome = attrs.evolve(
                    outcome,
                    reason=spec.gateway.mask(outcome.reason),
                    turns=progress.turns,
                    usage=progress.usage,
                    exit_code=progress.exit_code,
                    commands=progress.commands,
                )
            progress.emit(session.outcome)

        async with open_helpers() as nursery:
            nursery.start_soon(drive)
            yield session

    async def _outcome(self, spec: SessionSpec, progress: Progress) -> Outcome:
        try:
            with progress.time_limit(spec.agent.timeout):
                return _completed(spec, await self.run(spec, progress))
        except SessionFailed as failure:
            return Outcome("failed", failure.cause, failure.reason)
        except (SandboxError, OSError) as error:
            return Outcome("failed", "machine", f"the machine failed the session: {error}")
        reason = f"the session timed out after {spec.agent.timeout:g}s; its `timeout` sets that"
        return Outcome("failed", "timeout", reason)


def _settings_given(agent: Agent) -> list[str]:
    """By their keys in a mission file."""
    given = {key: getattr(agent, key) is not None for key in _PLAIN_SETTINGS} | {
        "tools": agent.allow is not None or bool(agent.deny),
        "hooks": bool(agent.before_tool or agent.after_tool),
        "mcp": bool(agent.mcp),
        "fallback": bool(agent.fallback),
        "login": agent.login,
    }
    return [key for key, is_given in given.items() if is_given]


def _completed(spec: SessionSpec, ending: Ending) -> Outcome:
    if spec.answer is None or ending.answer is not None:
        return Outcome("completed", reason=ending.caveat, text=ending.text, answer=ending.answer)
    try:
        if ending.partial:
            raise NoAnswer(ending.partial)
        answer = answer_in_message(spec.answer, ending.text)
    except NoAnswer as fault:
        reason = f"no valid {spec.answer.name}: {fault}"
        return Outcome("completed", reason=reason, text=ending.text)
    return Outcome("completed", text=ending.text, answer=answer)


def ending_of(text: str, *, refused: bool) -> Ending:
    """A refusal ends a session as any last word does, but it is no verdict or plan."""
    return Ending(text, partial=_DECLINED, caveat=_DECLINED) if refused else Ending(text)


def exit_failure(spec: SessionSpec, what: str, code: int | None, output: bytes) -> SessionFailed:
    """A program's bad exit, with the end of what it printed."""
    tail = spec.gateway.mask(output.decode(errors="replace")).strip()[-_SHOWN_OUTPUT:]
    return SessionFailed("crashed", f"{what} exited with status {code}{tail and ': '}{tail}")


def system_without_answer_tool(spec: SessionSpec) -> str:
    """The system text for a backend whose answer can only be its final message."""
    return f"{spec.system}\n\n{format_instructions(spec.answer)}" if spec.answer else spec.system


def prompt_with_context(spec: SessionSpec) -> str:
    """The prompt, with the mission's text files after it."""
    return with_text_attachments(spec.prompt, spec.attachments)
