"""The fold and `proves` are the last guards against a false pass. Whole runs cannot reach them."""

import copy
from typing import get_args

import attrs
import pytest

from engine.journal import events as e
from engine.journal.fold import FREE_RETURNS, TRANSITIONS, IllegalEvent, begin, fold
from engine.journal.grants import grants_for, waivers_to_approve
from engine.journal.outcome import (
    EXIT_CODES,
    Conclusion,
    conclusion,
    head_is_proven,
    is_done,
    proves,
)
from engine.journal.state import Evidence, Phase
from workers import Usage

LIMITS = e.RunLimits(cost=None, tokens=None, time=60, parallel=1, attempts=3)
PIECES = ("rules", "mission check", "own check", "verdict", "step")
SPOILED = {
    "rules": {"faults": ("broken",)},
    "mission check": {"status": "failed"},
    "own check": {"status": "failed"},
    "verdict": {"verdict": "fail"},
    "step": {"status": "failed"},
}
PASSED_RUN = e.RunEnded(status="passed", exit_code=0, reason="", head="c", branch="b")


def new_run(*tasks, checks=("tests",), judges=("validator",)):
    """The task `a` has a check of its own, unless it is given as an outline."""
    where = {"repo": "r", "plain": False, "base": "base", "origin": "base", "branch": "b"}
    needs = {"checks": checks, "judges": judges, "steps": ("scan",)}
    launch = e.Launch(mission="m", digest="d")
    started = e.RunStarted(
        run="r", goal="g", sandbox="none", limits=LIMITS, launch=launch, **where, **needs
    )
    state = begin(started, 0)
    named = {"a": e.Outline(id="a", checks=("own",)), "b": e.Outline(id="b")}
    play(state, e.TasksAdded(tasks=tuple(named.get(task, task) for task in tasks)))
    return state


def play(state, *events):
    for event in events:
        fold(state, event, 0)


def assert_refused(state, event):
    before = copy.deepcopy(state)
    with pytest.raises(IllegalEvent):
        fold(state, event, 1)
    assert state == before


def pieces(task, commit):
    """All that a gate records on its way to a pass."""
    about = {"task": task, "commit": commit}
    check = {**about, "stage": "attempt" if task else "final", "status": "passed"}
    judge = {"role": "validator", "judge": "validator", "attempt": 1, "model": None}
    return {
        "rules": e.RulesEnded(**about),
        "mission check": e.CheckEnded(name="tests", **check),
        "own check": e.CheckEnded(name="own", owner="a", **check),
        "verdict": e.Verdict(verdict="pass", summary="", **judge, **about),
        "step": e.StepEnded(step="scan", status="passed", **about),
    }


def spoiled(task, commit, piece, /, **changes):
    found = pieces(task, commit)
    return {**found, piece: attrs.evolve(found[piece], **changes)}.values()


def next_attempt(state, task):
    number = len(state.tasks[task].rounds) + 1
    return e.AttemptStarted(task=task, attempt=number, round=number, onto="base", start="base")


def save(state, task, commit="c"):
    play(state, next_attempt(state, task), e.AttemptSaved(task=task, commit=commit, finished=True))


def passed(task):
    return e.AttemptEnded(task=task, attempt=1, status="passed")


def pass_gate(state, task, commit="c"):
    save(state, task, commit)
    play(state, *pieces(task, commit).values(), passed(task))


def merged(task, commit="c"):
    return e.MergeEnded(head=commit, commits={task: commit})


def deliver(state, task, commit="c"):
    pass_gate(state, task, commit)
    play(state, merged(task, commit))


def two_merged():
    state = new_run("a", "b")
    deliver(state, "a", "first")
    deliver(state, "b")
    return state


def message(kind, task="a", text=""):
    return e.Message(id=kind, kind=kind, task=task, text=text)


def resumed(retry_failed=False):
    return e.RunResumed(repo="r", sandbox="none", limits=LIMITS, retry_failed=retry_failed)


def returned(**fields):
    return e.TaskReturned(task="a", reason="r", feedback="f", code="merge_conflict", **fields)


