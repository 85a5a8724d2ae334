"""The real scheduler and fold on random graphs, with random outcomes in place of real work."""

import copy
import random
from contextlib import suppress
from types import SimpleNamespace

import attrs
import pytest
import trio
import trio.testing
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.errors import Trouble
from engine.journal import events as e
from engine.journal.failures import Failure
from engine.journal.fold import IllegalEvent, begin, fold
from engine.journal.grants import grants_for, pins_of, waivers_of_task, waivers_to_approve
from engine.journal.outcome import conclusion
from engine.run.active_run import Answers
from engine.run.scheduler import Scheduler

CHECKS, JUDGES = ("tests", "lint"), ("validator", "confirmer")


@st.composite
def graphs(draw):
    tasks, names = [], []
    for number in range(draw(st.integers(1, 7))):
        name, width = f"t{number}", draw(st.sampled_from([0, 0, 0, 3]))
        shared = {
            "needs": tuple(draw(st.sets(st.sampled_from(names), max_size=2))) if names else (),
            "optional": draw(st.booleans()),
            "approve": draw(st.integers(0, 4)) == 0,
            "checks": draw(st.sampled_from([(), ("own",)])),
            "group": name if width else None,
        }
        for each in [f"{name}[{n}]" for n in range(width)] or [name]:
            lock = draw(st.sampled_from([None, None, "x", "y"]))
            tasks.append(e.Outline(id=each, lock=lock, **shared))
        names.append(name)
    return tuple(draw(st.permutations(tasks)))


def new_state(tasks, parallel=1):
    limits = e.RunLimits(cost=None, tokens=None, time=60, parallel=parallel, attempts=2)
    where = {"repo": "r", "plain": False, "base": "base", "origin": "base", "branch": "b"}
    launch = e.Launch(mission="m", digest="d")
    started = e.RunStarted(
        run="r",
        goal="g",
        sandbox="none",
        limits=limits,
        checks=CHECKS,
        judges=JUDGES,
        launch=launch,
        **where,
    )
    state = begin(started, 0)
    fold(state, e.TasksAdded(tasks=tasks), 0)
    return state


def evidence(task, commit, owners):
    """All that a gate records on its way to a pass."""
    about = {"task": task, "commit": commit}
    checks = [(None, name) for name in CHECKS] + [(o.id, name) for o in owners for name in o.checks]
    stage = "attempt" if task else "final"
    return [
        e.RulesEnded(**about),
        *(e.CheckEnded(name=n, owner=o, stage=stage, status="passed", **about) for o, n in checks),
        *(
            e.Verdict(role=j, judge=j, attempt=1, model=None, verdict="pass", summary="", **about)
            for j in JUDGES
        ),
    ]


def waiver(*pins, **keys):
    about = {"check": "tests", "kind": "test", "files": (), "new_test": "gone", "output": ""}
    return e.Waiver(id="".join(pins), name="t", pins=pins, **about, **keys)


CODES = {"failed": "check_failed", "unverified": "no_verdict", "budget": "spend_limit"}


