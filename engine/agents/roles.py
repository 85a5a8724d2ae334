"""The mission's roles as agents that are ready to start."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.journal.state import CONFIRMER
from missions import Command, Fault, Mission, MissionError, Role, Task
from workers import (
    Agent,
    Attachment,
    Capabilities,
    Model,
    SetupError,
    Shell,
    backend_for,
    check_metering,
    default_label,
    prepare_agent,
    resolve_model,
)

Keys = tuple[str | int, ...]
_ROLES = ("worker", "validator", "confirmer", "planner")


@attrs.frozen
class ResolvedRole:
    kind: str  # worker, validator, confirmer or planner
    name: str  # the role, unless that would not tell two validators apart
    agent: Agent
    instructions: str
    keys: Keys  # its place in the mission file

    @property
    def model(self) -> str | None:
        return self.agent.model.label if self.agent.model else None

    @property
    def capabilities(self) -> Capabilities:
        return backend_for(self.agent.backend).capabilities

    @property
    def is_command(self) -> bool:
        """Whether it is a plain program: it gets no system prompt, and as a judge it reads JSON."""
        return self.capabilities.plain_command

    @property
    def has_tools(self) -> bool:
        return self.capabilities.tools


class ResolvedRoles:
    """Raises MissionError, with every fault that the backends and models find."""

    def __init__(
        self,
        mission: Mission,
        overrides: Sequence[str],
        locate: Callable[[Path], Path],
        *,
        judges_only: bool = False,
    ) -> None:
        self._mission, self._locate = mission, locate
        self._overrides = _read_overrides(overrides)
        self._models: dict[str, Model] = {}
        self._own_workers: dict[str, ResolvedRole] = {}
        self._faults: list[Fault] = []
        self.all: list[ResolvedRole] = []
        self.warnings: list[str] = []
        self.attachments = tuple(self._read_context())
        written = mission.roles

        several = len(written.validators) > 1
        validators = []
        for index, settings in enumerate(written.validators or [None]):
            name = (settings and settings.name) or (
                f"validator {index + 1}" if several else "validator"
            )
            validators.append(self._add("validator", settings, ("roles", "validator", index), name))
        self.validators = tuple(filter(None, validators))
        self.confirmer = self._choose_confirmer()
        self.judges = (*self.validators, *filter(None, [self.confirmer]))
        if len({judge.name for judge in self.judges}) < len(self.judges):
            self._faults.append(mission.fault(("roles", "validator"), "two judges have one name"))

        self.worker: ResolvedRole | None = None
        self.planner: ResolvedRole | None = None
        if not judges_only:
            self._resolve_makers()
        if self._faults:
            raise MissionError(list(dict.fromkeys(self._faults)))

    @property
    def models(self) -> list[Model]:
        found = (model for role in self.all for model in role.agent.models)
        return list({model.label: model for model in found}.values())

    def worker_for(self, task: Task) -> ResolvedRole:
        """Return a task's worker. Each is prepared once, since a sign-in can expire in a run.

        A role that holds an item is new for each, and raises MissionError if it is unusable.
        """
        if task.worker is None:
            assert self.worker is not None
            return self.worker
        settings = repr(task.worker)  # it holds mappings, so it cannot be a key itself
        if settings not in self._own_workers:
            self._own_workers[settings] = self._resolve("worker", task.worker, ("tasks",), "worker")
        return self._own_workers[settings]

    def is_cost_limited(self, role: ResolvedRole) -> bool:
        return self._mission.limits.cost is not None or role.agent.max_cost is not None

    def priced_models(self, role: ResolvedRole) -> list[Model]:
        """Return a role's models, with the prices that they will be counted at."""
        if self.is_cost_limited(role) and not role.agent.login:
            return [model.under_cost_limit() for model in role.agent.models]
        return list(role.agent.models)

    def _read_context(self) -> Iterator[Attachment]:
        for index, path in enumerate(self._mission.context):
            try:
                attachment = Attachment.read(self._locate(path), path.name)
                if self._mission.gateway.mode == "governed" and not attachment.is_text:
                    raise SetupError(f"{path.name} cannot be inspected, so `governed` refuses it")
                yield attachment
            except SetupError as error:
                self._faults.append(self._mission.fault(("context", index), str(error)))

    def _resolve_makers(self) -> None:
        mission, written = self._mission, self._mission.roles
        needed = not mission.tasks or not all(task.worker for task in mission.tasks)
        default = Role() if needed and None in self._overrides else None
        self.worker = self._add("worker", written.worker or default, ("roles", "worker"))
        if needed and not (written.worker or default or "worker" in self._overrides):
            examples = f"{{backend: claude}} or {{model: {default_label('openai')}}}"
            message = f"a run needs `roles.worker`, such as {examples}"
            self._faults.append(mission.fault(("roles",), message))
        own = {repr(task.worker): index for index, task in enumerate(mission.tasks) if task.worker}
        for settings, index in own.items():
            role = self._add("worker", mission.tasks[index].worker, ("tasks", index, "worker"))
            if role:
                self._own_workers[settings] = role
        if not mission.tasks:
            self.planner = self._add("planner", written.planner, ("roles", "planner"))

    def _choose_confirmer(self) -> ResolvedRole | None:
        settings = self._mission.roles.confirmer
        if isinstance(settings, Role) or CONFIRMER in self._overrides:
            return self._add(
                CONFIRMER, None if settings == "none" else settings, ("roles", CONFIRMER)
            )
        first = next((role for role in self.validators if _stands_for_a_model(role)), None)
        if settings == "none" or first is None:
            return None
        self.warnings.append(
            "There is no confirmer, so a fresh session of the validator confirms. That is weaker, "
            "since it shares the validator's blind spots: set `roles.confirmer` to another model."
        )
        return attrs.evolve(first, kind=CONFIRMER, name=CONFIRMER)

    def _add(
        self, kind: str, settings: Role | None, keys: Keys, name: str = ""
    ) -> ResolvedRole | None:
        if settings is None and kind not in self._overrides:
            return None
        try:
            self.all.append(self._resolve(kind, settings or Role(), keys, name or kind))
        except MissionError as error:
            self._faults += error.faults
            return None
        return self.all[-1]

    def _resolve(self, kind: str, settings: Role, keys: Keys, name: str) -> ResolvedRole:
        settings = self._overridden(kind, settings)
        with self._placed(keys):
            agent = Agent(
                backend=settings.backend,
                model=self._model(settings.model) if settings.model else None,
                command=settings.command.script if settings.command else None,
                env=settings.command.env if settings.command else {},
                script=self._locate(settings.script) if settings.script else None,
                context_budget=settings.context_budget,
                timeout=settings.timeout,
                idle_timeout=settings.idle_timeout,
                max_turns=settings.max_turns,
                max_cost=settings.max_cost,
                temperature=settings.temperature,
                effort=settings.effort,
                allow=settings.tools.allow,
                deny=settings.tools.deny,
                before_tool=tuple(map(_shell, settings.hooks.before_tool)),
                after_tool=tuple(map(_shell, settings.hooks.after_tool)),
                mcp={name: _shell(mcp.command, mcp.env) for name, mcp in settings.mcp.items()},
                fallback=tuple(map(self._model, settings.fallback)),
                login=settings.login,
            )
            role = ResolvedRole(
                kind, name, prepare_agent(agent, os.environ), settings.instructions, keys
            )
            backend_for(settings.backend).check_attachments(role.agent, self.attachments)
            limits = self._mission.limits
            caveat = check_metering(
                role.agent, cost=limits.cost is not None, tokens=limits.tokens is not None
            )
            prices = [model.price_warning for model in self.priced_models(role)]
            for warning in (caveat, *prices):
                if warning and warning not in self.warnings:
                    self.warnings.append(warning)
            if kind == "worker" and not role.has_tools:
                raise SetupError(
                    f"a worker needs tools, and {settings.backend} has none", key="backend"
                )
        return role

    def _overridden(self, kind: str, settings: Role) -> Role:
        model = self._overrides.get(kind) or self._overrides.get(None)
        if model is None:
            return settings
        if None not in self._overrides and (settings.model or _is_model_backend(settings.backend)):
            return attrs.evolve(settings, model=model, login=False)
        return attrs.evolve(
            settings, model=model, backend="http", command=None, script=None, login=False
        )

    def _model(self, label: str) -> Model:
        if label not in self._models:
            entry, folder = self._mission.models.get(label), self._mission.path.parent.resolve()
            if entry is None:
                self._models[label] = resolve_model(label, os.environ, folder=folder)
            else:
                settings = {k: v for k, v in attrs.asdict(entry).items() if v not in (None, {})}
                with self._placed(("models", label)):
                    self._models[label] = resolve_model(label, os.environ, settings, folder=folder)
        return self._models[label]

    @contextmanager
    def _placed(self, keys: Keys) -> Iterator[None]:
        try:
            yield
        except SetupError as error:
            place = (*keys, error.key) if error.key else keys
            raise MissionError([self._mission.fault(place, str(error))]) from None


def _shell(command: Command, env: Mapping[str, str] | None = None) -> Shell:
    return Shell(command.script, {**command.env, **(env or {})}, command.text)


def _stands_for_a_model(role: ResolvedRole) -> bool:
    return role.agent.model is not None or _is_model_backend(role.agent.backend)


def _is_model_backend(name: str) -> bool:
    return backend_for(name).capabilities.uses_model


def _read_overrides(values: Sequence[str]) -> dict[str | None, str]:
    """The models that --model names, by role. None stands for every role."""
    overrides: dict[str | None, str] = {}
    for value in values:
        settings, is_for_role, model = value.partition("=")
        if is_for_role and settings not in _ROLES:
            raise Refusal(f"--model {value}: the role must be one of {', '.join(_ROLES)}.")
        if not (model if is_for_role else value):
            raise Refusal("--model needs a model: PROVIDER/MODEL, or an entry of `models`.")
        overrides[settings if is_for_role else None] = model or value
    return overrides
