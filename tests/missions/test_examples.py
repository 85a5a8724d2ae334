"""Each example, as it is shipped, through the real command. Only the models are scripted."""

import json
import re
import shutil
from pathlib import Path

import pytest

import missions
from tests.support.missions import PASS
from tests.support.model_server import call

pytestmark = pytest.mark.slow

EXAMPLES = Path(missions.__file__).parent / "examples"
MEND = call("edit_file", path="paging.py", old="items // per_page", new="-(-items // per_page)")
PROVE = call(
    "edit_file",
    path="test_paging.py",
    old="== 2\n",
    new="== 2\n\n    def test_a_last_page(self):\n        assert page_count(21, 10) == 3\n",
)


def write(path, content):
    return call("write_file", path=path, content=content)


@pytest.fixture
def example(project, server):
    """Runs an example on the providers that it names, whose addresses lead to the server."""
    for provider in ("OPENAI", "ANTHROPIC"):
        project.env[f"{provider}_BASE_URL"] = server.url
        project.env[f"{provider}_API_KEY"] = f"made-up-key-for-{provider}"

    def run(name, *flags):
        file = EXAMPLES / name / "mission.yaml"
        return project.engine("run", file, "--out", project.new_out(), *flags)

    return run


def answer(server, work, plan=None, verdict=PASS):
    """Judges pass. `work` gives a worker's calls, from the text of its prompt."""

    def reply(request):
        if "plan" in request.tools:
            return call("plan", tasks=plan)
        if "write_file" not in request.tools:
            return verdict
        return "Done." if request.tool_results else work(request.text)

    server.always("*", reply)


def in_turn(*attempts):
    remaining = list(attempts)
    return lambda _: remaining.pop(0)


def patch_of(ran):
    return (ran.folder / "change.patch").read_text()


def test_every_example_has_a_test_and_a_line_in_the_readme():
    for mission in EXAMPLES.glob("*/mission.yaml"):
        name = mission.parent.name
        assert f"({name}/mission.yaml)" in (EXAMPLES / "README.md").read_text()
        assert any(test.startswith(f"test_{name.replace('-', '_')}_") for test in globals())


def test_slugify_is_overruled_once_and_then_passes(example):
    ran = example("slugify")
    assert ran.code == 0, ran
    assert [v["verdict"] for v in ran.task["verdicts"]] == ["pass", "fail", "pass", "pass"]
    assert [v["criteria"][0]["met"] for v in ran.task["verdicts"]] == [True, False, True, True]
    assert [e["results"][0]["reproduced"] for e in ran.events("repros.ended")] == [True, False]
    assert ran.result["evidence"] == ["checked", "fail_to_pass", "judged", "confirmed"]
    assert all(words in ran.stdout for words in ("now mended", "rests on", "test_accents_keep"))


def test_slugify_is_checked_with_its_criterion_and_what_it_requires(project):
    shown = project.engine("check", EXAMPLES / "slugify/mission.yaml").stdout
    assert re.search(r"criterion +c1: Every accent.*\n +require +fail_to_pass, judged", shown)


def test_slugify_runs_on_a_model_too(example, server):
    mend = "import unicodedata; plain = unicodedata.normalize('NFKD', title).lower()"
    met = [{"id": "c1", "met": True, "evidence": "It decomposes."}]
    work = call("edit_file", path="slug.py", old="plain = title.lower()", new=mend)
    verdict = call("verdict", verdict="pass", summary="Right.", criteria=met)
    answer(server, in_turn(work), verdict=verdict)
    ran = example("slugify", "--model", "openai/gpt-6.2-sol")
    assert ran.code == 0, ran
    assert ran.result["evidence"] == ["checked", "fail_to_pass", "judged", "confirmed"]


def test_fix_bug_refuses_a_fix_without_proof(example, server):
    answer(server, in_turn([MEND], [PROVE]))
    ran = example(
        "fix-bug", "--model", "openai/gpt-6.2-sol", "--input", "issue=21 items need 3 pages"
    )
    assert ran.code == 0, ran
    assert [e["status"] for e in ran.events("attempt.ended")] == ["failed", "passed"]
    assert "21 items need 3 pages" in server.requests[0].text
    assert "+    def test_a_last_page" in patch_of(ran)


