"""A mission as plain, frozen values. The loader and the JSON Schema are derived from these."""

# ruff: noqa: RUF009 (`_key` makes an attrs field, not a shared default)

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import attrs

from missions.faults import Fault, KeyPath
from missions.tree import Node, locate

# The label says how a value is written in the file, and what it may be.
Duration = Annotated[float, "duration"]
Count = Annotated[int, "count"]
Bytes = Annotated[int, "bytes"]
Positive = Annotated[int, "positive"]
Port = Annotated[int, "port"]
Name = Annotated[str, "name"]
Glob = Annotated[str, "glob"]
Inside = Annotated[str, "inside"]
Regex = Annotated[str, "regex"]
Variable = Annotated[str, "variable"]
Url = Annotated[str, "url"]
Inputs = Annotated[Mapping[str, str], "inputs"]
Variables = Annotated[Mapping[str, str | None], "variables"]

Item = str | Mapping[str, str]
EvidenceWord = Literal["checked", "fail_to_pass", "holdout", "judged", "confirmed"]

# The backends that a mission may name when the caller lists none. A new one is not added here: the
# engine passes its registry's names to the loader and the schema, and the backend checks its keys.
CLI_BACKENDS = ("claude", "codex", "gemini", "opencode", "droid", "kimi", "acp")
BACKENDS = ("http", "single", *CLI_BACKENDS, "command", "script")
PROVIDERS = ("openai", "anthropic", "gemini", "xai", "openrouter", "ollama", "embedded")


def _key(doc: str, default: Any = attrs.NOTHING, *, spelled: str | None = None) -> Any:
    """A field that the file sets. A callable default is a factory."""
    if callable(default):
        default = attrs.Factory(default)
    return attrs.field(default=default, metadata={"doc": doc, "spelled": spelled})


@functools.cache
def file_keys(cls: type) -> "dict[str, attrs.Attribute[Any]]":
    """The fields of a class that a file may set, by their spelling there."""
    return {f.metadata["spelled"] or f.name: f for f in attrs.fields(cls) if f.metadata}


@attrs.frozen
class Command:
    """A shell command: run `sh -c script` with `env` added, and show people `text`.

    Template values are in `env` and never in `script`, so the shell cannot evaluate them.
    """

    script: str
    env: Mapping[str, str] = attrs.field(factory=dict, hash=False)
    text: str = attrs.Factory(lambda self: self.script, takes_self=True)


@attrs.frozen(kw_only=True)
class Check:
    """A command that must exit 0 in a clean checkout."""

    run: Command = _key("The command.")
    holdout: Path | None = _key("A host folder of hidden files, for this check alone.", None)
    name: Name = _key(
        "Its name in reports (the command's text, or `held-out`).",
        # Models are told a check's name, and never a held-out one's command.
        attrs.Factory(lambda self: "held-out" if self.holdout else self.run.text, takes_self=True),
    )
    timeout: Duration = _key("How long it may run.", 600.0)
    junit: Inside | None = _key("The JUnit report that it writes: a file, folder or glob.", None)
    proof: bool = _key("It must fail without the change's non-test files.", False)
    allow_preexisting: bool = _key("Tests that failed on the base may go on failing.", False)
    when: Literal["final"] | None = _key("`final`: only on a commit that would be delivered.", None)
    retries: int = _key("Further runs after a failure. A late pass is reported as flaky.", 0)


@attrs.frozen(kw_only=True)
class Service:
    """A server that is started afresh inside each sandbox."""

    run: Command = _key("The command that runs the server.")
    ready: Command | None = _key("A command that exits 0 once the server answers.", None)


@attrs.frozen(kw_only=True)
class Dependencies:
    """How the project's dependencies are installed and changed."""

    files: tuple[Glob, ...] = _key("The only files that `install` sees: manifests and locks.", ())
    install: Command | None = _key("Installs them, before `setup`. Its result is cached.", None)
    update: Command | None = _key("What a worker may have run after it edits a manifest.", None)


@attrs.frozen(kw_only=True)
class Tests:
    """Which files decide what the checks demand, and who lets a change alter them."""

    __test__ = False

    paths: tuple[Glob, ...] | None = _key("The test files (the usual names).", None)
    may_change: bool | tuple[Glob, ...] = _key(
        "Tests, settings and scripts that are not put back: true for all, or globs.", False
    )
    waivers: Literal["never", "judges", "approve"] | None = _key(
        "Who may let a change alter what its checks demand.", None
    )
    definition: tuple[Glob, ...] = _key("More files that decide what the checks demand.", ())


