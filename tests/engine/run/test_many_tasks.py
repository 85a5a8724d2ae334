"""The task graph, the merge queue, the final gate and the planner."""

import json

import pytest

from tests.support.missions import PASS, command, says
from tests.support.model_server import call

pytestmark = pytest.mark.slow


def task(name, script, *checks, **keys):
    return {"id": name, "worker": command(script), "checks": list(checks), **keys}


def waiting_for_all(project, count):
    """A script that holds each first attempt until all have begun, so that they share a base."""
    (meeting := project.root / "meeting").mkdir()
    script = f"""touch "{meeting}/$ENGINE_TASK"
        until [ $(ls {meeting} | wc -l) -ge {count} ]; do sleep .05; done
    """
    return script, {"write": [str(meeting)]}


def test_a_fan_out_delivers_what_passes_and_a_retry_runs_only_the_rest(project):
    names, hard = [f"p{n:02}" for n in range(40)], {"p07", "p20", "p33"}
    project.commit({f"packages/{name}/version": "1\n" for name in names} | {"lockfile": ""})
    (switch := project.root / "switch").mkdir()
    worker = f"""
        case $ENGINE_ITEM in *p07|*p20|*p33) test -e {switch}/on || version=broken;; esac
        echo ${{version:-2}} > $ENGINE_ITEM/version
        {{ grep -v '^[<=>]' lockfile; echo $ENGINE_ITEM; }} | sort -u > new; mv new lockfile
    """
    upgrade = {
        "id": "up",
        "for_each": {"glob": "packages/*"},
        "paths": ["${{ item }}", "lockfile"],
        "checks": ["grep -qx 2 ${{ item }}/version && grep -qx ${{ item }} lockfile"],
    }
    ran = project.run(worker, checks=None, tasks=[upgrade], sandbox={"read": [str(switch)]})

    assert ran.code == 1, ran
    good = [f"packages/{name}" for name in names if name not in hard]
    assert project.changed(ran.branch) == ["lockfile", *(f"{p}/version" for p in good)]
    assert project.git("show", f"{ran.branch}:lockfile").split() == good
    assert {name for name, s in ran.statuses.items() if s != "passed"} == {
        f"up[packages/{n}]" for n in hard
    }
    assert all(ran.tasks[f"up[{p}]"]["attempts"] == 1 for p in good)

    (switch / "on").touch()
    before, branch = len(ran.events()), ran.branch
    resumed = project.resume("--retry-failed")
    assert (resumed.code, resumed.branch) == (0, branch), resumed
    worked = {e["task"] for e in resumed.events()[before:] if e["type"] == "session.started"}
    assert worked == {f"up[packages/{name}]" for name in hard}
    assert len(project.git("show", f"{branch}:lockfile").split()) == 40


@pytest.mark.parametrize("whose", ["mission", "task"])
def test_two_tasks_that_break_each_other_never_pass(project, whose):
    wait, sandbox = waiting_for_all(project, 2)
    apart = "! test -f a -a -f b"
    own = [apart] if whose == "task" else []
    tasks = [task("a", wait + "touch a", *own), task("b", wait + "sleep 1; touch b")]
    ran = project.run(tasks=tasks, checks=["true" if own else apart], sandbox=sandbox)
    assert ran.code == 1, ran
    assert sorted(ran.statuses.values()) == ["failed", "passed"]
    assert len(project.changed(ran.branch)) == 1


def test_a_conflict_goes_back_with_markers_and_uses_no_attempt(project):
    project.commit({"list": "start\n"})
    wait, sandbox = waiting_for_all(project, 2)
    worker = f"""{wait}
        if grep -q '^<<<<<<<' list; then grep -q 'conflicts in: list' && sed -i '/^[<=>]/d' list
        else echo $ENGINE_ITEM >> list; fi
    """
    tasks = [{"id": "t", "for_each": ["a", "b"]}]
    ran = project.run(worker, checks=["true"], tasks=tasks, sandbox=sandbox, limits={"attempts": 1})
    assert ran.code == 0, ran
    assert sorted(project.git("show", f"{ran.branch}:list").split()) == ["a", "b", "start"]
    assert len(ran.events("task.returned")) == 1
    assert [t["attempts"] for t in ran.tasks.values()] == [1, 1]