class World:
    """Stands where workers, gates, git and the journal's file would be."""

    def __init__(self, tasks, parallel, seed):
        self.state, self.dice = new_state(tasks, parallel), random.Random(seed)
        self.tasks = {task.id: task for task in tasks}
        self.recorder, self.store, self.answers = self, self, Answers()
        self.approved = set()  # the pins that a person was shown, and approved
        self.kind, self.working, self.lock_holders = False, set(), {}

    async def post(self, event):
        await trio.lowlevel.checkpoint()
        fold(self.state, event, 0)
        if isinstance(event, e.TaskEnded):
            self.lock_holders = {k: v for k, v in self.lock_holders.items() if v != event.task}

    async def record(self, *events):
        for event in events:
            await self.post(event)

    async def changes(self, old, new):
        return [SimpleNamespace(path=self.dice.choice("ab"))]

    def roll(self, *outcomes):
        return outcomes[0] if self.kind else self.dice.choice(outcomes)

    async def run_task(self, run, task):
        state, name = self.state.tasks[task.id], task.id
        needed = [t for t in self.state.tasks.values() if {t.id, t.outline.group} & set(task.needs)]
        assert all(other.merged for other in needed)
        assert task.lock is None or self.lock_holders.setdefault(task.lock, name) == name
        assert name not in self.working
        self.working.add(name)
        assert len(self.working) <= self.state.limits.parallel
        await trio.sleep(self.dice.random())
        self.working.remove(name)
        if state.gate_passed:
            return None
        outcome = self.roll(
            "passed", "passed", "passed", "failed", "unverified", "budget", "trouble"
        )
        if outcome == "trouble":
            raise Trouble("the disk is full")
        if outcome in ("passed", "failed"):
            number = len(state.rounds) + 1
            commit, head = f"{name}/{number}", self.state.head
            await self.record(
                e.AttemptStarted(task=name, attempt=1, round=number, onto=head, start=head)
            )
            await self.record(e.AttemptSaved(task=name, commit=commit, finished=True))
            for event in evidence(name, commit, [task]) if outcome == "passed" else ():
                await self.record(event)
            if pins := self.dice.choice(["", "", "", "p", "q", "pq"]):
                granted = grants_for(self.state, state)
                found = tuple(waiver(pin, already_granted=pin in granted) for pin in pins)
                await self.record(
                    e.WaiversFound(task=name, commit=commit, waivers=found, granted_by="approve")
                )
            await self.record(e.AttemptEnded(task=name, attempt=1, status=outcome))
        return Failure(CODES[outcome], "") if outcome in CODES else None

    async def merge_batch(self, run, batch):
        await trio.sleep(self.dice.random())
        for candidate in batch[: (cut := self.dice.randint(1, len(batch)))]:
            outcome = self.roll("merged", "merged", "merged", "conflict", "broken", "trouble")
            if outcome == "trouble":
                raise Trouble("the disk is full")
            event = e.MergeEnded(head=candidate.commit, commits={candidate.task: candidate.commit})
            if outcome != "merged":
                conflicts = tuple(candidate.paths) if outcome == "conflict" else ()
                event = e.TaskReturned(
                    task=candidate.task, reason="", feedback="", conflicts=conflicts
                )
            await self.record(event)
        return batch[cut:]

    async def approve_what_is_held(self):
        held = [task for task in self.state.tasks.values() if task.held]
        for task in held:
            pins = pins_of(waivers_to_approve(self.state, task))
            self.approved |= pins
            await self.record(e.Message(id="m", kind="approve", task=task.id, pins=tuple(pins)))
        return bool(held)

    async def one_engine(self):
        self.lock_holders.clear()
        with trio.fail_after(10_000):  # simulated seconds
            await Scheduler(self, self.run_task, self.merge_batch).run()


@settings(max_examples=150)
@given(graphs(), st.integers(1, 4), st.integers())
def test_any_run_ends_and_passes_only_with_its_evidence(tasks, parallel, seed):
    world = World(tasks, parallel, seed)
    state = world.state

    async def first_then_kindly():
        await world.one_engine()
        held_locks = {task.outline.lock for task in state.tasks.values() if task.held}
        for task in state.tasks.values():
            assert task.status != "running"
            assert task.status != "pending" or held_locks - {None}
            assert (task.status == "passed") == task.merged
            assert task.code or task.status in ("passed", "pending")
            assert not (task.merged and task.outline.approve)
            assert not (task.merged and task.evidence.waivers)
        if len(tasks) > 1:
            assert conclusion(state).status != "passed"  # no final gate has run

        world.kind = True
        for task in tasks:
            await world.record(e.Message(id=task.id, kind="approve", task=task.id))
        resumed = e.RunResumed(repo="r", sandbox="none", limits=state.limits, retry_failed=True)
        await world.record(resumed)
        for task in tasks:  # a retry asks anew
            await world.record(e.Message(id=task.id + "!", kind="approve", task=task.id))
        await world.one_engine()
        assert not state.grants  # none of those approvals had seen a waiver
        while await world.approve_what_is_held():
            await world.record(resumed)
            await world.one_engine()

    trio.run(first_then_kindly, clock=trio.testing.MockClock(autojump_threshold=0))
    assert {task.status for task in state.tasks.values()} == {"passed"}
    found = [task.evidence.waivers for task in state.tasks.values() if task.evidence.waivers]
    assert pins_of(w for each in found for w in each.waivers) == set(state.grants) <= world.approved
    for event in evidence(None, state.head, tasks) if len(tasks) > 1 else ():
        assert conclusion(state).status == "unverified"
        fold(state, event, 0)
    assert conclusion(state).status == "passed"


