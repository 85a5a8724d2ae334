"""The lines of `events.jsonl`. They are public: add to them, and rename nothing."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, TypeVar

import attrs

from engine.journal.failures import Code, Status, TaskStatus, Unfinished
from engine.journal.parent import Parent
from workers import Usage

FORMAT = 1
FINAL = "final"  # what programs and people get in place of a task, at the gate of the whole change

Stage = Literal["base", "attempt", "merge", "final"]
MessageKind = Literal["say", "approve", "reject", "cancel"]
WaiverKind = Literal["test", "settings", "script"]
# As in `missions`, which a command that only reads a run should not have to import.
# A test holds the two equal.
EvidenceWord = Literal["checked", "fail_to_pass", "holdout", "judged", "confirmed"]
NewTest = Literal["fails_on_base", "passes_on_base", "gone", "unknown"]

TYPES: "dict[str, type[Event]]" = {}


@attrs.frozen(kw_only=True)
class Event:
    type: ClassVar[str]
    folded: ClassVar[bool] = True  # it changes the run's state
    durable: ClassVar[bool] = False  # nothing goes on until it is on disk

    task: str | None = None
    session: str | None = None


_Class = TypeVar("_Class", bound=type[Event])


def _event(name: str, *, folded: bool = True, durable: bool = False) -> Callable[[_Class], _Class]:
    def register(cls: _Class) -> _Class:
        cls.type, cls.folded, cls.durable = name, folded, durable
        TYPES[name] = cls
        return cls

    return register


@attrs.frozen(kw_only=True)
class Form:
    """A past commit, or a part of one, that a calibration has reviewed."""

    calibration: str  # its folder
    parent: str
    commit: str
    goal: str
    has_tests: bool


@attrs.frozen(kw_only=True)
class ExtendedFile:
    path: str
    digest: str


@attrs.frozen(kw_only=True)
class Launch:
    """How the run was asked for, so that `resume` can ask again."""

    mission: str  # the file's path
    digest: str  # of its content
    extended: tuple[ExtendedFile, ...] = ()  # the files under it, lowest first
    own_files: tuple[str, ...] = ()  # those of them all that are in the repository
    review: bool = False
    reviewed: str | None = None  # the commit under review
    trusted: str | None = None  # the tip of the branch that it is to join
    inputs: Mapping[str, str] = attrs.Factory(dict)
    models: tuple[str, ...] = ()  # the values of --model
    sandbox: str | None = None
    on: str | None = None
    store: str | None = None
    form: Form | None = None
    holdouts: tuple[str, ...] = ()  # the digest of each folder of hidden files


@attrs.frozen(kw_only=True)
class RunLimits:
    cost: float | None
    tokens: int | None
    time: float
    parallel: int
    attempts: int
    outage: float = 900.0  # the default serves journals that were written without it


@attrs.frozen(kw_only=True)
class Outline:
    """What the scheduler and the reports need to know of a task."""

    id: str
    group: str | None = None  # the id of the task that fanned out
    needs: tuple[str, ...] = ()
    lock: str | None = None
    optional: bool = False
    approve: bool = False
    checks: tuple[str, ...] = ()
    final_checks: tuple[str, ...] = ()  # those among them with `when: final`
    prompt: str = ""  # its start, if it is long


@attrs.frozen(kw_only=True)
class Finding:
    severity: Literal["blocker", "major", "minor"]
    message: str
    file: str | None = None
    line: int | None = None
    repro: str | None = None  # a command that exits non-zero while the fault is there
    reproduced: bool | None = None  # `repros.ended` sets it, in the run's state

    @property
    def place(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line) if part)


@attrs.frozen(kw_only=True)
class CriterionRuling:
    """One judge's answer to one criterion."""

    id: str
    text: str  # the criterion
    met: bool
    evidence: str = ""


@attrs.frozen(kw_only=True)
class FailToPass:
    """What one check shows to have failed before the change, and to pass with it."""

    check: str
    tests: tuple[str, ...] = ()  # the first few; none where the whole check shows it
    count: int = 0  # of all such tests


