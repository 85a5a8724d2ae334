"""What is known of a run. Only `fold` changes it."""

from collections.abc import Mapping
from typing import Any, Literal

import attrs

from engine.journal.events import (
    AttemptEnded,
    CheckEnded,
    EvidenceFound,
    FinalEnded,
    Halted,
    JobStarted,
    Lease,
    MergeEnded,
    Message,
    Outline,
    RulesEnded,
    RunEnded,
    RunLimits,
    RunStarted,
    SessionEnded,
    SessionStarted,
    StepEnded,
    TasksAdded,
    Verdict,
    WaiversFound,
)
from engine.journal.failures import Code, Status, TaskStatus
from engine.journal.parent import MergedTask
from engine.journal.question import Question
from engine.journal.rulings import Grant
from engine.text import one_line, title_of_prompt
from workers import Usage

MAIN, REPAIR, PLAN = "main", "repair", "plan"
REVISE, CONFLICTS = "revise", "merge-conflicts"  # the tasks that a revision may add
CONFIRMER = "confirmer"
MOST_QUESTIONS = 5  # of one task, since a question uses no attempt
NOTHING_CHANGED = "Nothing changed: the base passed as it was, so there is nothing to merge."

# Where a task's work stands. The diagram is at the top of fold.py.
Phase = Literal["working", "returned", "given_up", "gated", "held", "rejected", "ready", "merged"]

TaskKind = Literal[
    "plain",  # one of several, whose whole change then goes through the final gate
    "sole",  # the run's only task
    "repair",  # added last by the engine, for the whole change: to mend, revise or approve it
]

RunMode = Literal[
    "review",  # the gate alone, with a sole task that has no worker
    "single",  # a sole task, or none yet
    "multi",  # several tasks
]


@attrs.define
class Evidence:
    """What the gate has found out about one commit."""

    rules: RulesEnded | None = None
    checks: dict[tuple[str | None, str], CheckEnded] = attrs.Factory(dict)  # by owner and name
    found: EvidenceFound | None = None
    verdicts: dict[str, Verdict] = attrs.Factory(dict)  # by judge
    repros: dict[str, bool] = attrs.Factory(dict)  # whether each command showed its fault
    steps: dict[str, StepEnded] = attrs.Factory(dict)  # by name
    waivers: WaiversFound | None = None
    earlier_grants: dict[str, Grant] = attrs.Factory(dict)  # of its waivers' pins
    answer: Message | None = None  # a person's, once the gate had passed

    @property
    def depends_on(self) -> tuple[str, ...]:
        return self.waivers.depends_on if self.waivers else ()


@attrs.define
class Round:
    """One worker session and its gate. It counts as an attempt, unless it was not charged."""

    number: int
    attempt: int
    onto: str
    start: str
    inherited: bool = False  # an earlier run's work, with no worker
    commit: str | None = None
    finished: bool = False  # the worker is done, so only the gate is left
    worker: Mapping[str, Any] | None = None
    withheld: bool = False
    unresolved: tuple[str, ...] = ()
    last_message: str = ""
    question: str = ""  # its worker stopped to ask this, and a later round goes on with the attempt
    evidence: Evidence = attrs.Factory(Evidence)
    ended: AttemptEnded | None = None

    @property
    def awaits_worker(self) -> bool:
        """Whether its worker is at work, or was stopped part of the way."""
        return self.ended is None and not self.finished and not self.question


