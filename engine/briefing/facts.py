"""What a run knows that its workers should hear. It is masked, since it may travel."""

from collections.abc import Mapping
from typing import Literal

import attrs

from engine.journal.events import CheckEnded, RunLimits

# `merged` is in the worker's checkout. `beside` is not, and may be worked on at the same time.
Relation = Literal["merged", "beside", "after", "dropped"]


@attrs.frozen
class OtherTask:
    id: str
    title: str
    relation: Relation


@attrs.frozen(kw_only=True)
class Briefing:
    limits: RunLimits
    last_attempt: int  # the number of the last one that the task may have
    check_seconds: Mapping[str, float]  # of the mission's checks on the base, by name
    others: tuple[OtherTask, ...] = ()  # a few of them, the nearest first
    other_count: int = 0
    has_earlier_work: bool = False
    last_message: str = ""
    set_aside: tuple[str, ...] = ()  # why each earlier attempt failed, if this one starts over
    more_failures: tuple[CheckEnded, ...] = ()  # after the one that the feedback is about