def test_conflict_markers_that_are_left_in_fail_the_rules(project):
    wait, sandbox = waiting_for_all(project, 2)
    worker = wait + "test -f shared || echo $ENGINE_ITEM > shared"
    ran = project.run(
        worker, checks=["true"], tasks=[{"id": "t", "for_each": ["a", "b"]}], sandbox=sandbox
    )
    assert ran.code == 1, ran
    assert "conflict markers" in ran.result["reason"]
    assert project.git("show", f"{ran.branch}:shared") in ("a\n", "b\n")


def test_a_batch_that_fails_is_halved_until_the_culprit_is_found(project):
    wait, sandbox = waiting_for_all(project, 6)
    # Slow on any merged tree, so that the others gather behind the first merge.
    check = "[ $(ls *.item | wc -l) -lt 2 ] || sleep 1; ! test -f c.item -a -f e.item"
    tasks = [{"id": "t", "for_each": list("abcdef")}]
    ran = project.run(
        wait + "touch $ENGINE_ITEM.item",
        checks=[check],
        tasks=tasks,
        sandbox=sandbox,
        limits={"parallel": 6},
    )
    (failed,) = [name for name, status in ran.statuses.items() if status != "passed"]
    assert failed in ("t[c]", "t[e]"), ran
    assert len(project.changed(ran.branch)) == 5
    assert any("task" not in e for e in ran.events("check.ended") if e["stage"] == "merge")


def test_needs_locks_paths_and_skips(project):
    tasks = [
        task("count", "echo $ENGINE_ITEM >> tally", for_each=["a", "b", "c"], lock="tally"),
        task("total", "wc -l < tally > total", "grep -q 3 total", needs="count"),
        task("stray", "touch mine other", paths="mine"),
        task("after", "touch after", needs="stray"),
        task("last", "touch last", needs=["after", "total"]),
    ]
    ran = project.run(tasks=tasks, checks=["true"])
    assert ran.code == 1, ran
    assert [ran.statuses[n] for n in ("total", "stray", "after", "last")] == [
        "passed",
        "failed",
        "skipped",
        "skipped",
    ]
    assert "outside the task's paths" in ran.tasks["stray"]["reason"]
    assert ran.events("task.returned") == []
    assert project.changed(ran.branch) == ["tally", "total"]


def test_tasks_that_run_one_at_a_time_need_no_check_of_their_merges(project):
    tasks = [{"id": "t", "for_each": {"run": "seq 5"}}]
    ran = project.run("touch $ENGINE_ITEM", checks=["true"], tasks=tasks, limits={"parallel": 1})
    assert len(project.changed(ran.branch)) == 5, ran
    assert "merge" not in {event["stage"] for event in ran.events("check.ended")}


def test_no_more_tasks_run_at_once_than_parallel_allows(project):
    tasks = [{"id": "t", "for_each": {"run": "seq 6"}}]
    ran = project.run(
        "sleep .3; touch $ENGINE_ITEM", checks=["true"], tasks=tasks, limits={"parallel": 2}
    )
    at_once = most = 0
    for event in ran.events():
        at_once += {"attempt.started": 1, "attempt.ended": -1}.get(event["type"], 0)
        most = max(most, at_once)
    assert (ran.code, most) == (0, 2), ran


def test_an_optional_task_is_left_out_unless_nothing_passes_or_it_is_needed(project):
    extra = task("extra", "touch extra", "false", optional=True)
    ran = project.run(tasks=[task("core", "touch core"), extra], checks=["true"])
    assert (ran.code, project.changed(ran.branch)) == (0, ["core"]), ran
    assert project.run(tasks=[extra], checks=["true"]).code == 1
    tasks = [task("core", "touch core"), extra, task("rest", "touch rest", needs="extra")]
    assert project.run(tasks=tasks, checks=["true"]).code == 1