@attrs.frozen(kw_only=True)
class Price:
    """USD per million tokens."""

    input: float = _key("The price of input tokens.")
    output: float = _key("The price of output tokens.")
    cached: float | None = _key("The price of cached input tokens (that of input).", None)
    cache_write: float | None = _key(
        "The price of tokens written to the cache (that of input).", None
    )


@attrs.frozen(kw_only=True)
class ModelEntry:
    """How to reach one model."""

    api: Literal["chat", "responses", "anthropic", "gemini", "embedded"] = _key(
        "The wire protocol.", "chat"
    )
    base_url: Url | None = _key("The server's address, with or without /v1.", None)
    name: Name = _key("The model's name on the wire (the entry's key).", "")
    key_env: Variable | None = _key("The variable that holds the key.", None)
    key_command: Command | None = _key("A command that prints the key.", None)
    auth: Literal["bearer"] | None = _key(
        "`bearer` sends the key in `Authorization: Bearer`, on any wire.", None
    )
    context: Count | None = _key("The context window, in tokens.", None)
    max_output: Count | None = _key("The most tokens of one answer.", None)
    price: Price | None = _key("USD per million tokens.", None)
    headers: Mapping[str, str] = _key("HTTP headers to add to each request.", dict)
    parallel: Positive | None = _key("The most requests at one time.", None)
    retries: int | None = _key("How often a failed request is sent again.", None)
    quirks: Mapping[str, object] = _key("Ways in which the server departs from its API.", dict)


@attrs.frozen(kw_only=True)
class Tools:
    """Tool names, or patterns such as `run(git push*)`."""

    allow: tuple[Name, ...] | None = _key("The only tools that may be called (all).", None)
    deny: tuple[Name, ...] = _key("Tools that may not be called.", ())


@attrs.frozen(kw_only=True)
class Hooks:
    """Commands that read a tool call as JSON."""

    before_tool: tuple[Command, ...] = _key("Run before each call. A failure refuses it.", ())
    after_tool: tuple[Command, ...] = _key("Run after each call.", ())


@attrs.frozen(kw_only=True)
class McpServer:
    """A stdio MCP server, run in the sandbox."""

    command: Annotated[Command, "program"] = _key("A command, or a list of words.")
    env: Mapping[Variable, str] = _key("Variables to set for it.", dict)


@attrs.frozen(kw_only=True)
class Role:
    """The settings of one kind of session."""

    backend: Annotated[str, "backend"] = _key("What runs the session.", "http")
    model: Name | None = _key("An entry of `models`, or PROVIDER/MODEL.", None)
    command: Annotated[Command, "program"] | None = _key(
        "What `command` and `acp` run, or another path to a CLI: a command or a list of words.",
        None,
    )
    script: Path | None = _key("The file of turns that the `script` backend replays.", None)
    name: Name | None = _key("A validator's label in reports.", None)
    instructions: str = _key("Added to the role's system prompt.", "")
    context_budget: Count | None = _key("The most input tokens of any one request.", None)
    timeout: Duration = _key("How long a session may last.", 1800.0)
    idle_timeout: Duration | None = _key("How long a model's stream may bring no data.", None)
    max_turns: Positive = _key("The most turns of one session.", 100)
    max_cost: float | None = _key("The most USD that one session may spend.", None)
    temperature: float | None = _key("Passed to the model.", None)
    effort: Name | None = _key("Reasoning effort, passed to the model.", None)
    tools: Tools = _key("Which tools the session may call.", Tools())
    hooks: Hooks = _key("Commands to run around each tool call.", Hooks())
    mcp: Mapping[str, McpServer] = _key("MCP servers. Their tools are NAME__TOOL.", dict)
    fallback: tuple[Name, ...] = _key("Models to turn to when the provider is down.", ())
    login: bool = _key("A CLI uses its own sign-in in place of a key.", False)
    approve: bool = _key("On the planner: hold the plan for a person.", False)
    ask: bool = _key("On a worker: it may pause its task to ask a person.", False)


# The file may give a list. The field is then its first role, and `higher_rungs` has the others.
FirstRung = Annotated[Role, "ladder"]


