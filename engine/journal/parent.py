"""What a revision takes over from its parent. It is part of `run.started`.

None of it is evidence, so none of it can prove a commit. The revision never reads the parent's
folder again.
"""

from collections.abc import Mapping
from typing import Any

import attrs

from engine.journal.failures import Code
from engine.journal.question import Question
from engine.journal.rulings import Grant
from workers import Usage


@attrs.frozen(kw_only=True)
class MergedTask:
    """A task that an earlier run merged."""

    commit: str
    base: str  # of that run
    freed: tuple[str, ...] = ()  # the old tests that it changed, and was allowed to
    criteria: tuple[str, ...] = ()  # those that its judges found met


@attrs.frozen(kw_only=True)
class Work:
    """A change that did not pass."""

    onto: str
    commit: str
    finished: bool  # it was handed in, so it goes to the gate before any worker
    feedback: str = ""  # for a worker, if it was not
    conflicts: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class StandingFailure:
    """A judge's fail or a person's rejection. Nobody is asked about those files again."""

    task: str | None
    whole: bool  # it was given at a gate of the whole change
    tree: str
    judge: str | None  # None for a person
    code: Code
    reason: str
    feedback: str


@attrs.frozen(kw_only=True)
class Parent:
    run: str
    commit: str  # its last merged commit, or its base
    head: str  # that commit with the branch and --merge merged in: where the revision starts
    usage: Usage  # of all the earlier runs

    text: str = ""  # what this revision asks for
    revisions: tuple[str, ...] = ()  # every such text so far, oldest first
    open_revisions: tuple[str, ...] = ()  # those whose task has yet to merge
    accounts: tuple[str, ...] = ()  # the earlier workers', the latest first; never for a judge
    merged_ref: str | None = None  # the value of --merge, if that brought anything in
    contained_ref: str | None = None  # its value, if the parent's base had all of it
    pull_request: int | None = None  # its number, once a revision of the chain has had --pr
    # The branches that earlier runs wrote, each with its commit as this one began.
    tips: Mapping[str, str | None] = attrs.Factory(dict)
    missions: tuple[str, ...] = ()  # their mission files in the repository, which stay protected

    plan: Any = None  # the planner's tasks
    plan_approved: bool = False
    plan_said: tuple[str, ...] = ()  # what a person told the planner
    items: Mapping[str, Any] = attrs.Factory(dict)  # of each fan-out
    merged: Mapping[str, MergedTask] = attrs.Factory(dict)  # by id, in the order of their merges
    work: Mapping[str, Work] = attrs.Factory(dict)  # by task
    draft: Work | None = None  # on the whole change: an earlier revision's, repair's or merge's
    has_conflicts: bool = False  # the head lacks a side of them, so the draft must pass first
    said: Mapping[str, tuple[str, ...]] = attrs.Factory(dict)  # by task
    questions: Mapping[str, tuple[Question, ...]] = attrs.Factory(dict)  # that `said` answers
    grants: Mapping[str, Grant] = attrs.Factory(dict)  # by pin
    standing: tuple[StandingFailure, ...] = ()

    @property
    def commits(self) -> list[str]:
        """Those that the revision's folder must carry."""
        drafts = [self.draft] if self.draft else []
        return [self.head, *(work.commit for work in (*self.work.values(), *drafts))]
