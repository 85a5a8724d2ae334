"""`engine revise`, through the real command."""

import json
import shutil

import pytest
import trio

from engine.errors import Refusal
from engine.journal.folder import RunFolder
from engine.revision.branches import choose_base
from engine.revision.parent_run import choose_mission, read_parent
from engine.revision.request import Request
from tests.support.missions import BROKEN, CHECK, FIXED, MEND, command, says

pytestmark = pytest.mark.slow

# Every part of what a model is told that these tests look for is one word.
SEEN = "grep -o 'first-wish\\|second-wish' | sort -u | xargs"
DO_AS_TOLD = f"""case $ENGINE_TASK in
  main) {MEND};;
  revise) {SEEN} > wishes;;
  merge-conflicts) grep -q '<<<<<<<' calc.py && printf '{FIXED}# both\\n' > calc.py;;
esac"""
# It passes, and its summary is what it was shown.
REPORTING_JUDGE = command("""python3 -c 'import json, sys
seen = json.load(sys.stdin)
summary = json.dumps([seen["goal"], seen["base"], seen["diff"]])
print(json.dumps({"verdict": "pass", "summary": summary}))'""")


def revise(project, parent, *flags, cwd=None):
    return project.engine("revise", parent.folder, *flags, "--out", project.new_out(), cwd=cwd)


def sessions(ran, role):
    return [e.get("task") for e in ran.events("session.started") if e["role"] == role]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def tip(project, name, cwd=None):
    return project.git("rev-parse", name, cwd=cwd).strip()


def push(project, branch, files):
    project.git("checkout", "-q", branch)
    commit = project.commit(files)
    project.git("checkout", "-q", "main")
    return commit


def ensure_bad_requests_are_refused(project, ran):
    """The run's branch has a newer commit."""
    parent = trio.run(read_parent, RunFolder(ran.folder), Request(repo=project.path))
    project.git("tag", "ours", ran.branch)
    on_top = project.git("commit-tree", "-p", "ours", "-m", "On no branch", "ours^{tree}").strip()
    for ref in ("no-such-ref", ran.branch, ran.result["head"], f"{ran.branch}~0", "ours", on_top):
        with pytest.raises(Refusal):
            trio.run(choose_base, parent, ref)
    project.git("branch", "took-it-in", ran.branch)
    assert trio.run(choose_base, parent, "ours").commit == tip(project, ran.branch)
    for key, value in (("base", "main~1"), ("repo", "home")):
        file = project.mission(MEND, file=project.root / "other.yaml", **{key: value})
        with pytest.raises(Refusal, match=f"`{key}`"):
            trio.run(choose_mission, parent, file)


def test_a_chain_asks_for_more_merges_main_and_travels(project):
    keys = {"roles": {"validator": REPORTING_JUDGE}, "protect": ["ci.yml"]}
    first = project.run(DO_AS_TOLD, "--branch", "fix", **keys)
    before = contents(first.folder)
    pushed = push(project, "fix", {"by-hand": "x\n"})
    ensure_bad_requests_are_refused(project, first)

    second = revise(project, first, "first-wish")
    assert (second.code, second.branch) == (0, "fix"), second
    assert (second.result["parent"], first.result["parent"]) == (first.result["run"], None)
    assert second.statuses == {"main": "passed", "revise": "passed"}
    assert sessions(second, "worker") == sessions(second, "validator") == ["revise"]
    assert tip(project, "fix^") == pushed
    assert contents(first.folder) == before

    # Main's own changes break no rule, and a conflict calls a worker.
    main = project.commit({"ci.yml": "new\n", "calc.py": BROKEN.replace("a - b", "b - a")})
    third = revise(project, second, "--merge", "main")
    assert (third.code, third.result["base"]) == (0, main), third
    assert sessions(third, "worker") == ["merge-conflicts"]
    assert project.git("show", "fix:calc.py") == f"{FIXED}# both\n"
    assert project.git("log", "-S<<<<<<<", "-m", "--oneline", "fix") == ""
    for commit in (main, second.result["head"]):
        project.git("merge-base", "--is-ancestor", commit, "fix")

    # From an artifact, in a clone that never had the branch.
    clone = project.root / "clone"
    project.git("clone", "-q", "--no-local", "--single-branch", project.path, clone)
    shutil.rmtree(project.path)
    shutil.rmtree(first.folder)
    shutil.rmtree(second.folder)
    fourth = revise(project, third, "second-wish", "--merge", "origin/main", cwd=clone)
    assert (fourth.code, fourth.branch, fourth.result["base"]) == (0, "fix", main), fourth
    # That ref brought nothing in, so the user's copy of it may be out of date.
    assert fourth.events("run.started")[0]["parent"]["contained_ref"] == "origin/main"
    assert ("git fetch" in third.stdout, "git fetch" in fourth.stdout) == (False, True)
    assert project.git("show", "fix:wishes", cwd=clone) == "first-wish second-wish\n"
    goal, base, diff = json.loads(fourth.tasks["revise"]["verdicts"][0]["summary"])
    assert all(text in goal for text in ("Make add add.", "first-wish", "second-wish"))
    assert base == main
    assert "by-hand" in diff
    assert "ci.yml" not in diff


