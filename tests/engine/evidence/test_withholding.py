"""The parts that keep a held-out check's files in, each by itself."""

import attrs
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from engine.checks.result import failure_in
from engine.checks.run import CheckRun
from engine.checks.withholding import stripped
from engine.preflight.holdouts import ensure_can_hold_out
from engine.runners import TestResult
from engine.workspace.turns import Turns
from missions import Check, Command, MissionError, parse_mission
from sandbox import choose_sandbox


def run_of(exit_code, *failed, **fields):
    tests = {name: TestResult(name, "failed", "SECRET") for name in failed}
    return CheckRun(exit_code=exit_code, tests=tests, **fields)


def test_only_the_names_of_the_base_are_left_and_in_its_order():
    on_base = stripped(run_of(1, "a", "b", "new.py (could not be loaded)"), None)
    names = ["SECRET", "b", "a", "a (subtest SECRET)", "new.py::SECRET"]
    names += ["SECRET (could not be loaded)", "SECRET (subtest 1)"]
    run = run_of(77, *names, output="SECRET", report_problem="SECRET", unread=["SECRET"])
    left = stripped(run, on_base)
    assert "SECRET" not in repr(left)
    assert (list(left.tests)[:2], len(left.failed), left.exit_code) == (["a", "b"], len(names), 2)
    assert left == stripped(run, on_base)


@pytest.mark.parametrize("base_code", [0, 1, 2, 5])
@pytest.mark.parametrize("code", [0, 1, 2, 5, 77])
def test_stripping_an_exit_code_changes_no_verdict(base_code, code):
    check = Check(run=Command("true"), allow_preexisting=True)
    on_base, run = run_of(base_code, "a", "b"), run_of(code, "a")
    left_of_base = stripped(on_base, None)
    after = failure_in(check, stripped(run, left_of_base), left_of_base)
    assert (after is None) == (failure_in(check, run, on_base) is None)


def test_a_task_that_is_alone_overlaps_with_no_other():
    turns, order = Turns(), []

    async def alone():
        async with turns.alone(), turns.shared():
            order.append("alone")
            await trio.lowlevel.checkpoint()
            await trio.lowlevel.checkpoint()
            order.append("alone no more")

    async def main():
        async with trio.open_nursery() as nursery:
            async with turns.shared():
                nursery.start_soon(alone)
                await wait_all_tasks_blocked()
                order.append("first")
            while "alone" not in order:
                await trio.lowlevel.checkpoint()
            async with turns.shared():
                order.append("last")

    trio.run(main)
    assert order == ["first", "alone", "alone no more", "last"]


def test_landlock_on_a_shared_network_is_refused():
    mission = parse_mission(b"goal: Go.\nchecks: [{run: 'true', holdout: x}]", "mission.yaml")
    sandbox = attrs.evolve(trio.run(choose_sandbox, "none"), kind="landlock", confines=True)
    ensure_can_hold_out(mission, attrs.evolve(sandbox, private_network=True), is_remote=False)
    with pytest.raises(MissionError):
        ensure_can_hold_out(mission, sandbox, is_remote=False)
