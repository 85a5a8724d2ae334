"""What a revision takes from a parent's state."""

import attrs
import pytest

from engine.journal.fold import begin
from engine.journal.parent import Parent
from engine.journal.rulings import Grant
from engine.revision.inheritance import grants_of, is_plan_approved
from missions import parse_mission
from tests.engine.run.test_fold import new_run
from workers import Usage


@pytest.mark.parametrize("approved", [False, True])
def test_a_revision_that_stops_early_does_not_approve_its_parents_plan(approved):
    parent = Parent(run="first", commit="c", head="c", usage=Usage(), plan_approved=approved)
    stopped = begin(attrs.evolve(new_run().started, parent=parent), 0)
    assert is_plan_approved(stopped) is approved


@pytest.mark.parametrize(("rule", "holds"), [("approve", True), ("never", False)])
def test_a_grant_holds_only_under_a_mission_that_allows_waivers(rule, holds):
    state = new_run()
    state.grants["pin"] = Grant("main", ())
    text = f"{{goal: g, checks: [make], tests: {{waivers: {rule}}}}}"
    assert ("pin" in grants_of(state, parse_mission(text.encode(), "mission.yaml"))) is holds