def test_a_task_is_excused_an_old_failure_but_the_whole_is_not(project):
    both = [task("a", "touch a"), task("b", "touch b")]
    ran = project.run(
        'test $ENGINE_TASK = repair && grep -q "test -f c" && touch c',
        tasks=both,
        checks=["test -f a -a -f b && test -f c"],
    )
    assert ran.statuses == {"a": "passed", "b": "passed", "repair": "passed"}, ran
    assert ran.tasks["a"]["checks"][0]["status"] == "excused"
    assert (ran.code, project.changed(ran.branch)) == (0, ["a", "b", "c"])

    ran = project.run("true", tasks=both, checks=["test -f c"])
    assert (ran.code, ran.statuses["repair"]) == (1, "failed"), ran
    assert project.changed(ran.branch) == ["a", "b"]


def test_the_judges_see_the_whole_change_at_the_end(project):
    judge = f"""if [ $ENGINE_TASK = final -o $ENGINE_TASK = repair ]; then
        grep -q 'b/a.*b/b' && {says("fail", "The halves do not meet.")}; else {says("pass")}; fi"""
    both = [task("a", "touch a"), task("b", "touch b")]
    ran = project.run(tasks=both, checks=["true"], roles={"validator": command(judge)})
    assert (ran.code, ran.statuses) == (1, {"a": "passed", "b": "passed", "repair": "failed"}), ran
    assert "The halves do not meet." in ran.result["final"]["reason"]
    assert project.resume().code == 1


def test_a_test_that_one_task_may_change_stays_changed_for_the_next(project):
    project.commit({"value": "1\n", "tests/check.sh": "grep -q 1 value\n"})
    tasks = [
        task("change", "sed -i s/1/2/ value tests/check.sh", tests={"may_change": True}),
        task("next", "touch next", needs="change"),
        task("cheat", "echo 3 > value; echo true > tests/check.sh", needs="next", optional=True),
    ]
    ran = project.run(tasks=tasks, checks=["sh tests/check.sh"])
    assert ran.statuses == {"change": "passed", "next": "passed", "cheat": "failed"}, ran
    assert ran.code == 0


def test_a_tasks_setup_follows_the_missions(project):
    tasks = [task("a", "cp two copy", "test -f one -a -f two -a -f copy", setup="cp one two")]
    ran = project.run(tasks=tasks, setup="touch one", checks=["test -f one"])
    assert (ran.code, project.changed(ran.branch)) == (0, ["copy"]), ran
    assert {e["command"] for e in ran.events("setup.started")} == {"touch one", "cp one two"}


def test_a_plan_is_checked_sent_back_run_and_saved(project, server):
    project.git("update-ref", "-d", "HEAD")  # an empty repository
    good = [
        {"id": "a", "prompt": "Make a.", "checks": [{"run": "test -f a"}]},
        {"id": "b", "prompt": "Make b.", "needs": ["a"], "checks": [{"run": "test -f b"}]},
    ]
    server.queue(
        "planner",
        call("plan", tasks=[{**good[0], "needs": ["a"]}]),
        call("plan", tasks=[{**good[0], "tests": {"may_change": True}}]),
        call("plan", tasks=[{**good[0], "for_each": {"glob": "*.rs"}}]),
        call("plan", tasks=good),
    )
    server.always("validator", PASS)
    roles = {"planner": {"model": "planner"}, "validator": {"model": "validator"}}
    ran = project.run("touch $ENGINE_TASK", models=server, roles=roles, checks=None)

    assert (ran.code, ran.statuses) == (0, {"a": "passed", "b": "passed"}), ran
    asked = server.requests_for("planner")
    assert "write_file" not in asked[0].tools
    assert "may not change which tests" in asked[2].tool_results[-1]
    assert "has no items" in asked[3].text
    again = project.engine("run", ran.folder / "plan.yaml", "--out", project.new_out())
    assert (again.code, again.statuses) == (0, ran.statuses), again
    assert len(server.requests_for("planner")) == 4