@attrs.define
class TaskState:
    outline: Outline
    kind: TaskKind
    phase: Phase = "working"

    # What the journal last announced of it.
    status: Literal[TaskStatus, "pending", "running"] = "pending"
    code: Code | None = None  # why it did not pass; a journal of the first release has none
    reason: str = ""
    because: Status | None = None  # for `skipped`: the status of the task that it needed

    # What it has used.
    rounds: list[Round] = attrs.Factory(list)
    attempts: int = 0
    forgiven: int = 0  # attempts that were used before the last --retry-failed
    retried_at: int = 0  # and how many rounds there were by then
    returns: int = 0

    # What its next attempt must know.
    attempt_code: Code = "attempt_failed"  # why its last attempt was not accepted
    feedback: str = ""
    conflicts: tuple[str, ...] = ()
    broke: list[str] = attrs.Factory(list)  # merged tasks whose checks it must now pass too
    said: list[str] = attrs.Factory(list)
    questions: list[Question] = attrs.Factory(list)

    decision: Message | None = None  # a person's answer, which may come before the gate's
    grants: dict[str, Grant] = attrs.Factory(dict)  # by pin, from its rounds that were released
    merge_commit: str | None = None  # its commit in the delivery
    merge_number: int | None = None  # which merge took it there, from 1
    earlier_merge: MergedTask | None = None  # if an earlier run merged it

    @property
    def id(self) -> str:
        return self.outline.id

    @property
    def inherited(self) -> bool:
        """Whether an earlier run merged it. It then has no rounds."""
        return self.earlier_merge is not None

    @property
    def gate_passed(self) -> bool:
        """Whether it passed its gate, and has not been sent back since."""
        return self.phase in ("gated", "held", "rejected", "ready", "merged")

    @property
    def held(self) -> bool:
        return self.phase == "held"

    @property
    def merged(self) -> bool:
        return self.phase == "merged"

    @property
    def standing(self) -> str:
        """The status to show. One that waits for a person is paused before it has ended so."""
        return "paused" if self.held or self.open_question else self.status

    @property
    def open_question(self) -> str | None:
        """The question that it is paused for."""
        is_waiting = self.last and self.last.question and self.answer_to(self.questions[-1]) is None
        return self.questions[-1].text if is_waiting else None

    def answer_to(self, question: Question) -> str | None:
        return self.said[question.position] if question.position < len(self.said) else None

    @property
    def answered_questions(self) -> list[Question]:
        return [each for each in self.questions if self.answer_to(each) is not None]

    @property
    def questions_left(self) -> int:
        asked = [each for each in self.rounds[self.retried_at :] if each.question]
        return max(0, MOST_QUESTIONS - len(asked))

    @property
    def attempts_since_retry(self) -> list[AttemptEnded]:
        return [each.ended for each in self.rounds[self.retried_at :] if each.ended]

    @property
    def last(self) -> Round | None:
        return self.rounds[-1] if self.rounds else None

    @property
    def evidence(self) -> Evidence:
        """That of its latest round."""
        return self.last.evidence if self.last else Evidence()

    @property
    def account(self) -> str:
        """What its worker said of the latest work. Nobody checked it, and no judge may read it.

        A worker that was sent back by a merge does not repeat its caveats, so those are kept.
        """
        messages = []
        saved = [each for each in self.rounds if each.commit]
        for each in saved:
            if each is saved[-1] or (each.ended and each.ended.status == "passed"):
                messages.append("" if each.question else each.last_message)
            elif each.ended and each.ended.start_over:
                messages.clear()
        return "\n\n".join(dict.fromkeys(filter(None, messages)))

    @property
    def commit(self) -> str | None:
        """The latest work, passed or not."""
        saved = (each.commit for each in reversed(self.rounds) if each.commit)
        return self.merge_commit or next(saved, None)


@attrs.define
class SessionState:
    started: SessionStarted
    began: float
    ended: SessionEnded | None = None
    until: float | None = None


@attrs.define
class JobState:
    """A job that is under way on another machine."""

    started: JobStarted
    reports: set[str] = attrs.Factory(set)  # those that are in the journal
    spent: Usage = attrs.Factory(Usage)

    @property
    def unspent(self) -> Usage:
        """The most that it may yet spend, or have spent unseen."""
        lease, spent = self.started.lease, self.spent
        tokens = max(0, (lease.tokens or 0) - spent.input_tokens - spent.output_tokens)
        return Usage(tokens, 0, 0, max(0.0, (lease.cost or 0) - (spent.cost_usd or 0)), True)