def needing_approval():
    return new_run(e.Outline(id="a", approve=True))


# Evidence


def test_whole_evidence_passes_a_sole_task_and_the_final_gate():
    sole, several = new_run("a"), two_merged()
    deliver(sole, "a")
    assert conclusion(several).code == "not_gated"
    assert_refused(several, PASSED_RUN)
    play(several, *pieces(None, "c").values())
    for state in (sole, several):
        assert conclusion(state) == Conclusion("passed")
        assert is_done(state)
        play(state, PASSED_RUN)
        assert state.branch == "b"


@pytest.mark.parametrize("piece", PIECES)
@pytest.mark.parametrize("harm", ["missing", "failed"])
def test_each_piece_of_evidence_is_needed(piece, harm):
    def harmed(task):
        if harm == "failed":
            return spoiled(task, "c", piece, **SPOILED[piece])
        return [event for name, event in pieces(task, "c").items() if name != piece]

    for state in (new_run("a"), new_run("a", "b")):
        save(state, "a")
        play(state, *harmed("a"))
        assert_refused(state, passed("a"))
        assert_refused(state, merged("a"))
        assert_refused(state, e.TaskEnded(task="a", status="passed"))
    state = two_merged()
    play(state, *harmed(None))
    assert_refused(state, PASSED_RUN)


@pytest.mark.parametrize("status", ["unverified", "budget", "paused", "interrupted"])
def test_a_step_that_did_not_finish_is_no_pass(status):
    state = two_merged()
    play(state, *spoiled(None, "c", "step", status=status))
    assert_refused(state, PASSED_RUN)


@pytest.mark.parametrize("other", ["b", "d"])
@pytest.mark.parametrize("piece", [None, *PIECES])
def test_evidence_about_another_commit_proves_nothing(piece, other):
    events = spoiled(None, "c", piece, commit=other) if piece else pieces(None, "c").values()
    rules, check, own, verdict, step = events
    checks = {(None, "tests"): check, ("a", "own"): own}
    evidence = Evidence(rules, checks, verdicts={"validator": verdict}, steps={"scan": step})
    state = new_run("a")
    assert proves(state, evidence, "c", state.tasks.values(), excuses=False) == (piece is None)


@pytest.mark.parametrize("other", ["b", "d"])
def test_evidence_is_only_taken_about_the_open_attempt(other):
    state = new_run("a")
    assert_refused(state, pieces("a", "c")["rules"])
    save(state, "a")
    for event in pieces("a", other).values():
        assert_refused(state, event)
    assert_refused(state, e.AttemptSaved(task="a", commit=other, finished=True))
    play(state, e.AttemptEnded(task="a", attempt=1, status="failed"))
    assert_refused(state, pieces("a", "c")["rules"])


def test_a_head_that_is_not_the_gated_commit_is_not_proven():
    state = new_run("a")
    pass_gate(state, "a")
    assert not head_is_proven(state)
    play(state, merged("a", "other"))
    assert_refused(state, PASSED_RUN)


@pytest.mark.parametrize("stage", ["base", "merge"])
def test_a_check_outside_the_gate_is_no_evidence(stage):
    state = two_merged()
    play(state, *spoiled(None, "c", "mission check", stage=stage))
    assert_refused(state, PASSED_RUN)


def test_only_one_task_among_several_is_excused_and_only_a_check_of_the_missions():
    def gated(piece, *tasks):
        state = new_run(*tasks)
        save(state, "a")
        play(state, *spoiled("a", "c", piece, status="excused"))
        return state

    assert_refused(gated("mission check", "a"), passed("a"))
    assert_refused(gated("own check", "a", "b"), passed("a"))
    state = gated("mission check", "a", "b")
    play(state, passed("a"))
    assert state.tasks["a"].phase == "ready"


def test_the_final_gate_accepts_no_excused_check():
    state = two_merged()
    play(state, *spoiled(None, "c", "mission check", status="excused"))
    assert_refused(state, PASSED_RUN)