def test_the_commit_of_a_revision_has_no_body_also_where_the_mission_took_its_id(project):
    task = {"id": "revise", "prompt": "Mend it. It subtracts."}
    first = project.run(f"{MEND}; touch $ENGINE_TASK", tasks=[task])
    second = revise(project, first, "Tidy up.\n\nFixes #12")
    assert list(second.statuses) == ["revise", "revise-again"], second
    log = project.git("log", second.branch)
    assert ("It subtracts." in log, "#12" in log) == (True, False)


def test_it_warns_that_what_an_amend_took_out_is_back(project):
    first = project.run(f"{MEND}; touch junk", "--branch", "fix")
    project.git("branch", "-f", "fix", "main")
    push(project, "fix", {"calc.py": FIXED})
    second = revise(project, first)
    assert project.changed("fix") == ["calc.py", "junk"], second
    assert any("amend" in each for each in second.result["warnings"])


def test_a_typo_in_one_of_ten_checks_costs_no_worker(project):
    def tasks(typo):
        names = {f"t{n}": f"t{n}" for n in range(10)} | {"t4": typo}
        return [{"id": name, "checks": [f"test -f {file}"]} for name, file in names.items()]

    keys = {"checks": None, "limits": {"attempts": 1}}
    first = project.run("touch $ENGINE_TASK", tasks=tasks("t4x"), **keys)
    assert (first.code, first.statuses["t4"]) == (1, "failed"), first

    file = project.mission("touch $ENGINE_TASK", tasks=tasks("t4"), **keys)
    resumed = project.resume()
    assert resumed.code == 1
    assert any("--mission" in warning for warning in resumed.result["warnings"])

    second = revise(project, first, "--mission", file)
    assert (second.code, second.branch) == (0, first.branch), second
    assert second.events("session.started") == []
    assert project.changed(second.branch) == [f"t{n}" for n in range(10)]
    assert len(second.result["final"]["checks"]) == 10


def test_what_is_pushed_to_the_branch_is_gated_under_the_first_mission(project):
    project.env["TOKEN"] = "hunter2-hunter2"
    keys = {"limits": {"attempts": 1}, "gateway": {"mask": ["TOKEN"]}}
    inside = project.mission(MEND, file=project.path / "mission.yaml", **keys)
    project.commit({})
    first = project.engine("run", inside, "--branch", "fix", "--out", project.new_out())
    weakened = inside.read_text().replace(json.dumps(CHECK), '"true"')
    pushed = push(project, "fix", {"mission.yaml": weakened, "calc.py": BROKEN})

    project.git("checkout", "-q", "fix")
    second = revise(project, first)
    assert (second.code, second.tasks["repair"]["code"]) == (1, "protected_path"), second
    assert (tip(project, "fix"), second.branch, second.result["head"]) == (pushed, None, None)

    # Mended by hand, on a branch that stays checked out.
    project.git("checkout", "main", "--", "mission.yaml")
    mended = project.commit({})
    third = revise(project, second)
    assert (third.code, third.branch, tip(project, "fix")) == (0, "fix-2", mended), third
    assert "git merge --ff-only fix-2" in third.stdout
    project.git("merge", "--ff-only", "fix-2")
    assert (project.path / "calc.py").read_text() == FIXED

    leak = project.commit({"notes": "hunter2-hunter2\n"})
    project.commit({"notes": None})
    refused = revise(project, third)
    assert (refused.code, leak[:12] in refused.stderr, refused.folder.exists()) == (2, True, False)


