"""Who carries out attempts and merge checks: this process, or workers on other machines."""

from typing import Protocol

import attrs

from engine.gate.context import JobContext
from engine.gate.gate import run_gate
from engine.gate.input import GateInput, Ruling
from engine.jobs.attempt import AttemptSpec, place_of, run_attempt
from engine.jobs.merge_check import MergeCheck, check_merge

# An attempt, the gate alone for one whose worker has finished, or a merge check.
Job = AttemptSpec | GateInput | MergeCheck


class Executor(Protocol):
    async def execute(self, job: Job) -> Ruling | None:
        """None if it was cut short. What it did is in the journal, so go on as after a resume."""

    async def rejoin(self, task: str) -> Ruling | None:
        """Wait for the task's job that an earlier engine left running, if there is one."""


@attrs.frozen
class LocalExecutor:
    context: JobContext

    async def execute(self, job: Job) -> Ruling:
        match job:
            case AttemptSpec():
                with self.context.gateway.ledger.sharer():
                    return await run_attempt(self.context, job, place_of(self.context, job.task))
            case GateInput():
                return await run_gate(self.context, job)
            case MergeCheck():
                return await check_merge(self.context, job)

    async def rejoin(self, task: str) -> None:
        return None
