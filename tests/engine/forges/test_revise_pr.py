"""`engine revise --pr`, and the whole story of a pull request."""

import json
import shutil

import pytest

from tests.support.forge import HIDDEN, LOGS, THREADS
from tests.support.missions import FIXED, MEND, PYTEST
from tests.support.model_server import call
from tests.support.parts import need_part

pytestmark = pytest.mark.slow

SOURCE = "inflection/__init__.py"


def test_a_pull_request_from_its_opening_to_its_merge(project, forge, server):
    """On the published `inflection`, with a fault put in."""
    shutil.copytree(need_part("inflection/source"), project.path, dirs_exist_ok=True)
    published = (project.path / SOURCE).read_text()
    faulty = published.replace("'NFKD'", "'NFKC'")
    project.commit({SOURCE: faulty, "calc.py": None, "tests/test_calc.py": None})
    forge.as_github().adopt()
    server.always("validator", json.dumps({"verdict": "pass", "summary": "It is right."}))

    def worker_writes(content, account):
        server.queue("worker", call("write_file", path=SOURCE, content=content), account)

    def revise_and_push(*flags):
        revised = project.engine("revise", project.out, *flags, "--out", project.new_out())
        assert revised.code == 0, revised
        # A revision without --pr has the number from its parent.
        assert "update pull request 8" in " ".join(revised.stdout.split()), revised
        pushed = project.engine("pr", revised.folder)
        assert (pushed.code, forge.tip(first.branch)) == (0, revised.result["head"]), pushed
        assert revised.result["run"] in forge.request["body"]
        return revised

    worker_writes(published, "I did not update the change log.")
    first = project.run(
        goal="Keep the base letter of accented characters. They vanish today.",
        checks=[f"{PYTEST} -k 'parameterize or transliterate' test_inflection.py"],
        models=server,
        roles={
            "worker": {"model": "worker"},
            "validator": {"backend": "single", "model": "validator"},
            "confirmer": "none",
        },
    )
    assert first.code == 0, first
    assert project.engine("pr").code == 0
    assert forge.request["title"] == "Keep the base letter of accented characters."
    assert "`fail_to_pass`" in forge.request["body"]
    assert "did not update the change log" in forge.request["body"].partition("unverified")[2]
    assert project.engine("revise", first.folder, "--pr").code == 2  # nothing is asked yet

    by_hand = forge.commit(first.branch, {"NEWS": "Accents are kept.\n"})
    forge.threads, forge.logs = THREADS, LOGS
    coverage = {"conclusion": "failure", "output": {"summary": "Coverage fell."}}
    forge.other_checks = [coverage | {"name": "coverage"}]
    forge.statuses = [{"state": "error", "context": "docs", "description": "A link is dead."}]
    forge.reviews = [
        ("maintainer", "COMMENTED", "an-old-commit", HIDDEN),
        ("maintainer", "CHANGES_REQUESTED", first.result["head"], "Nearly there."),
        ("outsider", "CHANGES_REQUESTED", by_hand, HIDDEN),
    ]
    explained = published.replace("'NFKD', string)", "'NFKD', string)  # splits accents off")
    worker_writes(explained, "Done.")
    second = revise_and_push("--pr", "Be brief.")
    assert second.result["parent"] == first.result["run"]
    for role in ("worker", "validator"):
        prompt = server.requests_for(role)[-1].body.decode()
        assert all(each in prompt for each in ("base letter", "Say why", "Nearly there."))
        assert "Be brief." in prompt
        assert all(each in prompt for each in ("E501 line", "Coverage fell.", "A link is dead."))

    moved = faulty.replace("'NFKC', string)", "'NFKC', str(string))")
    main = forge.commit("main", {SOURCE: moved})
    project.git("fetch", "-q", "origin")
    resolved = explained.replace("'NFKD', string)", "'NFKD', str(string))")
    assert len({published, explained, resolved}) == 3
    worker_writes(resolved, "Both are kept.")
    project.git("switch", "-q", first.branch)  # so the result gets a local branch of its own
    assert revise_and_push("--merge", "origin/main").branch != first.branch
    assert all(each in forge.request["body"] for each in ("Say why", "the change log"))

    # The remote refuses a forced push, and its branch holds every commit that was ever on it.
    merger = forge.clone("merger")
    project.git("merge", "-q", "--ff-only", f"origin/{first.branch}", cwd=merger)
    history = project.git("rev-list", "HEAD", cwd=merger).split()
    assert {main, by_hand, first.result["head"], second.result["head"]} <= set(history)
    assert "old line" not in project.git("log", cwd=merger) + forge.request["body"]
    assert (merger / SOURCE).read_text() == resolved
    assert HIDDEN not in forge.request["body"]
    assert not any(HIDDEN.encode() in each.body for each in server.requests)
    assert not any(b"change log" in each.body for each in server.requests_for("validator"))


def test_on_gitlab_it_takes_the_same_and_leaves_out_the_same(project, forge):
    forge.as_gitlab().adopt()
    project.git("remote", "set-url", "--push", "origin", str(forge.repository))
    first = project.run(f"cat >prompt; {MEND}")
    assert project.engine("revise", first.folder, "--pr").code == 2  # it has no pull request
    assert project.engine("pr").code == 0
    forge.threads, forge.logs = [*THREADS, (False, [("project_1_bot_0", HIDDEN)])], LOGS
    project.git("switch", "-q", first.branch)  # so the result gets a local branch of its own

    revised = project.engine(
        "revise", first.folder, "Be brief.", "--pr", "--out", project.new_out()
    )
    assert (revised.code, revised.branch != first.branch) == (0, True), revised
    assert project.engine("pr").code == 0
    assert forge.request["head"] == first.branch
    assert forge.git("show", f"{first.branch}:calc.py") == FIXED
    prompt = forge.git("show", f"{first.branch}:prompt")
    assert all(each in prompt for each in ("Be brief.", "calc.py:2", "Say why", "E501 line"))
    assert HIDDEN not in prompt


def test_what_a_person_takes_out_of_a_draft_stays_out(project, forge):
    """First the draft is a task's work, and then a revision's."""
    forge.as_github().adopt()
    clone = forge.clone("clone")

    def mend_by_hand_and_revise():
        assert project.engine("pr", project.out, "--draft").code == 0
        for args in ("fetch -q", "switch -q -C fix origin/fix", "rm -q junk", "commit -qm Tidy"):
            project.git(*args.split(), cwd=clone)
        project.git("push", "-q", cwd=clone)
        revised = project.engine("revise", project.out, "--pr", "--out", project.new_out())
        assert (revised.code, revised.events("session.started")) == (0, []), revised

    keys = {"checks": ["test ! -e junk"], "limits": {"attempts": 1}}
    project.run("touch junk $ENGINE_TASK", "--branch", "fix", **keys)
    mend_by_hand_and_revise()
    project.engine("revise", project.out, "More.", "--out", project.new_out())
    mend_by_hand_and_revise()
    assert project.changed("fix") == ["main", "revise"]