def test_work_that_a_judge_failed_or_that_was_left_undone_goes_to_a_worker(project):
    def mission(judge, can_do):
        worker = f"""case $ENGINE_TASK:$(cat) in
          asks:*'Which sign?'*'Use plus.'*) touch answered;;
          asks:*) [ -e asks ] && echo 'QUESTION: Which sign?'; touch asks;;
          gives-up:*) {can_do} || {{ echo 'CANNOT DO: too hard'; exit; }}; touch gives-up;;
          *) touch $ENGINE_TASK;;
        esac"""
        asks = {"id": "asks", "checks": ["test -e answered"], "worker": command(worker, ask=True)}
        tasks = [{"id": "merges"}, {"id": "judged"}, {"id": "gives-up"}, asks]
        keys = {"checks": None, "limits": {"attempts": 2, "parallel": 4}}
        return project.mission(worker, tasks=tasks, roles={"validator": command(judge)}, **keys)

    strict = f"if [ -e judged ]; then {says('fail')}; else {says('pass')}; fi"
    first = project.engine("run", mission(strict, "false"), "--out", project.new_out())
    assert list(first.statuses.values()) == ["passed", "failed", "failed", "paused"], first
    project.tell("say", "asks", "Use plus.")

    # The fail stands, though other tasks have merged. No weak check passes what was given up.
    second = revise(project, first, "--mission", mission(strict, "true"))
    assert list(second.statuses.values()) == ["passed", "failed", "passed", "passed"], second
    assert {*sessions(second, "worker")} == {"judged", "gives-up", "asks"}
    assert "judged" not in sessions(second, "validator")

    third = revise(project, second, "--mission", mission(says("pass"), "true"))
    assert (third.code, sessions(third, "worker")) == (0, []), third
    assert project.changed(third.branch) == ["answered", "asks", "gives-up", "judged", "merges"]


def test_a_tasks_own_leave_to_edit_a_test_does_not_hide_what_main_adds_to_it(project):
    old = "grep -q 'a - b' calc.py || exit 1\n" + "#\n" * 5
    project.commit({"tests/test.sh": old})
    worker = f"[ $ENGINE_TASK = a ] && {MEND} tests/test.sh; touch $ENGINE_TASK"
    tasks = [{"id": "a", "tests": {"may_change": True}}, {"id": "b"}]
    first = project.run(worker, checks=["sh tests/test.sh"], tasks=tasks, limits={"attempts": 1})
    project.commit({"tests/test.sh": f"{old}test -f README\n", "README": ""})
    second = revise(project, first, "--merge", "main")
    assert (second.code, sessions(second, "worker")) == (0, []), second

    as_task_left_it = project.git("show", f"{first.result['head']}:tests/test.sh")
    push(project, first.branch, {"tests/test.sh": as_task_left_it, "README": None})
    third = revise(project, second)
    assert (third.code, third.result["final"]["code"]) == (1, "old_tests_failed"), third


def test_a_rejection_stands_for_its_files_and_a_grant_for_its_text(project):
    project.commit({"check.sh": "grep -q 'a - b' calc.py\n"})
    worker = f"""case $ENGINE_TASK:$(cat) in
      main:*first-wish*) touch wished;;
      main:*) {MEND}; sed -i 's/a - b/a + b/' check.sh;;
      revise:*third-wish*) echo true > check.sh;;
      revise:*second-wish*) touch more;;
      revise:*) rm wished;;
    esac"""
    keys = {"checks": ["sh check.sh"], "limits": {"attempts": 1}}
    first = project.run(worker, tests={"waivers": "approve"}, **keys)
    project.tell("reject", "main", "first-wish")  # No engine reads it.
    second = revise(project, first, "Think again.")
    assert (second.code, sessions(second, "worker")) == (5, ["main"]), second
    project.tell("approve", "main")
    back_at_the_first = project.resume()
    assert (back_at_the_first.code, back_at_the_first.result["code"]) == (1, "rejected")
    assert "--mission" in back_at_the_first.stdout

    third = revise(project, second, "second-wish")
    assert third.code == 0, third
    assert [waiver["granted"] for waiver in third.tasks["main"]["waivers"]] == [True]
    assert revise(project, third, "third-wish").code == 5


