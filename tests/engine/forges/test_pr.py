"""`engine pr`, with real git and the real `gh` and `glab`."""

import re

import pytest

from engine.forges.feedback import is_the_engines
from engine.forges.forge import FailedCheck
from engine.forges.github import GitHub
from engine.forges.remote import forge_at
from engine.journal import events as e
from engine.reports.ci import markdown
from engine.reports.ci.pull_request import body_of, title_of
from tests.engine.reports.journals import HOSTILE, Journal, hostile_run
from tests.engine.reports.test_ci_files import GFM, inline_tokens
from tests.support.forge import TOKEN
from tests.support.missions import FIXED, MEND

# GitLab's pattern, which is wider than GitHub's, and which it applies to the Markdown's source.
CLOSES = re.compile(
    r"\b(clos|fix|resolv|implement)[a-z]*:? +(issues? +)?(\S*#\d|http|\w+-\d)", re.I
)


@pytest.mark.parametrize(
    ("url", "env", "expected"),
    [
        ("git@github.com:me/app.git", {}, ("me/app", None, None)),
        ("git@github.com-work:me/app", {"GITLAB_HOST": "x"}, ("me/app", None, None)),
        ("https://a:b@github.a.test/me/app.git/", {}, ("me/app", "github.a.test", None)),
        ("ssh://git@a.test:22/me/app", {"GH_HOST": "b.test"}, ("me/app", "b.test", None)),
        ("https://github.com/me/app", {"GH_REPO": "them/app"}, ("them/app", None, "me")),
        ("/srv/app.git", {"GH_REPO": "me/app"}, ("me/app", None, None)),
        ("git@gitlab.com:a/github/app.git", {"GH_HOST": "x"}, None),
        ("https://a.test/me/app.git", {"GITLAB_HOST": "a.test"}, None),
    ],
)
def test_the_forge_is_known_by_its_address(tmp_path, url, env, expected):
    forge = forge_at(url, tmp_path, env)
    is_github = isinstance(forge, GitHub)
    found = (forge.env["GH_REPO"], forge.env.get("GH_HOST"), forge.fork) if is_github else None
    assert found == expected


@pytest.mark.parametrize("form", [markdown.text, markdown.code, markdown.block, markdown.quote])
@pytest.mark.parametrize(
    "words", ["Closes #1", "fixes: a/b#2", "Resolved issue https://a.test/1", "implements ABC-1"]
)
def test_no_quoted_text_closes_an_issue(form, words):
    assert CLOSES.search(words)
    assert not CLOSES.search(form(words))


@pytest.mark.parametrize(
    ("name", "log", "expected"),
    [
        ("gate", "##[group]Run .venv/bin/engine review --base main", True),
        ("gate", "$ make gate\n  0:00  run 20270115-080000-abcd on 6be1c1dc", True),
        ("gate", '{"type":"run.started","run":"20270115-080000-abcd"}', True),
        ("engine / fix", "", True),
        ("this-job", "", True),
        ("tests", "Switched to engine/20270115-080000-abcd\nThe engine runs hot.", False),
        ("tests (engine)", "Installed mission-engine\n$ search-engine run", False),
    ],
)
def test_the_engines_own_job_is_known(monkeypatch, name, log, expected):
    monkeypatch.setenv("GITHUB_JOB", "this-job")
    monkeypatch.delenv("CI_JOB_NAME", raising=False)
    assert is_the_engines(FailedCheck(name=name, log=log)) is expected


def test_a_workers_account_stays_text_and_is_marked_unverified(tmp_path):
    journal = Journal(tmp_path, goal=f"@someone Closes #1\n{HOSTILE}")
    journal.add(e.TaskStarted(task="main"))
    journal.add(e.AttemptStarted(task="main", attempt=1, round=1, onto="b", start="b"))
    said = f"No lock file.\n===\n1. # One\n<!-- engine: end -->\n{HOSTILE}"
    journal.add(e.AttemptSaved(task="main", commit="c", finished=True, last_message=said))
    history = journal.read()
    body = body_of(history, "", None)
    account = body.partition("(unverified)")[2].removesuffix("<!-- engine: end -->")
    assert "No lock file." in account
    blocks = {
        token.type.removesuffix("_open").removesuffix("_close") for token in GFM.parse(account)
    }
    assert blocks == {"paragraph", "inline", "blockquote"}
    assert {token.type for token in inline_tokens(account)} <= {"text", "hardbreak", "code_inline"}
    for each in (body, title_of(history.state)):
        assert not re.search(r"@someone|Closes #1|^\s*/", each, re.MULTILINE)