@attrs.frozen(kw_only=True)
class Waiver:
    """Something that a check passes only with the change's own definition of."""

    id: str = ""  # w1, w2 and so on, within one gate
    check: str
    kind: WaiverKind
    name: str  # a test's, a file's, or the check's where no test can be told apart
    names: tuple[str, ...] = ()  # if it stands for many tests
    files: tuple[str, ...]
    new_test: NewTest
    output: str  # of the failure with the base's definition
    old_text: str = ""
    new_text: str = ""
    pins: tuple[str, ...] = ()  # digests of the new text; a grant holds while these recur
    already_granted: bool = False  # at an earlier gate, so nobody is asked


@attrs.frozen(kw_only=True)
class WaiverRuling:
    """One judge's answer to one waiver. One that the judge left out is not granted."""

    id: str
    granted: bool
    why: str = ""
    pins: tuple[str, ...] = ()  # the waiver's


# The run


@_event("run.started", durable=True)
@attrs.frozen(kw_only=True)
class RunStarted(Event):
    format: int = FORMAT
    run: str
    goal: str
    title: str | None = None  # the mission's, if it has one
    repo: str
    plain: bool  # a folder that is no repository
    base: str
    origin: str | None  # the user's own commit under the base
    branch: str | None
    sandbox: str
    limits: RunLimits
    checks: tuple[str, ...]  # with `judges` and `steps`, the evidence that a pass needs
    judges: tuple[str, ...]
    steps: tuple[str, ...] = ()  # of the gate, each of which must pass
    require: tuple[EvidenceWord, ...] = ()
    final_checks: tuple[str, ...] = ()  # those among `checks` with `when: final`
    launch: Launch
    parent: Parent | None = None  # of a revision


@_event("run.resumed", durable=True)
@attrs.frozen(kw_only=True)
class RunResumed(Event):
    repo: str
    sandbox: str
    limits: RunLimits
    retry_failed: bool = False


@_event("run.warning")
@attrs.frozen(kw_only=True)
class Warned(Event):
    text: str


@_event("run.alive", folded=False)
@attrs.frozen(kw_only=True)
class Alive(Event):
    """Written after a long silence, so that the time before a crash still counts."""


@_event("run.woke")
@attrs.frozen(kw_only=True)
class Woke(Event):
    """The engine was stopped, or its machine asleep. The time since the last event is not used."""


@_event("run.halted", durable=True)
@attrs.frozen(kw_only=True)
class Halted(Event):
    """Something outside any one task keeps the run from going on."""

    status: Literal["failed", Unfinished]
    reason: str
    code: Code | None = None


@_event("run.ended", durable=True)
@attrs.frozen(kw_only=True)
class RunEnded(Event):
    status: Status
    exit_code: int
    reason: str
    head: str | None
    branch: str | None
    code: Code | None = None


# Tasks


@_event("tasks.added", durable=True)
@attrs.frozen(kw_only=True)
class TasksAdded(Event):
    tasks: tuple[Outline, ...]
    items: Mapping[str, Any] | None = None  # of each fan-out, unless they hold a secret
    plan: Any = None  # the planner's tasks, as it wrote them
    digest: str | None = None  # of plan.yaml
    held: bool = False  # the plan waits for a person


@_event("task.started")
@attrs.frozen(kw_only=True)
class TaskStarted(Event):
    pass


@_event("attempt.started", durable=True)
@attrs.frozen(kw_only=True)
class AttemptStarted(Event):
    attempt: int
    round: int  # counts the attempts that were not charged too
    onto: str  # the parent of what it commits
    start: str  # the commit whose files the worker gets
    inherited: bool = False  # it is an earlier run's work, so it has no worker and is not charged


@_event("attempt.saved", durable=True)
@attrs.frozen(kw_only=True)
class AttemptSaved(Event):
    """The worker's files are committed. Unless it `finished`, it may go on from them."""

    commit: str
    finished: bool
    worker: Mapping[str, Any] | None = None  # its exit, turns and usage
    withheld: bool = False  # it holds a secret, so the run's folder has no copy
    unresolved: tuple[str, ...] = ()  # conflicts with no markers, which the worker left alone
    too_large: tuple[str, ...] = ()  # files that the commit lacks, so that the attempt fails
    left_out: tuple[str, ...] = ()  # files that are ignored or in a submodule, kept as a patch
    last_message: str = ""  # the worker's, for people and the next attempt, and never for a judge
    question: str = ""  # which it stopped to ask a person; never for a judge either


