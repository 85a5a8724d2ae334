"""The mission's roles as agents that are ready to start."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import attrs

from engine.agents.overrides import ModelOverrides
from engine.journal.state import CONFIRMER
from engine.text import counted
from missions import Command, Fault, Mission, MissionError, Role, Task, placed_rungs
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


@attrs.frozen
class ResolvedRole:
    """A role of the mission, with its models found and its settings accepted by its backend."""

    kind: str  # worker, validator, confirmer or planner
    name: str  # the role, unless that would not tell two validators or two rungs apart
    agent: Agent
    instructions: str
    keys: Keys  # its place in the mission file
    asks: bool = False  # it may ask a person
    rung: int | None = None  # its place in a ladder, from 1

    @property
    def model(self) -> str | None:
        return self.agent.model.label if self.agent.model else None

    @property
    def model_name(self) -> str | None:
        """Its model's name on the wire, or the label where a CLI picks the model."""
        model = self.agent.model
        return (model.name or model.label) if model else None

    @property
    def capabilities(self) -> Capabilities:
        return backend_for(self.agent.backend).capabilities

    @property
    def is_steerable(self) -> bool:
        """Whether it takes a person's messages while it runs."""
        return self.kind == "worker" and self.capabilities.steering

    @property
    def is_command(self) -> bool:
        """Whether it is a plain program: it gets no system prompt, and as a judge it reads JSON."""
        return self.capabilities.plain_command

    @property
    def uses_model(self) -> bool:
        return self.agent.model is not None or self.capabilities.uses_model

    @property
    def has_tools(self) -> bool:
        return self.capabilities.tools


Ladder = tuple[ResolvedRole, ...]  # a worker that was given alone is the only rung


