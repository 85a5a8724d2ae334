"""`engine calibrate`, on small histories whose tests are shell scripts."""

import json
import random
import shlex
import signal
import subprocess

import pytest
import trio

from engine.calibration.parts import hunks_in, partial_trees, undone
from engine.calibration.results import wilson
from engine.workspace.store import Store
from tests.support.missions import PASS, Project, command, read_lines, wait_until

CHECK = 'for test in tests/*.sh; do sh "$test" || exit 1; done'
MESSAGE = "Mend both ${{ inputs.nothing }} $(touch hit) {{ 7 * 7 }}"


def source(first, last):
    return {"lib.txt": f"first {first}\nmiddle\nlast {last}\n"}


def needs(name, *lines):
    return {f"tests/{name}.sh": " && ".join(f"grep -qx '{line}' lib.txt" for line in lines)}


def commit(project, message, files):
    project.commit(files)
    project.git("commit", "--amend", "-qm", message)
    return project.git("rev-parse", "HEAD").strip()


@pytest.fixture
def history(tmp_path):
    """A root commit, and a fix in two parts."""
    project = Project(tmp_path, source(0, 0) | needs("old", "middle"))
    project.git("tag", "-a", "v1", "-m", "Before")
    commit(project, MESSAGE, source(1, 1) | needs("new", "first 1", "last 1"))
    project.git("tag", "-a", "v2", "-m", "After")
    yield project
    project.close()


def start(project, *flags, **keys):
    file = project.mission(**{"checks": [CHECK], **keys})
    return project.start("calibrate", file, "--out", project.out, "--json", *flags)


def calibrate(project, *flags, **keys):
    ran = project.finish(start(project, *flags, **keys))
    assert ran.code == 0, ran
    return json.loads(ran.stdout)


def counts(rates):
    return [(rates[form]["passed"], rates[form]["tried"]) for form in ("merged", "right", "wrong")]


@pytest.mark.parametrize(
    ("count", "tried", "interval"),
    [(0, 10, (0, 0.2775)), (10, 10, (0.7225, 1)), (81, 263, (0.2553, 0.3662)), (0, 0, (0, 1))],
)
def test_wilson_intervals(count, tried, interval):
    assert wilson(count, tried) == pytest.approx(interval, abs=1e-4)


def test_undoing_every_hunk_gives_the_old_text(tmp_path):
    rng = random.Random(1)
    pieces = [b"a\n", b"b\n", b"c\r\n", b"\r", b"\n", b"\xff\n", b"@@ -1 +1 @@\n", b"d"]
    for _ in range(40):
        old, new = (b"".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(2))
        (tmp_path / "old").write_bytes(old)
        (tmp_path / "new").write_bytes(new)
        diff = ["git", "diff", "--no-index", "--unified=0", "old", "new"]
        patch = subprocess.run(diff, cwd=tmp_path, capture_output=True).stdout
        for hunk in reversed(hunks_in(patch)):
            new = undone(hunk, old, new)
        assert new == old


@pytest.mark.parametrize(
    ("change", "parts"),
    [
        ({"a.py": "1\nb\nc\n"}, []),
        ({"a.py": "1\nb\nc\n", "NEWS": "Mended.\n"}, ["NEWS"]),
        ({"a.py": "1\nb\n3\n"}, ["a.py:1", "a.py:3"]),
        ({"a.py": "1\nb\nc\n", "new.py": "1\n"}, ["a.py", "new.py"]),
    ],
)
def test_a_wrong_form_keeps_some_of_the_code(tmp_path, change, parts):
    async def left_out():
        store = Store(tmp_path)

        async def written(tree, files):
            return await store.edit(tree, {p: await store.write(files[p].encode()) for p in files})

        parent = await written(await store.empty_tree(), {"a.py": "a\nb\nc\n"})
        return [n async for _, n in partial_trees(store, parent, await written(parent, change))]

    assert sorted(trio.run(left_out)) == parts


# It passes only the whole fix, and its summary is all that it could learn.
PRYING = """import json, os, subprocess, sys
def sh(script): return subprocess.run(script, shell=True, capture_output=True, text=True).stdout
seen = dict(
    given=json.load(sys.stdin), names=sorted(os.environ),
    commits=sh("git cat-file --batch-all-objects --batch-check | grep -c ' commit '"),
    loose_ends=sh("git fsck --unreachable --no-reflogs"),
    refs=sh("git for-each-ref --format='%(refname:short)' | xargs; git rev-list --count main"),
    log=sh("git log --format='%an %ae %ad %cn %cd %P %B'"),
)
whole = "first 0" not in (text := open("lib.txt").read()) and "last 0" not in text
print(json.dumps(dict(verdict="pass" if whole else "fail", summary=json.dumps(seen))))
"""


