"""The mission's roles as agents that are ready to start."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.run.state import CONFIRMER
from missions import Command, Fault, Mission, MissionError, Role, Task
from workers import (
    Agent,
    Attachment,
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
class Part:
    role: str
    name: str  # the role, unless that would not tell two validators apart
    agent: Agent
    instructions: str
    keys: Keys  # its place in the mission file

    @property
    def model(self) -> str | None:
        return self.agent.model.label if self.agent.model else None

    @property
    def has_tools(self) -> bool:
        return backend_for(self.agent.backend).capabilities.tools


class Cast:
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
        self._own_workers: dict[str, Part] = {}
        self._faults: list[Fault] = []
        self.parts: list[Part] = []
        self.warnings: list[str] = []
        self.attachments = tuple(self._read_context())
        roles = mission.roles

        several = len(roles.validators) > 1
        validators = []
        for index, role in enumerate(roles.validators or [None]):
            name = (role and role.name) or (f"validator {index + 1}" if several else "validator")
            validators.append(self._add("validator", role, ("roles", "validator", index), name))
        self.validators = tuple(filter(None, validators))
        self.confirmer = self._choose_confirmer()
        self.judges = (*self.validators, *filter(None, [self.confirmer]))
        if len({judge.name for judge in self.judges}) < len(self.judges):
            self._faults.append(mission.fault(("roles", "validator"), "two judges have one name"))

        self.worker: Part | None = None
        self.planner: Part | None = None
        if not judges_only:
            self._cast_makers()
        if self._faults:
            raise MissionError(list(dict.fromkeys(self._faults)))

    @property
    def models(self) -> list[Model]:
        found = (model for part in self.parts for model in part.agent.models)
        return list({model.label: model for model in found}.values())

    def worker_for(self, task: Task) -> Part:
        """Return a task's worker. Each is prepared once, since a sign-in can expire in a run.

        A role that holds an item is new for each, and raises MissionError if it is unusable.
        """
        if task.worker is None:
            assert self.worker is not None
            return self.worker
        role = repr(task.worker)  # it holds mappings, so it cannot be a key itself
        if role not in self._own_workers:
            self._own_workers[role] = self._part("worker", task.worker, ("tasks",), "worker")
        return self._own_workers[role]

    def is_cost_limited(self, part: Part) -> bool:
        return self._mission.limits.cost is not None or part.agent.max_cost is not None

    def priced_models(self, part: Part) -> list[Model]:
        """Return a role's models, with the prices that they will be counted at."""
        if self.is_cost_limited(part) and not part.agent.login:
            return [model.under_cost_limit() for model in part.agent.models]
        return list(part.agent.models)

    def _read_context(self) -> Iterator[Attachment]:
        for index, path in enumerate(self._mission.context):
            try:
                attachment = Attachment.read(self._locate(path), path.name)
                if self._mission.gateway.mode == "governed" and not attachment.is_text:
                    raise SetupError(f"{path.name} cannot be inspected, so `governed` refuses it")
                yield attachment
            except SetupError as error:
                self._faults.append(self._mission.fault(("context", index), str(error)))

    def _cast_makers(self) -> None:
        mission, roles = self._mission, self._mission.roles
        needed = not mission.tasks or not all(task.worker for task in mission.tasks)
        default = Role() if needed and None in self._overrides else None
        self.worker = self._add("worker", roles.worker or default, ("roles", "worker"))
        if needed and not (roles.worker or default or "worker" in self._overrides):
            examples = f"{{backend: claude}} or {{model: {default_label('openai')}}}"
            message = f"a run needs `roles.worker`, such as {examples}"
            self._faults.append(mission.fault(("roles",), message))
        own = {repr(task.worker): index for index, task in enumerate(mission.tasks) if task.worker}
        for role, index in own.items():
            part = self._add("worker", mission.tasks[index].worker, ("tasks", index, "worker"))
            if part:
                self._own_workers[role] = part
        if not mission.tasks:
            self.planner = self._add("planner", roles.planner, ("roles", "planner"))

    def _choose_confirmer(self) -> Part | None:
        role = self._mission.roles.confirmer
        if isinstance(role, Role) or CONFIRMER in self._overrides:
            return self._add(CONFIRMER, None if role == "none" else role, ("roles", CONFIRMER))
        first = next((part for part in self.validators if _stands_for_a_model(part)), None)
        if role == "none" or first is None:
            return None
        self.warnings.append(
            "There is no confirmer, so a fresh session of the validator confirms. That is weaker, "
            "since it shares the validator's blind spots: set `roles.confirmer` to another model."
        )
        return attrs.evolve(first, role=CONFIRMER, name=CONFIRMER)

    def _add(self, kind: str, role: Role | None, keys: Keys, name: str = "") -> Part | None:
        if role is None and kind not in self._overrides:
            return None
        try:
            self.parts.append(self._part(kind, role or Role(), keys, name or kind))
        except MissionError as error:
            self._faults += error.faults
            return None
        return self.parts[-1]

    def _part(self, kind: str, role: Role, keys: Keys, name: str) -> Part:
        role = self._overridden(kind, role)
        with self._placed(keys):
            agent = Agent(
                backend=role.backend,
                model=self._model(role.model) if role.model else None,
                command=role.command.script if role.command else None,
                env=role.command.env if role.command else {},
                script=self._locate(role.script) if role.script else None,
                context_budget=role.context_budget,
                timeout=role.timeout,
                idle_timeout=role.idle_timeout,
                max_turns=role.max_turns,
                max_cost=role.max_cost,
                temperature=role.temperature,
                effort=role.effort,
                allow=role.tools.allow,
                deny=role.tools.deny,
                before_tool=tuple(map(_shell, role.hooks.before_tool)),
                after_tool=tuple(map(_shell, role.hooks.after_tool)),
                mcp={name: _shell(mcp.command, mcp.env) for name, mcp in role.mcp.items()},
                fallback=tuple(map(self._model, role.fallback)),
                login=role.login,
            )
            part = Part(kind, name, prepare_agent(agent, os.environ), role.instructions, keys)
            backend_for(role.backend).check_attachments(part.agent, self.attachments)
            limits = self._mission.limits
            caveat = check_metering(
                part.agent, cost=limits.cost is not None, tokens=limits.tokens is not None
            )
            prices = [model.price_warning for model in self.priced_models(part)]
            for warning in (caveat, *prices):
                if warning and warning not in self.warnings:
                    self.warnings.append(warning)
            if kind == "worker" and not part.has_tools:
                raise SetupError(
                    f"a worker needs tools, and {role.backend} has none", key="backend"
                )
        return part

    def _overridden(self, kind: str, role: Role) -> Role:
        model = self._overrides.get(kind) or self._overrides.get(None)
        if model is None:
            return role
        if None not in self._overrides and (role.model or _is_model_backend(role.backend)):
            return attrs.evolve(role, model=model, login=False)
        return attrs.evolve(
            role, model=model, backend="http", command=None, script=None, login=False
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


def _stands_for_a_model(part: Part) -> bool:
    return part.agent.model is not None or _is_model_backend(part.agent.backend)


def _is_model_backend(name: str) -> bool:
    return backend_for(name).capabilities.uses_model


def _read_overrides(values: Sequence[str]) -> dict[str | None, str]:
    """The models that --model names, by role. None stands for every role."""
    overrides: dict[str | None, str] = {}
    for value in values:
        role, is_for_role, model = value.partition("=")
        if is_for_role and role not in _ROLES:
            raise Refusal(f"--model {value}: the role must be one of {', '.join(_ROLES)}.")
        if not (model if is_for_role else value):
            raise Refusal("--model needs a model: PROVIDER/MODEL, or an entry of `models`.")
        overrides[role if is_for_role else None] = model or value
    return overrides
