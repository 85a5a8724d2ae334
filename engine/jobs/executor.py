"""Who carries out attempts and merge checks: this process, or workers on other machines."""

from typing import Protocol

import attrs

from engine.gate.context import JobContext
from engine.gate.gate import run_gate
from engine.gate.input import GateInput
from engine.jobs.attempt import AttemptSpec, place_of, run_attempt
from engine.jobs.merge_check import MergeCheck, check_merge
from engine.journal.failures import Failure

# An attempt, the gate alone for one whose worker has finished, or a merge check.
Job = AttemptSpec | GateInput | MergeCheck


@attrs.frozen
class JobResult:
    """How a job that ran to its end came out."""

    failure: Failure | None = None


class Executor(Protocol):
    async def execute(self, job: Job) -> JobResult | None:
        """Run a job. None if it was cut short: the journal has what it did, so go on from that."""

    async def rejoin(self, task: str) -> JobResult | None:
        """Wait for the task's job that an earlier engine left running, if there is one."""


@attrs.frozen
class LocalExecutor:
    context: JobContext

    async def execute(self, job: Job) -> JobResult:
        context = self.context
        match job:
            case AttemptSpec():
                place = place_of(context.workspace, job.task)
                with context.gateway.ledger.sharer():
                    return JobResult(await run_attempt(context, job, place))
            case GateInput():
                return JobResult(await run_gate(context, job))
            case MergeCheck():
                return JobResult(await check_merge(context.checker, context.recorder, job))

    async def rejoin(self, task: str) -> None:
        return None