def test_a_repair_answers_for_the_checks_of_every_task():
    state = two_merged()
    play(state, e.FinalEnded(commit="c", status="failed", code="check_failed", reason="no"))
    assert conclusion(state) == Conclusion("failed", "check_failed", "the whole change: no")
    play(state, e.TasksAdded(tasks=(e.Outline(id="repair"),)))
    assert [task.kind for task in state.tasks.values()] == ["plain", "plain", "repair"]
    assert_refused(state, e.TasksAdded(tasks=(e.Outline(id="more"),)))
    careless = copy.deepcopy(state)
    deliver(state, "repair", "d")
    assert conclusion(state).status == "passed"
    save(careless, "repair", "d")
    play(careless, *spoiled("repair", "d", "own check", status="failed"))
    play(careless, passed("repair"), merged("repair", "d"))
    assert_refused(careless, PASSED_RUN)


def test_a_gate_with_no_check_and_no_judge_proves_only_a_part():
    sole, several = (new_run(*tasks, checks=(), judges=()) for tasks in (["b"], ["a", "b"]))
    save(sole, "b")
    play(sole, *pieces("b", "c").values())
    assert_refused(sole, passed("b"))
    for state in (several, new_run("b", checks=()), new_run("b", judges=())):
        pass_gate(state, "b")
        assert state.tasks["b"].phase == "ready"


@pytest.mark.parametrize("task", ["a", None])
def test_a_second_verdict_is_refused(task):
    state = new_run("a")
    save(state, "a")
    verdict = pieces(task, "c")["verdict"]
    play(state, attrs.evolve(verdict, verdict="fail"))
    assert_refused(state, verdict)


# Phases


def test_the_table_has_every_phase_and_only_a_ready_task_merges():
    assert set(TRANSITIONS) == set(get_args(Phase))
    assert [phase for phase, moves in TRANSITIONS.items() if "merged" in moves] == ["ready"]


def test_a_merge_needs_its_approval():
    state = needing_approval()
    task = state.tasks["a"]
    pass_gate(state, "a")
    for event, phase in [
        (message("say"), "gated"),
        (e.ApprovalRequested(task="a"), "held"),
        (e.TaskEnded(task="a", status="paused"), "held"),
        (resumed(), "held"),
        (e.TaskEnded(task="a", status="interrupted"), "gated"),
    ]:
        play(state, event)
        assert task.phase == phase
        assert_refused(state, merged("a"))
    play(state, message("approve"), e.ApprovalRequested(task="a"), merged("a"))
    assert (task.phase, task.status, task.merge_number) == ("merged", "passed", 1)


@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize(
    ("first", "second", "phase"),
    [("approve", "reject", "ready"), ("reject", "approve", "rejected")],
)
def test_the_first_answer_counts_whenever_it_comes(early, first, second, phase):
    state, answers = needing_approval(), [message(first), message(second)]
    if early:
        play(state, *answers)
    pass_gate(state, "a")
    if not early:
        play(state, *answers)
    assert state.tasks["a"].phase == phase


def test_a_task_that_is_sent_back_needs_a_new_gate_and_a_new_approval():
    state = needing_approval()
    play(state, message("approve"))
    pass_gate(state, "a")
    play(state, returned(broke="b"), next_attempt(state, "a"))
    assert (state.tasks["a"].phase, state.tasks["a"].broke) == ("returned", ["b"])
    assert_refused(state, merged("a"))
    assert_refused(state, passed("a"))
    pass_gate(state, "a", "d")
    assert_refused(state, merged("a", "d"))


def test_only_the_first_returns_use_no_attempt():
    state, used = new_run("a"), []
    for _ in range(FREE_RETURNS + 2):
        pass_gate(state, "a")
        play(state, returned())
        used.append(state.tasks["a"].attempts)
    assert used == [0, 0, 0, 1, 2]


