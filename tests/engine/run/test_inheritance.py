"""What a revision takes from a parent's state."""

import attrs
import pytest

from engine.journal.events import Message
from engine.journal.fold import begin, fold
from engine.journal.parent import Parent
from engine.journal.rulings import Grant
from engine.revision.inheritance import grants_of, is_plan_approved, said_to_planner
from missions import parse_mission
from tests.engine.run.test_fold import new_run
from workers import Usage


@pytest.mark.parametrize("approved", [False, True])
def test_a_revision_that_stops_early_does_not_approve_its_parents_plan(approved):
    parent = Parent(run="first", commit="c", head="c", usage=Usage(), plan_approved=approved)
    stopped = begin(attrs.evolve(new_run().started, parent=parent), 0)
    assert is_plan_approved(stopped) is approved


@pytest.mark.parametrize(("decision", "is_passed_on"), [("reject", True), ("approve", False)])
def test_a_revisions_planner_hears_what_the_parents_was_told(decision, is_passed_on):
    first = begin(new_run().started, 0)
    fold(first, Message(task="plan", id="1", kind="say", text="Keep the API."), 0)
    fold(first, Message(task="plan", id="2", kind=decision, text="Two tasks are enough."), 0)
    said = said_to_planner(first)
    parent = Parent(run="first", commit="c", head="c", usage=Usage(), plan_said=said)
    heard = " ".join(begin(attrs.evolve(first.started, parent=parent), 0).plan_said)
    assert ("Keep the API." in heard, "Two tasks" in heard) == (True, is_passed_on)


@pytest.mark.parametrize(("rule", "holds"), [("approve", True), ("never", False)])
def test_a_grant_holds_only_under_a_mission_that_allows_waivers(rule, holds):
    state = new_run()
    state.grants["pin"] = Grant("main", ())
    text = f"{{goal: g, checks: [make], tests: {{waivers: {rule}}}}}"
    assert ("pin" in grants_of(state, parse_mission(text.encode(), "mission.yaml"))) is holds
