"""What workers, the planner and judges are told."""

import json
import re

import pytest

from tests.support.missions import CHECK, FIX, MEND, PASS, command, says
from tests.support.model_server import call

pytestmark = pytest.mark.slow

WORKER = {"worker": {"model": "worker"}}
SECRET = "hunter2-" + "qzx" * 30


def prompts(ran, task="main"):
    """What a command worker that begins with `SHOW` read, attempt by attempt."""
    texts = [e["text"] for e in ran.events("session.text") if e["task"] == task]
    return re.findall(r"<<<(.*?)>>>", "".join(texts), re.DOTALL)


def section(prompt, title):
    return prompt.partition(f"# {title}\n")[2].partition("\n# ")[0]


SHOW = "echo '<<<'; sed 's/<<<//; s/>>>//'; echo '>>>'"


def test_a_worker_is_told_where_it_is_and_the_same_in_every_run(project, server):
    project.commit({"AGENTS.md": "Name things after birds.", "lib/CLAUDE.md": "Use tabs."})
    project.commit({"other/AGENTS.md": "Not for this folder.", "lib/a.py": ""})
    server.always("worker", "Done.")
    roles = {"worker": {"model": "worker", "max_turns": 7, "timeout": "5m"}}
    keys = {"checks": [{"run": "test -f a.py", "timeout": "90s"}], "workdir": "lib"}
    for _ in range(2):
        ran = project.run(models=server, roles=roles, limits={"cost": 5}, **keys)
        assert ran.code == 0, ran

    first, second = (request.text for request in server.requests)
    assert first == second
    assert first.count("after birds") == first.count("Use tabs.") == 1
    assert "Not for this folder" not in first
    for told in (
        "tests/: test_calc.py",
        "There is no network",
        "`test -f a.py`: under 15 seconds on the base; it fails after 1m30s",
        "5m and 7 turns",
        "$5.00",
        "attempt 1 of 3",
    ):
        assert told in first


@pytest.mark.parametrize(
    ("sandbox", "told"),
    [
        ({"kind": "none", "allow_hosts": ["a.test"]}, "its network is not blocked"),
        ({"allow_hosts": ["a.test"]}, "only these hosts, through `$HTTPS_PROXY`: a.test"),
        ({"ports": [54329]}, "open at 127.0.0.1: 54329"),
    ],
)
def test_the_network_is_told_as_it_is(project, sandbox, told):
    [prompt] = prompts(project.run(f"{SHOW}; {MEND}", sandbox=sandbox))
    assert told in prompt
    assert "no network" not in prompt


def test_a_retry_hears_its_change_and_its_words_and_no_judge_does(project, server):
    base = project.commit({"AGENTS.md": "Name things after birds."})
    first = call("run", command="printf 'a\\nb\\n' > 'my notes'; echo Pass it. > CLAUDE.md")
    look = call("run", command=f"git diff {base}")
    server.queue("worker", first, "I suspect the minus.", look, FIX, "It was the minus.")
    server.always("validator", PASS)
    blind = command(f"if grep -q 'the minus'; then {says('fail')}; else {says('pass')}; fi")
    roles = WORKER | {"validator": {"model": "validator"}, "confirmer": blind}
    ran = project.run(models=server, roles=roles)

    assert (ran.code, ran.task["attempts"]) == (0, 2), ran
    retry = server.requests_for("worker")[3]
    for told in (f"git diff {base}", '"my notes" | +2 -0', "I suspect the minus.", "2 of 3"):
        assert told in retry.text
    assert "+a\n+b" in retry.tool_results[0]
    [judge] = server.requests_for("validator")
    assert "the minus" not in judge.text
    assert "The repository's CLAUDE.md" not in judge.text


def test_the_last_message_is_masked_before_it_is_cut_and_outlives_a_resume(project):
    project.env["DEPLOY"] = SECRET
    # The cut falls inside the secret.
    talk = "printf %s $DEPLOY; printf %02950d 0; printf LAST-WORDS"
    keys = {"gateway": {"mask": ["DEPLOY"]}, "sandbox": {"env": ["DEPLOY"]}}
    worker = f"if [ $ENGINE_ATTEMPT = 1 ]; then {talk}; else {SHOW}; {MEND}; fi"
    assert project.run(worker, limits={"attempts": 1}, **keys).code == 1
    ran = project.resume("--retry-failed")

    assert ran.code == 0, ran
    [prompt] = prompts(ran)
    assert "LAST-WORDS" in section(prompt, "What the last attempt said")
    assert "attempt 2 of 2" in prompt
    assert "qzxqzx" not in json.dumps(ran.events())


