"""The JSON that programs read. Type checkers and the JSON Schemas both follow these.

A key that the first release did not write is NotRequired, so that its files still fit the schema.
"""

from typing import Literal, NotRequired, TypedDict

from engine.journal.events import EvidenceWord, NewTest, WaiverKind
from engine.journal.failures import Code, Status, TaskStatus


class UsageJson(TypedDict):
    """Tokens and their price. `input_tokens` includes `cached_tokens`."""

    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost_usd: float | None
    estimated: NotRequired[bool]


class FindingJson(TypedDict):
    severity: Literal["blocker", "major", "minor"]
    message: str
    file: NotRequired[str]
    line: NotRequired[int]
    repro: NotRequired[str]
    reproduced: NotRequired[bool]


class CriterionJson(TypedDict):
    """A judge's answer to one criterion. The engine adds the criterion's `text`."""

    id: str
    met: bool
    evidence: NotRequired[str]
    text: NotRequired[str]


class VerdictRulingJson(TypedDict):
    """A judge's answer to one waiver. The engine adds the waiver's `name`."""

    id: str
    granted: bool
    why: NotRequired[str]
    name: NotRequired[str]


class Verdict(TypedDict):
    """One judge's word on one commit. `task` is null at the gate of the whole change."""

    task: str | None
    role: Literal["validator", "confirmer"]
    judge: str
    attempt: int
    commit: str
    model: str | None
    verdict: Literal["pass", "fail"]
    summary: str
    findings: list[FindingJson]
    waivers: NotRequired[list[VerdictRulingJson]]
    criteria: NotRequired[list[CriterionJson]]
    ran: NotRequired[bool]


class RulingJson(TypedDict):
    """`by` is a judge's name, or `person`."""

    by: str
    granted: bool
    why: str


class WaiverJson(TypedDict):
    """Something that a check passes only with the change's own definition of."""

    id: str
    check: str
    kind: WaiverKind
    name: str
    names: NotRequired[list[str]]
    files: list[str]
    new_test: NewTest
    output: str
    old_text: str
    new_text: str
    granted: bool
    rulings: list[RulingJson]
    granted_in: NotRequired[str]


class CheckJson(TypedDict):
    name: str
    status: Literal["passed", "failed", "excused"]
    code: NotRequired[Code]
    reason: NotRequired[str]
    flaky: NotRequired[bool]
    tests: NotRequired[dict[str, int]]


class StepJson(TypedDict):
    """How one step of the gate ended. For a pass, `reason` may say what it showed."""

    name: str
    status: Status
    code: Code | None
    reason: str


class GateJson(TypedDict):
    code: NotRequired[Code | None]
    reason: str
    commit: str | None
    confirmed: bool
    steps: NotRequired[list[StepJson]]
    checks: list[CheckJson]
    notes: list[str]
    waivers: NotRequired[list[WaiverJson]]
    verdicts: list[Verdict]


class QuestionJson(TypedDict):
    """What a worker asked, or why it gave up. `answer` is null until a person gives one."""

    question: str
    answer: str | None


class RungJson(TypedDict):
    """What one rung of a ladder did for a task. `attempts` has their numbers."""

    rung: int
    agent: str
    attempts: list[int]
    usage: UsageJson
    did_the_work: bool


class TaskJson(GateJson):
    """`verdicts` are those of every attempt. The other lists are those of the last."""

    id: str
    status: Literal[TaskStatus, "pending", "running"]
    attempts: int
    optional: bool
    account: NotRequired[str]  # the worker's last message, which nobody has checked
    questions: NotRequired[list[QuestionJson]]
    rungs: NotRequired[list[RungJson]]


class FinalGateJson(GateJson):
    """The gate of the whole change, where there were several tasks."""

    status: Status


class ValidatorJson(TypedDict):
    """A validator's passes and fails, and what the confirmer made of its passes."""

    name: str
    passed: int
    failed: int
    confirmed: int
    overruled: int


class WorkerJson(TypedDict):
    """One worker model: the tasks that it finished or gave up, those that passed, and its cost."""

    model: str
    tasks: int
    passed: int
    usage: UsageJson


class Result(TypedDict):
    """How a run stands. Until it has ended there is no exit code."""

    format: int
    run: str
    parent: NotRequired[str | None]
    status: Literal[Status, "running"]
    exit_code: int | None
    code: NotRequired[Code | None]
    reason: str
    evidence: NotRequired[list[EvidenceWord]]
    base: str
    head: str | None
    branch: str | None
    sandbox: str
    seconds: float
    usage: UsageJson
    chain_usage: NotRequired[UsageJson]
    spend: dict[str, dict[str, UsageJson]]
    tasks: list[TaskJson]
    final: FinalGateJson | None
    workers: NotRequired[list[WorkerJson]]
    validators: list[ValidatorJson]
    warnings: list[str]