def test_events_out_of_order_change_nothing():
    state = new_run("a", "b")
    pass_gate(state, "a")
    for event in [
        e.MergeEnded(head="c", commits={"a": "c", "b": "c"}),
        merged("nobody"),
        next_attempt(state, "a"),
        attrs.evolve(next_attempt(state, "b"), round=0),
        attrs.evolve(next_attempt(state, "b"), round=2),
        e.ApprovalRequested(task="b"),
        e.TasksAdded(tasks=(e.Outline(id="b"),)),
    ]:
        assert_refused(state, event)
    play(state, merged("a"))
    for event in (merged("a"), returned(), e.TaskStarted(task="a")):
        assert_refused(state, event)
    assert_refused(state, e.TaskEnded(task="a", status="failed"))


def test_a_task_that_gave_up_goes_on_only_with_a_retry():
    state = new_run("a")
    task = state.tasks["a"]
    save(state, "a")
    play(state, e.AttemptEnded(task="a", attempt=1, status="failed", code="stuck", final=True))
    play(state, e.TaskEnded(task="a", status="failed"), resumed())
    assert (task.phase, task.status, task.attempt_code) == ("given_up", "failed", "stuck")
    assert_refused(state, next_attempt(state, "a"))
    play(state, resumed(retry_failed=True))
    assert (task.phase, task.status, task.forgiven, task.returns) == ("returned", "pending", 1, 0)


def test_a_retry_lifts_a_rejection_and_touches_no_other_task():
    state = new_run(e.Outline(id="a", approve=True), "b")
    deliver(state, "b")
    play(state, message("reject", text="Too long."), e.TaskEnded(task="a", status="failed"))
    play(state, resumed(retry_failed=True))
    assert state.tasks["a"].decision is None
    assert state.tasks["a"].feedback.endswith("Too long.")
    assert (state.tasks["b"].phase, state.tasks["b"].status) == ("merged", "passed")


@pytest.mark.parametrize(("first", "kept"), [("approve", True), ("reject", False)])
def test_a_plans_first_answer_counts_and_a_retry_lifts_only_a_rejection(first, kept):
    state, answer = new_run("a"), message(first, "plan")
    play(state, message("cancel", None), message("say", "plan", "Be brief."), answer)
    play(state, message("approve", "plan", "again"), resumed())
    assert (state.plan_decision, state.plan_said) == (answer, ["Be brief."])
    play(state, resumed(retry_failed=True))
    assert (state.plan_decision == answer) == kept


# The run


def test_the_gravest_ending_gives_the_run_its_status_and_code():
    state = new_run(*(e.Outline(id=name) for name in "vwxyz"))
    play(state, e.TaskEnded(task="v", status="skipped", code="need_not_met", because="paused"))
    for name, status, code in [
        ("w", "paused", "awaiting_approval"),
        ("x", "unverified", "no_verdict"),
        ("y", "budget", "spend_limit"),
        ("z", "failed", "check_failed"),
    ]:
        play(state, e.TaskEnded(task=name, status=status, code=code, reason="why"))
        if name in "yz":  # Until then an untried task makes it unverified.
            assert conclusion(state) == Conclusion(status, code, f"{name}: why")
    play(state, e.Halted(status="interrupted", code="signal", reason="stopped"))
    assert conclusion(state) == Conclusion("interrupted", "signal", "stopped")


@pytest.mark.parametrize(
    ("optional", "status", "expected"),
    [(True, "failed", "passed"), (True, "paused", "paused"), (False, "failed", "failed")],
)
def test_only_an_optional_task_is_left_out_and_only_if_another_passed(optional, status, expected):
    state = new_run("a", e.Outline(id="b", optional=optional))
    alone = new_run(e.Outline(id="b", optional=optional))
    deliver(state, "a")
    play(state, *pieces(None, "c").values())
    assert not is_done(state)
    for each in (state, alone):
        play(each, e.TaskEnded(task="b", status=status))
    assert conclusion(state).status == expected
    assert is_done(state) == (expected == "passed")
    assert conclusion(alone).status == status


@pytest.mark.parametrize(("status", "kept"), [("failed", True), ("unverified", False)])
def test_a_resume_asks_the_final_gate_again_unless_it_failed(status, kept):
    state = two_merged()
    play(state, e.FinalEnded(commit="c", status=status), resumed())
    assert (state.final is not None) == kept