def test_upgrade_moves_each_package_before_the_old_function_goes(example, server):
    def work(prompt):
        if found := re.search(r"# Your task\s+Make the package (\w+)", prompt):
            return call("edit_file", path=f"{found[1]}/__init__.py", old=".now(", new=".utc_now(")
        return call("run", command="sed -i '6,$d' clock.py")

    answer(server, work)
    ran = example("upgrade")
    assert ran.code == 0, ran
    assert list(ran.statuses) == ["move[billing]", "move[mailer]", "move[reports]", "remove"]
    assert patch_of(ran).count("+    return clock.utc_now()") == 3
    assert "-def now():" in patch_of(ran)


def test_review_puts_a_finding_on_its_line(example, project, server):
    shutil.copytree(EXAMPLES / "fix-bug/project", project.path, dirs_exist_ok=True)
    project.commit({"mission.yaml": (EXAMPLES / "review/mission.yaml").read_text()})
    project.git("switch", "-qc", "feature")
    project.commit({"ask.py": "def ask():\n    return eval(input())\n"})
    finding = {"severity": "blocker", "file": "ask.py", "line": 2, "message": "It runs its input."}
    server.always("gpt-6.2-sol", PASS)
    server.always("*", call("verdict", verdict="fail", summary="Unsafe.", findings=[finding]))

    ran = project.engine("review", "mission.yaml", "--base", "main", "--out", project.new_out())
    assert ran.code == 1, ran
    verdicts = {v["judge"]: v["verdict"] for v in ran.task["verdicts"]}
    assert verdicts == {"correctness": "pass", "security": "fail"}
    assert "`ask.py:2`: It runs its input." in (ran.folder / "summary.md").read_text()


def test_from_goal_builds_once_its_plan_is_approved(example, project, server):
    plan = [
        {"id": "count", "prompt": "Write counting.py."},
        {"id": "command", "prompt": "Write wordfreq.py.", "needs": ["count"]},
    ]
    counting = "import collections\ntop = lambda t, n: collections.Counter(t).most_common(n)\n"
    command = (
        "import sys, counting\n"
        "for word, n in counting.top(sys.stdin.read().lower().split(), int(sys.argv[1])):\n"
        "    print(n, word)\n"
    )
    answer(server, in_turn(write("counting.py", counting), write("wordfreq.py", command)), plan)
    ran = example("from-goal")
    assert ran.code == 5, ran
    assert "Write wordfreq.py." in (ran.folder / "plan.yaml").read_text()
    assert len(server.requests) == 1

    assert project.engine("approve", ran.folder, "plan").code == 0
    ran = project.resume()
    assert ran.code == 0, ran
    assert ran.statuses == {"count": "passed", "command": "passed"}


def test_local_models_need_no_key_and_cost_nothing(project, server):
    verdict = json.dumps({"verdict": "pass", "summary": "It rounds up."})
    server.queue("qwen3-coder", [MEND, PROVE], "Done.", verdict)
    server.always("gpt-oss", PASS)
    file, address = EXAMPLES / "local-models/mission.yaml", f"server={server.root}"
    ran = project.engine("run", file, "--input", address, "--out", project.new_out())
    assert ran.code == 0, ran
    assert ran.task["confirmed"]
    assert ran.result["usage"]["cost_usd"] == 0


def test_outside_validator_sends_the_worker_back(example, server):
    bare = "def initials(name):\n    return ''.join(word[0] for word in name.split())\n"
    told = bare.replace(":\n", ':\n    """The first letters."""\n')
    answer(server, in_turn(write("names.py", bare), write("names.py", told)))
    ran = example("outside-validator")
    assert ran.code == 0, ran
    first, second = ran.task["verdicts"]
    assert (first["findings"][0]["file"], second["verdict"]) == ("names.py", "pass")
    assert "names.py:1: Add a docstring." in server.requests[-1].text