@attrs.frozen(kw_only=True)
class Roles:
    """Who works, who judges and who plans."""

    worker: FirstRung | None = _key("Does the work. In a list, attempt n uses the nth.", None)
    validators: tuple[Role, ...] = _key(
        "One judge or several. All must pass.", (), spelled="validator"
    )
    confirmer: Role | Literal["none"] | None = _key(
        "Judges again after a pass (the first model validator). `none` turns it off.", None
    )
    planner: Role | None = _key("Writes the tasks when the mission lists none.", None)
    higher_rungs: tuple[Role, ...] = ()

    @property
    def ladder(self) -> tuple[Role, ...]:
        return (self.worker, *self.higher_rungs) if self.worker else ()


@attrs.frozen(kw_only=True)
class ForEach:
    """Where a fan-out's items come from. Exactly one field is set."""

    items: tuple[Item, ...] | None = None
    glob: Glob | None = _key("An item for each file of the base that matches.", None)
    run: Command | None = _key("An item for each line that this command prints.", None)
    # The names of the mission's checks, which no item may give to a check of its task.
    taken_names: frozenset[str] = attrs.field(default=frozenset(), eq=False, repr=False)


@attrs.frozen(kw_only=True)
class Task:
    """One piece of work, gated and merged by itself."""

    id: Annotated[str, "id"] = _key("The task's name.")
    prompt: str = _key("What the worker is to do (the goal).", "")
    title: Name | None = _key("Its commit's subject (the prompt's first sentence).", None)
    needs: tuple[Name, ...] = _key("The ids of tasks that must pass first.", ())
    for_each: ForEach | None = _key("Makes a task for each item.", None)
    checks: tuple[Check, ...] = _key("Checks of its own, beside the mission's.", ())
    criteria: tuple[Name, ...] = _key("Sentences that its judges must each find true.", ())
    setup: Command | None = _key("Runs after the mission's `setup`.", None)
    paths: tuple[Glob, ...] = _key("The only files that it may touch (any).", ())
    tests: Tests | None = _key("Its own `tests`. All but `may_change` is inherited.", None)
    worker: FirstRung | None = _key("Replaces `roles.worker`: a role, or a list.", None)
    higher_rungs: tuple[Role, ...] = ()
    lock: Name | None = _key("Tasks with the same lock run one after another.", None)
    optional: bool = _key("If it does not pass, the run goes on without it.", False)
    approve: bool = _key("Hold its merge for a person.", False)
    # Set by `expand_task`: the text for ENGINE_ITEM, and the id of the task that fanned out.
    item: str | None = None
    group: str | None = None
    quotes_others: bool = False  # Set by the engine, whose own tasks may quote a judge or a log.

    @property
    def ladder(self) -> tuple[Role, ...]:
        return (self.worker, *self.higher_rungs) if self.worker else ()


@attrs.frozen(kw_only=True)
class Limits:
    """What a whole run may use."""

    cost: float | None = _key("USD for the run, across resumes.", None)
    tokens: Count | None = _key("Input plus output tokens for the run, across resumes.", None)
    time: Duration = _key("Time for the run, across resumes.", 7200.0)
    parallel: Positive = _key("Tasks at one time.", 4)
    attempts: Positive = _key("Attempts for each task.", 3)
    outage: Duration = _key("How long a task waits out a hosted provider that is down.", 900.0)


@attrs.frozen(kw_only=True)
class SandboxSettings:
    """What sessions and checks can reach."""

    # `auto`, then the names in `sandbox.KINDS`, which this package may not import.
    kind: Literal["auto", "bwrap", "landlock", "container", "none"] = _key(
        "The kind of sandbox. `auto` never falls to `none`.", "auto"
    )
    image: Name | None = _key("The image that commands run in, through Docker or Podman.", None)
    container_args: tuple[str, ...] = _key("More arguments for `docker run`.", ())
    allow_hosts: tuple[Name, ...] = _key("Hosts that sessions and checks may reach.", ())
    setup_hosts: tuple[Name, ...] | None = _key(
        "Hosts that `setup` may reach (any public host).", None
    )
    ports: tuple[Port, ...] = _key("Ports of the host's loopback that may be reached.", ())
    read: tuple[Path, ...] = _key("Host paths that may be read.", ())
    write: tuple[Path, ...] = _key("Host paths that workers and checks share and may write.", ())
    # A variable whose value is None is passed in from the engine's environment.
    env: Variables = _key("Variables to pass in, or a mapping of those to set.", dict)
    memory: Bytes | None = _key("The most memory of one sandbox, such as 4G.", None)
    processes: Positive | None = _key("The most processes of one sandbox.", None)