@_event("attempt.ended", durable=True)
@attrs.frozen(kw_only=True)
class AttemptEnded(Event):
    """An attempt was used. One that could not be judged stays open."""

    attempt: int
    status: Literal["passed", "failed"]
    code: Code | None = None
    reason: str = ""
    feedback: str = ""
    signature: str | None = None  # the same for the same tree with the same failure
    final: bool = False  # another attempt would not help
    start_over: bool = False  # the next attempt does not get its files


@_event("task.returned", durable=True)
@attrs.frozen(kw_only=True)
class TaskReturned(Event):
    """The merge sends a task that passed back to its worker."""

    reason: str
    feedback: str
    code: Code | None = None
    conflicts: tuple[str, ...] = ()
    broke: str | None = None  # the merged task whose check it broke


@_event("merge.ended", durable=True)
@attrs.frozen(kw_only=True)
class MergeEnded(Event):
    """The delivery has moved on by these tasks, each with its commit there. They have passed."""

    head: str
    commits: Mapping[str, str]


@_event("task.ended", durable=True)
@attrs.frozen(kw_only=True)
class TaskEnded(Event):
    status: TaskStatus
    code: Code | None = None
    reason: str = ""
    because: Status | None = None  # for `skipped`: the status of the task that it needed


# The gate. Without a `task`, it is the gate of the whole change.


@attrs.frozen(kw_only=True)
class GateEvent(Event):
    """Evidence about one commit. Another machine may report it for its own job."""

    commit: str


@_event("step.ended")
@attrs.frozen(kw_only=True)
class StepEnded(GateEvent):
    """Every step of the gate ends with one. Some steps have events of their own before it."""

    step: str
    status: Status
    code: Code | None = None
    reason: str = ""  # why it did not pass, or what its pass showed
    notes: tuple[str, ...] = ()  # what it asked the judges to look at


@_event("rules.ended")
@attrs.frozen(kw_only=True)
class RulesEnded(GateEvent):
    faults: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what the judges are asked to look at
    freed: tuple[str, ...] = ()  # the old tests that it changed, and was allowed to


@_event("check.started", folded=False)
@attrs.frozen(kw_only=True)
class CheckStarted(GateEvent):
    name: str
    stage: Stage
    seconds_on_base: float | None = None


@_event("check.progress", folded=False)
@attrs.frozen(kw_only=True)
class CheckProgress(Event):
    name: str
    seconds: float
    line: str  # the last that it printed
    seconds_on_base: float | None = None
    compares: bool = False  # it is a further run, such as with the old tests


@_event("check.ended")
@attrs.frozen(kw_only=True)
class CheckEnded(GateEvent):
    name: str
    owner: str | None = None  # the task that brought it; None for the mission's
    stage: Stage
    status: Literal["passed", "failed", "excused"]
    code: Code | None = None
    reason: str = ""
    output: str = ""  # the useful part, of a failure
    exit_code: int | None = None
    seconds: float = 0.0
    tests: Mapping[str, int] | None = None  # how many passed, failed and were skipped
    flaky: bool = False
    cached: bool = False  # on the base: it passed there in an earlier run
    holdout: bool = False
    command: str = ""  # none for a held-out check
    obstacle: str = ""  # on the base: why its tests could not run, and the remedy


@_event("waivers.found")
@attrs.frozen(kw_only=True)
class WaiversFound(GateEvent):
    """What the checks' passes owe to the change's own definition of them."""

    waivers: tuple[Waiver, ...] = ()
    granted_by: Literal["never", "judges", "approve"] | None = None  # the gate's `tests.waivers`
    depends_on: tuple[str, ...] = ()  # where that is not set: the files that would need a waiver


@_event("evidence.found")
@attrs.frozen(kw_only=True)
class EvidenceFound(GateEvent):
    """What the checks show of the whole change, beyond that nothing broke."""

    fail_to_pass: tuple[FailToPass, ...] = ()
    flaky: tuple[str, ...] = ()  # checks that both failed and passed on one tree


@attrs.frozen(kw_only=True)
class ReproResult:
    repro: str
    reproduced: bool


@_event("repros.ended")
@attrs.frozen(kw_only=True)
class ReprosEnded(GateEvent):
    """Findings' commands were run on this commit: those of its verdicts, or of earlier ones."""

    results: tuple[ReproResult, ...]