class ResolvedRoles:
    """Every role of a run. Building it raises MissionError, with all the faults that it finds.

    `overrides` are the values of --model, and `locate` finds a file that the mission names.
    """

    def __init__(
        self,
        mission: Mission,
        overrides: Sequence[str],
        locate: Callable[[Path], Path],
        *,
        judges_only: bool = False,
        in_image: bool = False,
    ) -> None:
        self._in_image = in_image
        self._mission = mission
        self._locate = locate
        self._overrides = ModelOverrides.parse(overrides)
        self._models: dict[str, Model] = {}
        self._task_ladders: dict[str, Ladder] = {}
        self._faults: list[Fault] = []
        self.all: list[ResolvedRole] = []
        self.warnings: list[str] = []
        self.attachments = tuple(self._read_context())

        self.validators = tuple(self._resolve_validators())
        self.confirmer = self._resolve_confirmer()
        self.judges = (*self.validators, self.confirmer) if self.confirmer else self.validators
        if len({judge.name for judge in self.judges}) < len(self.judges):
            self._add_fault(("roles", "validator"), "two judges have one name")

        self._ladder: Ladder = ()
        self.planner: ResolvedRole | None = None
        if not judges_only:
            self._ladder = self._resolve_default_ladder()
            self._resolve_task_ladders()
            if not mission.tasks:
                self.planner = self._add("planner", mission.roles.planner, ("roles", "planner"))
        if self._faults:
            raise MissionError(list(dict.fromkeys(self._faults)))
        self._warn_of_shared_models()

    @property
    def models(self) -> list[Model]:
        """Every model that a role may use, each once."""
        found = (model for role in self.all for model in role.agent.models)
        return list({model.label: model for model in found}.values())

    @property
    def worker(self) -> ResolvedRole | None:
        """The first rung of `roles.worker`."""
        return self._ladder[0] if self._ladder else None

    def worker_for(self, task: Task, attempt: int) -> ResolvedRole:
        """Return the rung that makes a task's attempt. The last one repeats."""
        ladder = self.ladder_for(task)
        return ladder[min(attempt, len(ladder)) - 1]

    def ladder_for(self, task: Task) -> Ladder:
        """Return a task's workers. Each is prepared once, since a sign-in can expire in a run.

        A role that holds an item is new for each, and raises MissionError if it is unusable.
        """
        if task.worker is None:
            assert self._ladder
            return self._ladder
        key = _key_of(task.ladder)
        if key not in self._task_ladders:
            ladder = self._resolve_ladder(task.ladder, ("tasks",))
            if self._faults:
                raise MissionError(self._faults)
            self._task_ladders[key] = ladder
        return self._task_ladders[key]

    def is_cost_limited(self, role: ResolvedRole) -> bool:
        return self._mission.limits.cost is not None or role.agent.max_cost is not None

    def priced_models(self, role: ResolvedRole) -> list[Model]:
        """Return a role's models, with the prices that they will be counted at."""
        if self.is_cost_limited(role) and not role.agent.login:
            return [model.under_cost_limit() for model in role.agent.models]
        return list(role.agent.models)

    def _warn_of_shared_models(self) -> None:
        names = {role.model_name for role in self.all if role.kind == "worker"}
        for judge in self.all:
            is_judge = judge.kind in ("validator", CONFIRMER)
            if is_judge and judge.model_name and judge.model_name in names:
                self._warn(
                    f"The {judge.name} has the worker's own model, {judge.model}, so it shares "
                    "the worker's blind spots. Give it another."
                )

    def _read_context(self) -> Iterator[Attachment]:
        for index, path in enumerate(self._mission.context):
            try:
                attachment = Attachment.read(self._locate(path), path.name)
                if self._mission.gateway.mode == "governed" and not attachment.is_text:
                    raise SetupError(f"{path.name} cannot be inspected, so `governed` refuses it")
                yield attachment
            except SetupError as error:
                self._add_fault(("context", index), str(error))

    def _resolve_validators(self) -> Iterator[ResolvedRole]:
        written = self._mission.roles.validators
        # Where the file has none, --model may still name one.
        for index, settings in enumerate(written or [None]):
            name = f"validator {index + 1}" if len(written) > 1 else "validator"
            if settings and settings.name:
                name = settings.name
            role = self._add("validator", settings, ("roles", "validator", index), name)
            if role:
                yield role

    def _resolve_confirmer(self) -> ResolvedRole | None:
        """Return the confirmer that is named, or else a copy of the first model validator."""
        settings, keys = self._mission.roles.confirmer, ("roles", CONFIRMER)
        if isinstance(settings, Role):
            return self._add(CONFIRMER, settings, keys)
        if CONFIRMER in self._overrides.by_role:
            return self._add(CONFIRMER, None, keys)
        model_validators = [role for role in self.validators if role.uses_model]
        if settings == "none" or not model_validators:
            return None
        self._warn(
            "There is no confirmer, so a fresh session of the validator confirms. That is weaker, "
            "since it shares the validator's blind spots: set `roles.confirmer` to another model."
        )
        return attrs.evolve(model_validators[0], kind=CONFIRMER, name=CONFIRMER)

    def _resolve_default_ladder(self) -> Ladder:
        """Return the workers of the tasks that have none of their own."""
        tasks, settings = self._mission.tasks, self._mission.roles.ladder
        is_needed = not tasks or any(task.worker is None for task in tasks)
        if not settings and is_needed and self._overrides.model_for("worker") is None:
            examples = f"{{backend: claude}} or {{model: {default_label('openai')}}}"
            self._add_fault(("roles",), f"a run needs `roles.worker`, such as {examples}")
            return ()
        if not settings and (is_needed or "worker" in self._overrides.by_role):
            settings = (Role(),)
        ladder = self._resolve_ladder(settings, ("roles", "worker"))
        self.all += ladder
        return ladder

    def _resolve_task_ladders(self) -> None:
        """Resolve the tasks' own workers. Tasks with the same settings share them."""
        tasks = self._mission.tasks
        distinct = {_key_of(task.ladder): index for index, task in enumerate(tasks) if task.worker}
        for key, index in distinct.items():
            ladder = self._resolve_ladder(tasks[index].ladder, ("tasks", index, "worker"))
            self._task_ladders[key] = ladder
            self.all += ladder

    def _resolve_ladder(self, settings: Sequence[Role], keys: Keys) -> Ladder:
        """Resolve each rung. One that has faults is noted, and left out."""
        settings = self._overrides.rungs_left(settings)
        attempts = self._mission.limits.attempts
        if len(settings) > attempts:
            self._warn(
                f"A ladder has {len(settings)} rungs, and a task has {counted(attempts, 'attempt')}"
                ", so it does not reach the last. Raise `limits.attempts`."
            )
        ladder = []
        for number, (place, each) in enumerate(placed_rungs(keys, settings), 1):
            rung = number if len(settings) > 1 else None
            name = f"worker {rung}" if rung else "worker"
            if role := self._try_to_resolve("worker", each, place, name):
                ladder.append(attrs.evolve(role, rung=rung))
        return tuple(ladder)

    def _add(
        self, kind: str, settings: Role | None, keys: Keys, name: str = ""
    ) -> ResolvedRole | None:
        """Resolve a role, and add it to `all`. Return None if it is not set, or has faults."""
        if settings is None and kind not in self._overrides.by_role:
            return None
        role = self._try_to_resolve(kind, settings or Role(), keys, name or kind)
        if role:
            self.all.append(role)
        return role

    def _try_to_resolve(
        self, kind: str, settings: Role, keys: Keys, name: str
    ) -> ResolvedRole | None:
        try:
            return self._resolve(kind, settings, keys, name)
        except MissionError as error:
            self._faults += error.faults
            return None

    def _resolve(self, kind: str, settings: Role, keys: Keys, name: str) -> ResolvedRole:
        """Have a role's backend check and complete its settings. Raises MissionError."""
        settings = self._overrides.apply(kind, settings)
        folder = self._mission.folder_of(() if self._overrides.model_for(kind) else keys)
        with self._faults_at(keys):
            agent = prepare_agent(self._agent(settings, folder), os.environ)
            role = ResolvedRole(kind, name, agent, settings.instructions, keys, settings.ask)
            backend_for(agent.backend).check_attachments(agent, self.attachments)
            self._check_limits(role)
            if kind == "worker" and not role.has_tools:
                message = f"a worker needs tools, and {agent.backend} has none"
                raise SetupError(message, key="backend")
        return role

    def _check_limits(self, role: ResolvedRole) -> None:
        """Raise SetupError if a limit cannot hold for the role, and warn of what is a guess."""
        limits = self._mission.limits
        limits_cost, limits_tokens = limits.cost is not None, limits.tokens is not None
        self._warn(check_metering(role.agent, cost=limits_cost, tokens=limits_tokens))
        for model in self.priced_models(role):
            self._warn(model.price_warning)

    def _agent(self, settings: Role, folder: Path) -> Agent:
        """Translate a role of the mission file into the settings that backends take."""
        return Agent(
            backend=settings.backend,
            model=self._model(settings.model, folder) if settings.model else None,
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
            fallback=tuple(self._model(label, folder) for label in settings.fallback),
            login=settings.login,
            in_image=self._in_image,
        )

    def _model(self, label: str, folder: Path) -> Model:
        """Return the model that a role names. All roles that name it share one object."""
        if label not in self._models:
            self._models[label] = self._resolve_model(label, folder)
        return self._models[label]

    def _resolve_model(self, label: str, folder: Path) -> Model:
        """An embedded model's path starts from `folder`, or from that of its entry's file."""
        entry = self._mission.models.get(label)
        if entry is None:
            return resolve_model(label, os.environ, folder=folder)
        given = {
            key: value for key, value in attrs.asdict(entry).items() if value not in (None, {})
        }
        folder = self._mission.folder_of(("models", label, "name"))
        with self._faults_at(("models", label)):
            return resolve_model(label, os.environ, given, folder=folder)

    def _warn(self, warning: str | None) -> None:
        if warning and warning not in self.warnings:
            self.warnings.append(warning)

    def _add_fault(self, keys: Keys, message: str) -> None:
        self._faults.append(self._mission.fault(keys, message))

    @contextmanager
    def _faults_at(self, keys: Keys) -> Iterator[None]:
        """Turn a SetupError into a MissionError that points at its place in the file."""
        try:
            yield
        except SetupError as error:
            place = (*keys, error.key) if error.key else keys
            raise MissionError([self._mission.fault(place, str(error))]) from None


def _shell(command: Command, env: Mapping[str, str] | None = None) -> Shell:
    return Shell(command.script, {**command.env, **(env or {})}, command.text)


def _key_of(settings: Sequence[Role]) -> str:
    """Return a dictionary key for roles' settings, which hold mappings and so have no hash."""
    return repr(settings)