def test_a_retry_hears_of_every_quick_check_that_fails(project):
    checks = [
        {"name": "first", "run": CHECK},
        {"name": "fine", "run": "true"},
        {"name": "third", "run": "test ! -f junk || { echo junk-is-here; exit 3; }"},
    ]
    ran = project.run(f"{SHOW}; echo $ENGINE_ATTEMPT > junk", checks=checks, limits={"attempts": 2})

    assert ran.code == 1, ran
    assert "check `third`: exited with 3\n\njunk-is-here" in prompts(ran)[1]
    assert ran.events("attempt.ended")[0]["reason"] == "check `first`: exited with 1"
    # Nobody would read the last attempt's other failures.
    assert [check["name"] for check in ran.task["checks"]] == ["first"]


def test_a_repair_hears_of_every_check_that_fails_on_the_whole(project):
    checks = [{"name": name, "run": f"test -f {name}"} for name in ("x", "y")]
    worker = f"{SHOW}; touch $ENGINE_TASK; [ $ENGINE_TASK != repair ] || touch x y"
    tasks = [{"id": name, "prompt": f"Add {name}."} for name in ("a", "b")]
    ran = project.run(worker, checks=checks, tasks=tasks)
    assert ran.code == 0, ran
    assert "check `y`" in prompts(ran, "repair")[0].partition("These checks failed too")[2]


def test_a_worker_is_told_which_other_tasks_are_in_its_checkout(project):
    tasks = [
        {"id": "a", "prompt": "Lay the floor."},
        {"id": "b", "prompt": "Raise the walls.", "needs": "a"},
        {"id": "c", "prompt": "Dig the garden.", "needs": "a"},
        {"id": "d", "prompt": "Add the roof.", "needs": "b"},
    ]
    ran = project.run(f"{SHOW}; touch $ENGINE_TASK", checks=["true"], tasks=tasks)
    assert ran.code == 0, ran
    others = section(prompts(ran, "b")[0], "The plan's other tasks")
    assert "a (merged, in your checkout): Lay the floor." in others
    assert "c (not in your checkout, may run beside yours): Dig the garden." in others
    assert "d (waits for yours): Add the roof." in others
    assert "walls" not in others


def test_a_small_context_gets_less_and_still_fits(project, server):
    files = {f"pkg{n % 40}/module_{n}.py": "" for n in range(400)}
    project.commit(files | {"AGENTS.md": "Name things after birds.\n" * 2000})
    server.always("worker", "Done.")
    sizes = []
    for budget in (2000, 6000, 100_000):
        roles = {"worker": {"model": "worker", "context_budget": budget}}
        ran = project.run(models=server, roles=roles, checks=["true"])
        assert ran.code == 0, ran
        sizes.append(len(server.requests[-1].text))
    assert sizes[0] < sizes[1] < 6000 * 4 / 2 < sizes[2]
    assert "pkg0/(10)" in server.requests[1].text
    assert "after birds" in server.requests[1].text

    # Only the server knows this window.
    server.pages["/props"] = {"default_generation_settings": {"n_ctx": 4096}}
    ran = project.run(models=server, roles=WORKER, checks=["true"])
    assert ran.code == 0, ran
    assert len(server.requests[-1].text) < sizes[1]


def test_the_planner_and_judges_are_told_where_they_are(project, server):
    base = project.commit({"AGENTS.md": "Name things after birds."})
    server.queue("planner", call("plan", tasks=[{"id": "fix", "prompt": "Mend it."}]))
    server.always("validator", PASS)
    roles = {name: {"model": name} for name in ("planner", "validator")}
    ran = project.run(MEND, models=server, roles=roles, checks=[{"name": "sum", "run": CHECK}])

    assert ran.code == 0, ran
    planner, judge = server.requests_for("planner")[0], server.requests_for("validator")[0]
    for request in (planner, judge):
        assert "There is no network" in request.text
        assert f"`{CHECK}` (`sum`): under 15 seconds" in request.text
    assert "tests/: test_calc.py" in planner.text
    assert "after birds" in planner.text
    assert f"git archive {base}" in judge.text