def test_what_may_have_been_spent_is_counted_once():
    state, lease = new_run("a"), e.Lease(share=1, cost=None, tokens=None)
    request = {"session": "s", "model": "m"}
    play(
        state,
        e.BudgetReserved(id="settled", usage=Usage(5000), **request),
        e.BudgetSettled(id="settled", usage=Usage(1), **request),
        e.BudgetReserved(id="open", usage=Usage(20), **request),
        e.JobStarted(id="lost", lease=lease),
        e.JobEnded(id="lost", forfeit=Usage(300)),
        resumed(),
        resumed(),
    )
    assert state.usage.input_tokens == 321
    assert state.spend["s", "m"].input_tokens == 21


def test_time_between_two_engines_is_not_the_runs():
    state = new_run("a")
    for event, at in [(e.Alive(), 3), (resumed(), 100), (e.Alive(), 99), (e.Alive(), 104)]:
        fold(state, event, at)
    assert (state.elapsed, state.seq) == (8, 6)


def test_the_exit_codes_are_those_of_the_manual():
    statuses = ("passed", "failed", "unverified", "budget", "paused", "interrupted")
    assert [EXIT_CODES[status] for status in statuses] == [0, 1, 3, 4, 5, 130]


def test_a_sole_task_is_judged_by_its_latest_attempt():
    state = new_run("a")
    save(state, "a", "first")
    play(state, e.AttemptEnded(task="a", attempt=1, status="failed"))
    deliver(state, "a")
    assert head_is_proven(state)


@pytest.mark.parametrize(
    ("commit", "status", "expected"),
    [("c", "unverified", "unverified"), ("c", "passed", "passed"), ("b", "failed", "passed")],
)
def test_the_final_gates_ending_counts_for_its_own_commit(commit, status, expected):
    state = two_merged()
    play(state, *pieces(None, "c").values(), e.FinalEnded(commit=commit, status=status))
    assert conclusion(state).status == expected


def test_a_run_names_each_task_that_failed_and_none_that_was_skipped():
    state = new_run(*(e.Outline(id=name) for name in "xyz"))
    play(
        state,
        e.TaskEnded(task="x", status="skipped", code="need_not_met", because="failed"),
        e.TaskEnded(task="y", status="failed", code="stuck", reason="first"),
        e.TaskEnded(task="z", status="failed", code="rejected", reason="second"),
    )
    assert conclusion(state) == Conclusion("failed", "stuck", "y: first; z: second")


def test_a_resumed_run_has_begun_so_that_no_refusal_removes_its_folder():
    state = begin(new_run("a").started, 0)
    assert not state.has_begun
    play(state, resumed())
    assert state.has_begun


# Waivers


def gate_with_waivers(state, commit, *pins):
    granted = grants_for(state, state.tasks["a"])
    about = {"check": "tests", "kind": "test", "files": (), "new_test": "gone", "output": ""}
    waivers = tuple(
        e.Waiver(name=pin, pins=(pin,), already_granted=pin in granted, **about) for pin in pins
    )
    found = e.WaiversFound(task="a", commit=commit, waivers=waivers, granted_by="approve")
    save(state, "a", commit)
    play(state, found, *pieces("a", commit).values(), passed("a"))
    return [waiver.name for waiver in waivers_to_approve(state, state.tasks["a"])]


def test_a_tasks_own_grant_outlasts_a_return_but_not_a_rejection():
    state = new_run("a", "b")
    assert gate_with_waivers(state, "c1", "p") == ["p"]
    play(state, attrs.evolve(message("approve"), pins=("p",)), returned())
    assert not grants_for(state, state.tasks["b"])  # it has not merged

    assert gate_with_waivers(state, "c2", "p") == []
    play(state, returned())
    assert gate_with_waivers(state, "c3", "p", "q") == ["q"]
    play(state, message("reject"), e.TaskEnded(task="a", status="failed"), resumed(True))
    assert gate_with_waivers(state, "c4", "p") == ["p"]