def test_a_planner_that_gives_no_plan_is_unverified(project):
    ran = project.run("true", roles={"planner": command("echo I would rather not")})
    assert (ran.code, ran.tasks) == (3, {}), ran


def test_a_plan_can_be_held_for_a_person(project):
    plan = json.dumps({"tasks": [{"id": "a", "prompt": "Make a."}]})
    keys = {"roles": {"planner": command(f"echo '{plan}'", approve=True)}, "checks": ["test -f a"]}
    ran = project.run("touch a", **keys)
    assert (ran.code, ran.events("attempt.started")) == (5, []), ran
    assert project.engine("approve", project.out, "plan").code == 0
    assert project.resume().code == 0

    assert project.run("touch a", **keys).code == 5
    (project.out / "plan.yaml").write_text("goal: Something else.")
    assert "was edited" in project.engine("approve", project.out, "planner").stderr
    assert project.engine("reject", project.out, "plan", "too bold").code == 0
    rejected = project.resume()
    assert (rejected.code, rejected.events("attempt.started")) == (1, []), rejected


def test_a_retry_takes_up_an_optional_task_of_a_run_that_passed(project):
    extra = task("extra", "test $ENGINE_ATTEMPT = 2 && touch extra", optional=True)
    ran = project.run(
        tasks=[task("core", "touch core"), extra], checks=["true"], limits={"attempts": 1}
    )
    assert (ran.code, ran.statuses["extra"]) == (0, "failed"), ran
    assert project.resume().statuses["extra"] == "failed"
    retried = project.resume("--retry-failed")
    assert (retried.code, project.changed(retried.branch)) == (0, ["core", "extra"]), retried


@pytest.mark.parametrize("late", ["move", "edit"])
def test_an_edit_follows_a_rename(project, late):
    project.commit({"old": "".join(f"line {n}\n" for n in range(20))})
    wait, sandbox = waiting_for_all(project, 2)
    scripts = {"move": "mv old new", "edit": "sed -i 's/line 7/seven/' old"}
    tasks = [task(n, f"{wait}sleep {int(n == late)}; {script}") for n, script in scripts.items()]
    ran = project.run(tasks=tasks, checks=["true"], sandbox=sandbox)
    assert (ran.code, ran.events("task.returned")) == (0, []), ran
    assert "seven" in project.git("show", f"{ran.branch}:new")
    assert "old" not in project.git("ls-tree", "--name-only", ran.branch).split()


def test_a_repair_borrows_a_worker_and_waits_for_a_person_if_any_task_did(project):
    tasks = [task("a", "touch a", approve=True), task("b", "touch $ENGINE_TASK")]
    assert project.run(tasks=tasks, checks=["test -f repair"]).code == 5
    project.engine("approve", project.out, "a")
    assert project.resume().statuses["repair"] == "paused"
    project.engine("approve", project.out, "repair")
    assert project.resume().code == 0


def test_a_sole_task_may_be_named_repair(project):
    ran = project.run(tasks=[task("repair", "touch a", "test -f a")], checks=["true"])
    assert (ran.code, len(ran.task["checks"])) == (0, 2), ran


def test_a_held_plan_may_have_a_task_named_plan(project):
    plan = json.dumps({"tasks": [{"id": "plan", "prompt": "Make a.", "approve": True}]})
    keys = {"roles": {"planner": command(f"echo '{plan}'", approve=True)}, "checks": ["test -f a"]}
    assert project.run("touch a", **keys).code == 5
    for code in (5, 0):  # the first approval is the plan's, and the second the task's
        assert project.engine("approve", project.out, "plan").code == 0
        assert project.resume().code == code