@_event("verdict", durable=True)
@attrs.frozen(kw_only=True)
class Verdict(GateEvent):
    role: Literal["validator", "confirmer"]
    judge: str  # its name, which tells several validators apart
    attempt: int
    model: str | None
    verdict: Literal["pass", "fail"]
    summary: str
    findings: tuple[Finding, ...] = ()
    waivers: tuple[WaiverRuling, ...] = ()
    criteria: tuple[CriterionRuling, ...] = ()
    ran: bool | None = None  # whether it ran a command; not known of a `command` judge


@_event("final.ended", durable=True)
@attrs.frozen(kw_only=True)
class FinalEnded(Event):
    commit: str
    status: Status
    code: Code | None = None
    reason: str = ""
    feedback: str = ""


# People


@_event("approval.requested", durable=True)
@attrs.frozen(kw_only=True)
class ApprovalRequested(Event):
    pass


@_event("question.asked", folded=False)
@attrs.frozen(kw_only=True)
class QuestionAsked(Event):
    """The task waits for the answer to the question of its `attempt.saved`."""

    text: str


@_event("message", durable=True)
@attrs.frozen(kw_only=True)
class Message(Event):
    """One message from the inbox."""

    id: str
    kind: MessageKind
    text: str = ""
    pins: tuple[str, ...] = ()  # of an approval: those of the waivers that waited when it was given
    by: str = ""  # the sender's login name


# Money


@_event("budget.reserved")
@attrs.frozen(kw_only=True)
class BudgetReserved(Event):
    id: str
    model: str
    usage: Usage


@_event("budget.settled")
@attrs.frozen(kw_only=True)
class BudgetSettled(Event):
    id: str
    model: str
    usage: Usage
    failure: str | None = None  # its class, if the send failed


# Jobs on other machines


@attrs.frozen(kw_only=True)
class Lease:
    """The most that one try of a job may spend: a share of what the run had left."""

    share: float
    cost: float | None
    tokens: int | None


@_event("job.started", durable=True)
@attrs.frozen(kw_only=True)
class JobStarted(Event):
    id: str
    lease: Lease
    on: str | None = None  # where it was sent. Without these, where the run was launched
    store: str | None = None


@_event("job.reported")
@attrs.frozen(kw_only=True)
class JobReported(Event):
    """The events before this one came from the job's report of this digest."""

    id: str
    report: str
    spent: Usage


@_event("job.ended", durable=True)
@attrs.frozen(kw_only=True)
class JobEnded(Event):
    id: str
    forfeit: Usage | None = None  # the rest of the lease of a job that was lost


# Sessions


@_event("session.started")
@attrs.frozen(kw_only=True)
class SessionStarted(Event):
    role: str
    name: str
    attempt: int
    backend: str
    model: str | None
    steerable: bool = False  # it takes a person's messages while it runs
    rung: int | None = None  # of a worker's ladder, from 1


@_event("session.text", folded=False)
@attrs.frozen(kw_only=True)
class SessionText(Event):
    text: str
    reasoning: bool = False


@_event("session.tool", folded=False)
@attrs.frozen(kw_only=True)
class SessionTool(Event):
    call: str
    name: str
    arguments: Mapping[str, Any]


@_event("session.tool_result", folded=False)
@attrs.frozen(kw_only=True)
class SessionToolResult(Event):
    call: str
    name: str
    output: str
    failed: bool = False


@_event("session.usage", folded=False)
@attrs.frozen(kw_only=True)
class SessionUsage(Event):
    model: str
    usage: Usage
    context_budget: int | None = None


@_event("session.reset", folded=False)
@attrs.frozen(kw_only=True)
class SessionReset(Event):
    """The turn's text so far is void, and the request goes again after `wait` seconds."""

    reason: str
    wait: float


@_event("session.notice", folded=False)
@attrs.frozen(kw_only=True)
class SessionNotice(Event):
    text: str


@_event("session.ended")
@attrs.frozen(kw_only=True)
class SessionEnded(Event):
    status: Literal["completed", "failed", "aborted"]
    cause: str | None = None
    reason: str = ""
    turns: int = 0
    usage: Usage = attrs.Factory(Usage)
    exit_code: int | None = None


@_event("setup.started", folded=False)
@attrs.frozen(kw_only=True)
class SetupStarted(Event):
    """`setup` runs once for each tree, whichever tasks and checks then use it."""

    commit: str
    command: str
    step: Literal["dependencies", "setup"] = "setup"


@_event("host.refused", folded=False)
@attrs.frozen(kw_only=True)
class HostRefused(Event):
    host: str
    remedy: str