def test_an_update_keeps_what_people_wrote(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_RUN_ID", "41")
    first = body_of(hostile_run(tmp_path / "a"), "", 7)
    edited = f"Read this first.\n{first}And this.".replace("\n", "\r\n")
    monkeypatch.setenv("GITHUB_RUN_ID", "42")
    (journal := Journal(tmp_path / "b")).attempt("main")
    second = body_of(journal.end("passed"), edited, 7)
    assert second.startswith("Read this first.")
    assert second.endswith("Closes #7\r\nAnd this.")
    assert ("onerror" in second, second.count("Closes #7")) == (False, 1)
    assert re.findall(r"begin, job (\d+)", first + second) == ["41", "42"]


@pytest.mark.slow
def test_a_pass_is_pushed_with_no_hook_and_never_by_force(project, forge):
    forge.as_github().adopt()
    project.git("switch", "-qc", "release")
    project.commit({"notes": ""})
    project.git("push", "-q", "origin", "release")
    project.git("switch", "-q", "main")
    hook = f"#!/bin/sh\ntouch {project.root}/hooked\n"
    project.write({".git/hooks/pre-push": hook, ".git/hooks/reference-transaction": hook})
    worker = f"{MEND}; echo I could not update the lock file."
    ran = project.run(worker, "--base", "release", title="Mend addition")
    assert ran.code == 0, ran

    project.env["GH_TOKEN"] = "a-wrong-one"
    assert (project.engine("pr").code, forge.tip(ran.branch)) == (2, "")
    project.env["GH_TOKEN"] = TOKEN
    forge.git("fetch", "-q", str(project.path), f"{ran.branch}:has-it")
    merged = project.engine("pr", "--base", "has-it")
    assert (merged.code, "has this work already" in merged.stderr) == (2, True), merged
    forge.git("branch", "-D", "has-it")
    opened = project.engine("pr")
    assert (opened.code, opened.stdout.strip()[-7:]) == (0, "/pull/8"), opened
    request = forge.request
    assert (request["title"], request["base"], request["draft"]) == (
        "Mend addition",
        "release",
        False,
    )
    assert "could not update the lock file" in request["body"].partition("unverified")[2]
    assert forge.tip(ran.branch) == ran.result["head"]
    assert not (project.root / "hooked").exists()

    assert project.engine("pr", "--draft").code == 0
    assert forge.request["draft"]
    theirs = forge.commit(ran.branch, {"more": ""})
    forge.git("config", "receive.denyNonFastForwards", "false")
    refused = project.engine("pr")
    assert (refused.code, forge.tip(ran.branch)) == (2, theirs)
    assert "--pr" in refused.stderr

    project.git("remote", "set-url", "origin", str(forge.repository))
    refused = project.engine("pr")
    assert (refused.code, f"git push origin {ran.branch}" in refused.stderr) == (2, True), refused


@pytest.mark.slow
def test_only_a_draft_shows_work_that_failed_and_none_shows_a_secret(project, forge):
    forge.as_gitlab().adopt()
    project.git("remote", "set-url", "--push", "origin", str(forge.repository))
    project.env["PRIVATE"] = secret = "made-up-private-value"
    keys = {"checks": ["false"], "limits": {"attempts": 1}, "gateway": {"mask": ["PRIVATE"]}}
    assert project.run(f"echo {secret} >leak", **keys).code == 1
    refused = project.engine("pr", "--draft")
    assert (refused.code, "secret" in refused.stderr) == (2, True), refused

    first = project.run(f"{MEND}; touch draft", **keys)
    assert (project.engine("pr").code, forge.git("branch", "--list", "engine/*")) == (2, "")
    opened = project.engine("pr", "--draft")
    assert opened.code == 0, opened
    assert (forge.request["draft"], "❌ failed" in forge.request["body"]) == (True, True)
    branch = forge.request["head"]
    assert forge.git("show", f"{branch}:calc.py") == FIXED

    # The draft's failed commit does not keep a revision from being pushed, nor lend it a file.
    mended = project.mission("rm draft", checks=["test ! -e draft"])
    second = project.engine("revise", first.folder, "--mission", mended, "--out", project.new_out())
    assert (second.code, project.changed(branch)) == (0, ["calc.py"]), second
    assert (project.engine("pr").code, forge.tip(branch)) == (0, second.result["head"])