def test_conflicts_come_before_other_tasks_and_outlast_a_failed_revision(project):
    def mission(resolve, attempts):
        worker = f"""case $ENGINE_TASK in
          a) {MEND};;
          b) touch b;;
          merge-conflicts) {resolve};;
        esac"""
        tasks = [{"id": "a"}, {"id": "b", "checks": ["test -f b -a -f from-main"]}]
        ladder = [command(worker)] * min(attempts, 2)
        return project.mission(tasks=tasks, roles={"worker": ladder}, limits={"attempts": attempts})

    first = project.engine("run", mission("true", 1), "--out", project.new_out())
    assert first.statuses == {"a": "passed", "b": "failed"}, first
    main = project.commit({"calc.py": BROKEN.replace("a - b", "b - a"), "from-main": ""})

    second = revise(project, first, "--merge", "main")
    assert second.statuses == {"merge-conflicts": "failed", "a": "passed", "b": "skipped"}, second
    assert tip(project, first.branch) == first.result["head"]

    # A ladder that starts over still has both sides.
    resolve = f"grep -q '^Attempt 2: ' && grep -q '<<<<<<<' calc.py && printf '{FIXED}' > calc.py"
    third = revise(project, second, "--mission", mission(f"{resolve}; true", 3))
    assert (third.code, third.result["base"], third.branch) == (0, main, first.branch), third
    assert sessions(third, "worker") == ["merge-conflicts"] * 3
    assert project.changed(third.branch) == ["b", "calc.py"]


def test_a_granted_waiver_holds_while_its_text_does(project):
    project.commit({"check.sh": "grep -q 'a - b' calc.py\n"})
    worker = f"""case $ENGINE_TASK in
      main) {MEND}; sed -i 's/a - b/a + b/' check.sh;;
      revise) grep -q second-wish && echo true > check.sh; touch more;;
    esac"""
    first = project.run(worker, checks=["sh check.sh"], tests={"waivers": "approve"})
    project.engine("approve", first.folder, "main")
    assert project.resume().code == 0

    second = revise(project, first, "first-wish")
    assert second.code == 0, second
    assert [waiver["granted"] for waiver in second.tasks["main"]["waivers"]] == [True]
    assert revise(project, second, "second-wish").code == 5

    file = project.mission("true", checks=["sh check.sh"], tests={"waivers": "never"})
    strict = revise(project, second, "--mission", file)
    assert (strict.code, strict.result["final"]["code"]) == (1, "waiver_needed"), strict


def test_a_granted_waiver_does_not_excuse_what_main_has_since_added_to_its_text(project):
    old = "grep -q 'a - b' calc.py || exit 1\n"
    project.commit({"check.sh": old})
    worker = f"""{MEND}; echo "{CHECK}" > check.sh"""
    first = project.run(worker, checks=["sh check.sh"], tests={"waivers": "approve"})
    project.tell("approve", "main")
    assert project.resume().code == 0

    project.commit({"check.sh": f"{old}test -f README\n", "README": ""})
    second = revise(project, first, "--merge", "main")
    assert (second.code, second.result["code"]) == (5, "awaiting_approval"), second


def test_a_rejection_that_no_engine_has_read_goes_to_a_worker(project):
    worker = f"{MEND}; grep -o second-wish > wishes; true"
    first = project.run(worker, tasks=[{"id": "main", "approve": True}])
    project.engine("reject", first.folder, "main", "second-wish")
    second = revise(project, first)
    assert (second.code, sessions(second, "worker")) == (5, ["main"]), second
    project.engine("approve", second.folder, "main")
    assert project.git("show", f"{project.resume().branch}:wishes") == "second-wish\n"


def test_a_fail_stands_for_its_tree_until_the_judge_changes(project):
    keys = {"limits": {"attempts": 1}, "roles": {"validator": command(says("fail"))}}
    first = project.run(MEND, **keys)
    file = project.mission(MEND, checks=[CHECK, "true"], **keys)
    second = revise(project, first, "--mission", file)
    assert (second.code, second.task["code"]) == (1, "validator_failed"), second
    assert (sessions(second, "worker"), sessions(second, "validator")) == (["main"], [])

    file = project.mission(MEND, roles={"validator": command(says("pass"))})
    third = revise(project, second, "--mission", file)
    assert third.code == 0, third
    assert (sessions(third, "worker"), sessions(third, "validator")) == ([], ["main"])


def test_bad_requests_are_refused_and_leave_nothing(project):
    project.env["TOKEN"] = "hunter2-hunter2"
    first = project.run(MEND, gateway={"mask": ["TOKEN"]})
    other = project.root / "other.yaml"

    def refused(*flags):
        ran = revise(project, first, *flags)
        assert (ran.code, ran.folder.exists()) == (2, False), ran
        return ran.stderr

    assert "no-such-ref" in refused("--merge", "no-such-ref")
    assert "own branch" in refused("--merge", first.branch)
    assert "`base`" in refused("--mission", project.mission(MEND, file=other, base="main~1"))
    assert "`repo`" in refused("--mission", project.mission(MEND, file=other, repo="home"))
    leak = push(project, first.branch, {"notes": "hunter2-hunter2\n"})
    push(project, first.branch, {"notes": None})
    assert leak[:12] in refused()