@attrs.define
class RunState:
    started: RunStarted
    began: float
    repo: str
    sandbox: str
    limits: RunLimits
    head: str
    merges: list[MergeEnded] = attrs.Factory(list)
    merge_numbers: dict[str, int] = attrs.Factory(dict)  # by the head that each merge made
    branch: str | None = None  # the one that was delivered
    tasks: dict[str, TaskState] = attrs.Factory(dict)
    plan: TasksAdded | None = None
    plan_decision: Message | None = None
    plan_said: list[str] = attrs.Factory(list)
    baseline: dict[str, CheckEnded] = attrs.Factory(dict)
    whole: dict[str, Evidence] = attrs.Factory(dict)  # the final gate's, by commit
    grants: dict[str, Grant] = attrs.Factory(dict)  # by pin, from the merged tasks
    final: FinalEnded | None = None
    halted: Halted | None = None
    ended: RunEnded | None = None
    sessions: dict[str, SessionState] = attrs.Factory(dict)
    warnings: dict[str, None] = attrs.Factory(dict)  # an ordered set
    messages: set[str] = attrs.Factory(set)  # the ids that were taken from the inbox
    usage: Usage = attrs.Factory(Usage)
    spend: dict[tuple[str, str], Usage] = attrs.Factory(dict)  # by session and model
    reserved: dict[str, tuple[str, str, Usage]] = attrs.Factory(dict)
    jobs: dict[str, JobState] = attrs.Factory(dict)
    resumed: bool = False
    seq: int = 0
    now: float = 0.0  # of the latest event
    elapsed: float = 0.0  # while an engine was running it

    @property
    def id(self) -> str:
        return self.started.run

    @property
    def title(self) -> str:
        """One line that names the whole change."""
        return one_line(self.started.title or title_of_prompt(self.started.goal))

    @property
    def code(self) -> Code | None:
        """Why the run ended without passing. A journal of the first release has no codes."""
        return self.ended.code if self.ended else None

    @property
    def has_begun(self) -> bool:
        """Until then a fault refuses the run, and its folder is removed."""
        return bool(self.resumed or self.sessions or self.plan)

    @property
    def delivered(self) -> str | None:
        """The head, once anything has passed in this run."""
        return self.head if self.merges or self.final_gate_passed else None

    @property
    def merged_tasks(self) -> list[TaskState]:
        """The tasks in the delivery, in the order of their merges."""
        earlier = self.started.parent.merged if self.started.parent else ()
        inherited = [n for n in earlier if n in self.tasks and self.tasks[n].inherited]
        own = [name for merge in self.merges for name in merge.commits]
        return [self.tasks[name] for name in (*inherited, *own)]

    @property
    def chain_branch(self) -> str | None:
        """The branch that a revision moves: that of the chain's first run."""
        return self.started.branch if self.started.parent else self.branch or self.started.branch

    @property
    def chain_usage(self) -> Usage:
        """With that of the runs before it. A request that was never settled counts in full."""
        earlier = self.started.parent.usage if self.started.parent else Usage()
        return sum((usage for _, _, usage in self.reserved.values()), earlier + self.usage)

    @property
    def revisions(self) -> tuple[str, ...]:
        return self.started.parent.revisions if self.started.parent else ()

    @property
    def open_revisions(self) -> tuple[str, ...]:
        """Those that no merged task has answered."""
        parent, task = self.started.parent, self.repair
        return parent.open_revisions if parent and not (task and task.merged) else ()

    @property
    def has_conflicts(self) -> bool:
        """Whether a merge that the revision began with has yet to be resolved."""
        parent, task = self.started.parent, self.tasks.get(CONFLICTS) or self.repair
        return parent is not None and parent.has_conflicts and not (task and task.merged)

    def is_listed(self, task: TaskState) -> bool:
        """Whether the task is the mission's or the plan's, and not the engine's own."""
        return task.kind != "repair" and not (self.started.parent and task.id == CONFLICTS)

    @property
    def listed_tasks(self) -> list[TaskState]:
        return [task for task in self.tasks.values() if self.is_listed(task)]

    @property
    def final_gate_passed(self) -> bool:
        """Whether every step passed on the head. Its waivers may yet need a person."""
        final = self.final
        return final is not None and final.commit == self.head and final.status == "passed"

    @property
    def plan_held(self) -> bool:
        """Whether the plan needs an approval that it does not have."""
        approved = self.plan_decision is not None and self.plan_decision.kind == "approve"
        return self.plan is not None and self.plan.held and not approved

    @property
    def mode(self) -> RunMode:
        if self.started.launch.review:
            return "review"
        return "multi" if len(self.tasks) > 1 else "single"

    @property
    def is_review(self) -> bool:
        return self.mode == "review"

    @property
    def repair(self) -> TaskState | None:
        """The engine's own last task, once it has added one."""
        task = next(reversed(self.tasks.values()), None)
        return task if task and task.kind == "repair" else None

    @property
    def has_repair(self) -> bool:
        return self.repair is not None

    @property
    def whole_change_task(self) -> TaskState | None:
        """The task whose own gate is the final one: the sole task, or the repair."""
        first = next(iter(self.tasks.values()), None)
        return first if first and first.kind == "sole" else self.repair

    def addressee(self, name: str | None) -> TaskState | None:
        """The task that a person means. While the plan is held, `plan` is no task's name."""
        return None if name == PLAN and self.plan_held else self.tasks.get(name or "")

    def standing(self, *, live: bool) -> tuple[Literal[Status, "running"], str]:
        """The status and its reason. `live` is whether an engine holds the run's folder."""
        if self.ended:
            return self.ended.status, self.ended.reason
        return ("running", "") if live else ("interrupted", "its engine died")

    def lease(self, share: float) -> Lease:
        """A share of what is neither spent nor leased."""
        used = sum((job.unspent for job in self.jobs.values()), self.usage)
        cost, tokens = self.limits.cost, self.limits.tokens
        if cost is not None:
            cost = max(0.0, cost - (used.cost_usd or 0)) * share
        if tokens is not None:
            tokens = int(max(0, tokens - used.input_tokens - used.output_tokens) * share)
        return Lease(share=share, cost=cost, tokens=tokens)