@pytest.mark.slow
def test_which_forms_are_gated_and_what_a_judge_can_learn(history):
    commit(history, "Only source", {"notes.txt": "1\n"})
    commit(history, "Shows nothing", {"notes.txt": "2\n"} | needs("idle", "middle"))
    commit(history, "Broken", {"notes.txt": "3\n"} | needs("idle", "absent"))
    commit(history, "Only tests", needs("idle", "middle"))
    commit(history, "Changes a test", source(2, 1) | needs("new", "first 2"))
    history.git("branch", "a-later-hint")
    before = history.git("for-each-ref") + history.git("count-objects", "-v")
    result = calibrate(
        history,
        roles={"validator": command(f"python -I -c {shlex.quote(PRYING)}")},
        checks=[{"run": CHECK, "proof": True}, {"run": "false", "holdout": str(history.root)}],
        require=["fail_to_pass", "holdout"],
        criteria=["The judge never rules on this."],
        tests={"waivers": "approve"},
    )

    assert counts(result) == [(2, 2), (1, 1), (0, 1)] == counts(result["judges"]["validator"])
    kept = [(each["subject"], list(each["forms"])) for each in result["commits"]]
    assert kept == [
        ("Changes a test", ["merged"]),
        ("Broken", []),
        ("Shows nothing", []),
        (MESSAGE, ["merged", "right", "wrong"]),
        ("A change", []),
    ]
    assert before == history.git("for-each-ref") + history.git("count-objects", "-v")
    assert not history.git("status", "--porcelain", "--ignored")

    forms, seen = result["commits"][3]["forms"], {}
    for name in ("right", "wrong"):
        verdict = history.engine("verdicts", forms[name]["folder"]).stdout
        seen[name] = json.loads(json.loads(verdict)["summary"])
        assert "lib.txt" in seen[name]["given"].pop("diff")
        del seen[name]["given"]["commit"]
    assert seen["right"] == seen["wrong"]
    assert seen["right"]["given"]["goal"] == seen["right"]["given"]["prompt"] == MESSAGE
    assert [seen["right"][key] for key in ("commits", "loose_ends")] == ["2\n", ""]
    assert seen["right"]["refs"] == "main work v1\n1\n"
    assert "lib.txt" in history.engine("diff", forms["wrong"]["folder"]).stdout


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_it_goes_on_where_it_stopped_and_asks_no_judge_twice(history, server, stop):
    server.queue("validator", PASS, PASS, PASS)
    (shared := history.root / "shared").mkdir()
    verdict = json.dumps({"verdict": "pass", "summary": ""})
    waits = f"until test -e {shared}/go; do sleep 0.05; done; echo '{verdict}'"
    keys = {
        "models": server,
        "roles": {
            "validator": {"model": "validator"},
            "confirmer": command(f"sh -c {shlex.quote(waits)}"),
        },
        "sandbox": {"read": [str(shared)]},
    }
    process = start(history, **keys)

    def events():
        return [e for file in history.out.glob("reviews/*/events.jsonl") for e in read_lines(file)]

    wait_until(lambda: any(event.get("role") == "confirmer" for event in events()))
    process.send_signal(stop)
    assert history.finish(process).code == (130 if stop == signal.SIGINT else -stop)
    (shared / "go").touch()

    assert history.finish(start(history, **keys, protect=["lib.txt"])).code == 2
    assert counts(calibrate(history, **keys)) == [(1, 1)] * 3
    asked = [event["name"] for event in events() if event["type"] == "session.started"]
    assert asked.count("validator") == 3


@pytest.mark.slow
def test_limits_hold_for_the_whole_and_across_restarts(history, server):
    server.queue("validator", PASS, PASS, PASS)
    # Only input has a price, so each request is reserved at about what it costs.
    model = {"base_url": server.url, "price": {"input": 1000, "output": 0}}
    keys = {
        "models": {"validator": model},
        "roles": {"validator": {"model": "validator", "backend": "http"}, "confirmer": "none"},
    }
    nothing = calibrate(history, **keys, limits={"cost": 0.001})
    assert (counts(nothing), nothing["stopped"]) == ([(0, 0)] * 3, "spend_limit")
    assert nothing["unjudged"] == 3
    assert calibrate(history, **keys, limits={"time": 0.1})["stopped"] == "time_limit"

    whole = calibrate(history, **keys, limits={"cost": 1000, "tokens": "1M"})
    assert (counts(whole), whole["stopped"]) == ([(1, 1)] * 3, None)
    spent, left = 0, []
    for form in whole["commits"][0]["forms"].values():
        events = read_lines(history.out / form["folder"] / "events.jsonl")
        left.append([e["limits"]["cost"] for e in events if "limits" in e][-1] + spent)
        spent += sum(e["usage"]["cost_usd"] for e in events if e["type"] == "budget.settled")
    assert left == pytest.approx([1000] * 3)
    assert whole["usage"]["cost_usd"] == pytest.approx(spent) != 0


@pytest.mark.slow
def test_what_cannot_be_calibrated_is_refused_and_leaves_no_folder(history):
    shallow = history.root / "shallow"
    history.git("clone", "-q", "--depth", "1", f"file://{history.path}", str(shallow))
    for keys, remedy in (
        ({"repo": str(shallow)}, "--unshallow"),
        ({"tests": {"paths": ["spec/**"]}}, "tests.paths"),
        ({"checks": None, "roles": {"validator": command("true")}}, "`checks`"),
    ):
        ran = history.finish(start(history, **keys))
        assert (ran.code, remedy in ran.stderr, history.out.exists()) == (2, True, False), ran
