"""The JSON that programs read. Type checkers and the JSON Schemas both follow these."""

from typing import Literal, NotRequired, TypedDict

from engine.journal.failures import Status, TaskStatus


class Usage(TypedDict):
    """Tokens and their price. `input_tokens` includes `cached_tokens`."""

    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost_usd: float | None
    estimated: NotRequired[bool]


class Finding(TypedDict):
    severity: Literal["blocker", "major", "minor"]
    message: str
    file: NotRequired[str]
    line: NotRequired[int]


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
    findings: list[Finding]


class CheckResult(TypedDict):
    name: str
    status: Literal["passed", "failed", "excused"]
    reason: NotRequired[str]
    flaky: NotRequired[bool]
    tests: NotRequired[dict[str, int]]


class GateResult(TypedDict):
    reason: str
    commit: str | None
    confirmed: bool
    checks: list[CheckResult]
    notes: list[str]
    verdicts: list[Verdict]


class TaskResult(GateResult):
    """`checks` are those of the last attempt, and `verdicts` those of every attempt."""

    id: str
    status: Literal[TaskStatus, "pending", "running"]
    attempts: int
    optional: bool


class FinalResult(GateResult):
    """The gate of the whole change, where there were several tasks."""

    status: Status


class ValidatorRecord(TypedDict):
    """A validator's passes and fails, and what the confirmer made of its passes."""

    name: str
    passed: int
    failed: int
    confirmed: int
    overruled: int


class Result(TypedDict):
    """How a run stands. Until it has ended there is no exit code."""

    format: int
    run: str
    status: Literal[Status, "running"]
    exit_code: int | None
    reason: str
    base: str
    head: str | None
    branch: str | None
    sandbox: str
    seconds: float
    usage: Usage
    spend: dict[str, dict[str, Usage]]
    tasks: list[TaskResult]
    final: FinalResult | None
    validators: list[ValidatorRecord]
    warnings: list[str]