SPOILED = {
    e.RulesEnded: {"faults": ("broken",)},
    e.CheckEnded: {"status": "failed"},
    e.Verdict: {"verdict": "fail"},
}


@given(st.data())
def test_no_piece_of_evidence_can_be_missing_bad_or_about_another_commit(data):
    task = e.Outline(id="main", checks=("own",))
    state, events = new_state((task,)), evidence("main", "c", [task])
    fold(state, e.AttemptStarted(task="main", attempt=1, round=1, onto="base", start="base"), 0)
    fold(state, e.AttemptSaved(task="main", commit="c", finished=True), 0)
    victim = events.pop(data.draw(st.integers(0, len(events) - 1)))
    for event in data.draw(st.permutations(events)):
        fold(state, event, 0)
    harm = data.draw(st.sampled_from(["missing", "bad", "elsewhere"]))
    if harm == "bad":
        fold(state, attrs.evolve(victim, **SPOILED[type(victim)]), 0)

    refused = [
        e.AttemptEnded(task="main", attempt=1, status="passed"),
        e.MergeEnded(head="c", commits={"main": "c"}),
        e.TaskEnded(task="main", status="passed"),
        e.RunEnded(status="passed", exit_code=0, reason="", head="c", branch="b"),
    ]
    if harm == "elsewhere":
        refused.insert(0, attrs.evolve(victim, commit="other"))
    if harm == "bad" and isinstance(victim, e.Verdict):
        refused.insert(0, victim)
    before = copy.deepcopy(state)
    for event in refused:
        with pytest.raises(IllegalEvent):
            fold(state, event, 0)
    assert state == before


PINS = st.sets(st.sampled_from("abc")).map(sorted).map(tuple)


@settings(max_examples=300)
@given(
    st.sampled_from([None, "never", "judges", "approve"]),
    PINS,
    st.booleans(),
    st.tuples(*(st.tuples(PINS, st.booleans()) for _ in JUDGES)),
    st.lists(st.tuples(st.sampled_from(["approve", "reject"]), PINS), max_size=3),
    st.booleans(),
)
def test_a_waiver_merges_only_with_a_grant_of_all_its_text_by_whoever_may_give_it(
    granted_by, pins, claims_a_grant, rulings, answers, has_approve
):
    state = new_state((e.Outline(id="main", approve=has_approve),))
    asked = waiver(*pins, already_granted=claims_a_grant)
    *others, first, second = evidence("main", "c", [])
    verdicts = [
        attrs.evolve(verdict, waivers=(e.WaiverRuling(id=asked.id, granted=yes, pins=seen),))
        for verdict, (seen, yes) in zip((first, second), rulings, strict=True)
    ]
    for event in (
        e.AttemptStarted(task="main", attempt=1, round=1, onto="base", start="base"),
        e.AttemptSaved(task="main", commit="c", finished=True),
        e.WaiversFound(task="main", commit="c", waivers=(asked,), granted_by=granted_by),
        *others,
        *verdicts,
    ):
        fold(state, event, 0)
    for event in (
        e.AttemptEnded(task="main", attempt=1, status="passed"),
        *(e.Message(id="m", task="main", kind=kind, pins=seen) for kind, seen in answers),
        e.MergeEnded(head="c", commits={"main": "c"}),
    ):
        with suppress(IllegalEvent):
            fold(state, event, 0)

    def covers(seen):
        return bool(pins) and set(pins) <= set(seen)

    if granted_by == "approve":
        heard = [kind for kind, seen in answers if kind == "reject" or covers(seen)]
        is_granted = may_merge = heard[:1] == ["approve"]
    else:
        is_granted = granted_by == "judges" and all(yes and covers(seen) for seen, yes in rulings)
        may_merge = is_granted and (not has_approve or [a[0] for a in answers[:1]] == ["approve"])
    assert (conclusion(state).status == "passed") == may_merge
    assert state.tasks["main"].merged == may_merge
    assert [each.granted for each in waivers_of_task(state, state.tasks["main"])] == [is_granted]