@attrs.frozen(kw_only=True)
class GatewaySettings:
    """What may be sent to a model."""

    mode: Literal["developer", "governed"] = _key(
        "`governed` refuses whatever cannot be fully inspected.", "developer"
    )
    mask: tuple[Variable, ...] = _key("Variables whose values are secret.", ())
    patterns: tuple[Regex, ...] = _key("Regular expressions that match secrets.", ())
    compress: bool = _key("Shorten the results of a worker's shell tool for its model.", False)


@attrs.frozen
class MissionFile:
    path: Path
    data: bytes = attrs.field(repr=False)


@attrs.frozen
class Replacement:
    """A setting of the gate that one file gave, and a file above it changed."""

    setting: str
    was_at: str  # FILE:LINE
    now_at: str
    values: tuple[str, str] | None  # old and new, if each is one value and can be no secret


@attrs.frozen(kw_only=True)
class Mission:
    """What is wanted, who does it, and how it is judged."""

    goal: Name = _key("What is wanted.")
    extends: tuple[Path, ...] = _key("Mission files that are laid under this one.", ())
    title: Name | None = _key("The subject of the change (the goal's first sentence).", None)
    repo: Path | None = _key("The folder to work on (the repository that holds this file).", None)
    base: Name = _key("The commit to start from.", "HEAD")
    workdir: Inside = _key("The folder inside the repository where commands run.", ".")
    inputs: Inputs = _key("Names for ${{ inputs.NAME }}, with their defaults.", dict)
    context: tuple[Path, ...] = _key("Files that are shown to every session.", ())
    carry: tuple[Glob, ...] = _key("Git-ignored files that checkouts need.", ())
    dependencies: Dependencies = _key("How they are installed and changed.", Dependencies())
    setup: Command | None = _key("A command that prepares a checkout.", None)
    services: tuple[Service, ...] = _key("Servers to start inside each sandbox.", ())
    checks: tuple[Check, ...] = _key("Commands that the delivered commit must pass.", ())
    strict_base: bool = _key("Refuse the run if a check's tests cannot run on the base.", False)
    criteria: tuple[Name, ...] = _key("Sentences that the judges must each find true.", ())
    require: tuple[EvidenceWord, ...] = _key("The kinds of evidence that a pass must have.", ())
    protect: tuple[Glob, ...] = _key("Files that no task may add, change or delete.", ())
    tests: Tests = _key("Which old tests judge the new code.", Tests())
    models: Mapping[str, ModelEntry] = _key("Models, by the name that roles use.", dict)
    roles: Roles = _key("Who works, who judges and who plans.", Roles())
    tasks: tuple[Task, ...] = _key("The work (the planner's tasks, or one task `main`).", ())
    limits: Limits = _key("What the run may use.", Limits())
    sandbox: SandboxSettings = _key("What sessions and checks can reach.", SandboxSettings())
    gateway: GatewaySettings = _key("What may be sent to a model.", GatewaySettings())
    notify: Command | None = _key("Runs on the host when the run ends, or needs a person.", None)
    # The file, as it was named to the loader, and what was read from it.
    path: Path = attrs.field(default=Path("mission.yaml"), eq=False)
    source: Node | None = attrs.field(default=None, eq=False, repr=False)
    # Every file that `extends` leads to, lowest first. `source` has them all laid together.
    extended: tuple[MissionFile, ...] = attrs.field(default=(), eq=False, repr=False)
    replaced: tuple[Replacement, ...] = attrs.field(default=(), eq=False, repr=False)

    def folder_of(self, keys: KeyPath) -> Path:
        """The folder of the file that has the key, from which a path written there starts."""
        file = locate(self.source, keys).file if self.source else None
        return (file or self.path).parent.resolve()

    def fault(self, keys: KeyPath, message: str) -> Fault:
        """A finding at the key that `keys` leads to, or the nearest one that the file has."""
        if self.source is None:
            return Fault(str(self.path), 0, 0, message)
        place = locate(self.source, keys)
        return Fault(str(place.file or self.path), place.line, place.column, message)
