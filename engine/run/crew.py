"""Who carries out attempts and merge checks: this process, or workers on other machines."""

from typing import Protocol

import attrs

from engine.gate.gate import run_gate
from engine.gate.subject import Ruling, Subject
from engine.run.attempt import Order, place_of, run_attempt
from engine.run.merge_check import MergeCheck, check_merge
from engine.run.site import Site

# An attempt, the gate alone for one whose worker has finished, or a merge check.
Job = Order | Subject | MergeCheck


class Crew(Protocol):
    async def carry_out(self, job: Job) -> Ruling | None:
        """None if it was cut short. What it did is in the journal, so go on as after a resume."""

    async def rejoin(self, task: str) -> Ruling | None:
        """Wait for the task's job that an earlier engine left running, if there is one."""


@attrs.frozen
class LocalCrew:
    site: Site

    async def carry_out(self, job: Job) -> Ruling:
        match job:
            case Order():
                with self.site.gateway.ledger.sharer():
                    return await run_attempt(self.site, job, place_of(self.site, job.task))
            case Subject():
                return await run_gate(self.site, job)
            case MergeCheck():
                return await check_merge(self.site, job)

    async def rejoin(self, task: str) -> None:
        return None
