"""`engine runs`, `engine stats`, and the list that `engine ui` serves."""

import json
import shutil
from argparse import Namespace
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from engine.cli.handlers.runs import runs
from engine.cli.handlers.stats import stats
from engine.journal import events as e
from engine.journal.folder import RUNS, RunFolder
from engine.journal.inbox import waiting_messages
from engine.reports.result import result_of
from tests.engine.reports.browsing import fits, serving
from tests.engine.reports.journals import HOSTILE, Journal
from tests.support.missions import FIX, PASS

RELEASED = Path(__file__).parents[1] / "run/samples/format-1"


@pytest.fixture
def kept(tmp_path, monkeypatch):
    """The folder of runs of the repository that we stand in."""
    (tmp_path / "app/.git").mkdir(parents=True)
    (tmp_path / "app" / RUNS).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "app")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "app" / RUNS


@pytest.fixture
def printed(capsys):
    def printed(handler, as_json=True):
        assert handler(Namespace(json=as_json)) == 0
        text = capsys.readouterr().out
        return [json.loads(line) for line in text.splitlines()] if as_json else text

    return printed


def passed_run(path, goal="Make add add."):
    """The confirmer overrules the first attempt."""
    journal = Journal(path, goal=goal)
    journal.attempt("main", seconds=80, fault="It is wrong.")
    journal.attempt("main", 2, seconds=80)
    state = journal.end("passed", head=journal.head, branch="engine/x").state
    journal.folder.result.write_text(json.dumps(result_of(state, live=False)))
    return journal


def test_no_run_is_no_fault(kept, printed):
    assert printed(runs) == []
    assert printed(stats)[0]["runs"] == 0
    assert printed(runs, False) == printed(stats, False) != ""


def test_totals_by_worker_and_by_judge(kept, printed):
    passed_run(kept / "a")
    failed = Journal(kept / "b", ["one", "two"])
    failed.fail("one", None, output="assert 3 == 4", seconds=80)
    failed.session("two", "worker", seconds=80)  # It is cut short, so it costs but does not count.
    failed.end("budget")

    (totals,) = printed(stats)
    assert (totals["runs"], totals["passed"]) == (2, 1)
    assert totals["cost_usd"] == pytest.approx(sum(run["cost_usd"] for run in printed(runs)))
    (worker,), (judge,) = totals["workers"], totals["judges"]
    assert (worker["tasks"], worker["passed"], worker["pass_rate"]) == (2, 1, 0.5)
    assert worker["cost_per_passed_task"] == pytest.approx(0.4)
    assert (judge["model"], judge["passed"], judge["overruled_rate"]) == ("openai/gpt-5", 2, 0.5)


def test_every_kind_of_folder_is_listed(kept, printed):
    passed_run(kept / "hostile", HOSTILE)
    shutil.copytree(RELEASED, kept / "released")
    for name, text in {"cut-result": '{"run": ', "odd-result": '{"tasks": 3}'}.items():
        passed_run(kept / name).folder.result.write_text(text)
    for name, text in {"garbled": "\0\0\n", "torn": '{"seq": 1', "never-began": ""}.items():
        (kept / name).mkdir()
        (kept / name / "events.jsonl").write_text(text)
    (kept / "stray").write_text("")
    killed, live, spoilt = (Journal(kept / name).read().folder for name in ("k", "l", "s"))
    spoilt.events.write_bytes(spoilt.events.read_bytes() + b"[]\n")

    with live.lock():
        listed = printed(runs)
    assert {Path(run["folder"]).name: run["status"] for run in listed} == {
        **dict.fromkeys(("hostile", "cut-result", "odd-result"), "passed"),
        **dict.fromkeys(("garbled", "torn", "s"), "damaged"),
        killed.path.name: "interrupted",
        "l": "running",
        "released": "paused",
    }
    assert [run["began"] for run in listed] == sorted((r["began"] for r in listed), reverse=True)
    assert printed(stats)[0]["damaged"] == 3
    assert RunFolder.find(None).path.name == "released"
    text = printed(runs, False)
    assert (len(text.splitlines()), "\x1b" in text) == (len(listed) + 1, False)


def test_the_journal_of_an_ended_run_is_not_replayed(kept, printed, monkeypatch):
    passed_run(kept / "a")
    monkeypatch.setattr("engine.reports.kept_runs.replay", None)
    assert printed(runs)[0]["status"] == "passed"


def test_a_folder_elsewhere_is_listed_while_it_holds_that_run(kept, printed, tmp_path):
    journal = passed_run(tmp_path / "out")
    run_id = journal.read().state.id
    journal.folder.remember(run_id, {Path.cwd()})
    passed_run(tmp_path / "of-another").folder.remember(run_id, {tmp_path / "another"})
    assert [run["folder"] for run in printed(runs)] == [str(journal.folder.path)]
    assert RunFolder.find(Path(run_id)) == journal.folder
    shutil.copy(RELEASED / "events.jsonl", journal.folder.events)
    assert printed(runs) == []


def test_the_list_and_other_runs_are_guarded_as_the_page_is(kept, tmp_path):
    outside = passed_run(tmp_path / "outside").folder
    with (
        serving(passed_run(kept / "a").folder) as server,
        httpx.Client(
            base_url=server.url.partition("?")[0], trust_env=False, verify=False
        ) as client,
    ):
        token = {"token": server.token}
        policy = client.get("/runs", params=token).headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'")
        assert ("script" in policy, "frame-ancestors 'none'" in policy) == (False, True)
        assert client.get("/runs").status_code == 403
        for headers in ({"Host": "example.invalid"}, {"Origin": "http://example.invalid"}):
            assert client.get("/runs", params=token, headers=headers).status_code == 403
        for name in (str(outside.path), "../../../outside"):
            assert client.get("/", params={**token, "run": name}).status_code == 409


@pytest.mark.slow
def test_the_list_leads_to_each_run_and_steers_that_one(kept, page):
    first = passed_run(kept / "a", "<img src=x onerror=alert(1)> " + "x" * 300).folder
    held = Journal(kept / "b", [e.Outline(id="main", approve=True)], goal="Drop the column.")
    held.attempt("main", merges=False)
    held.add(e.ApprovalRequested(task="main"))
    held.end("paused")
    page.set_viewport_size({"width": 375, "height": 700})
    with serving(first) as server:
        page.goto(server.url)
        page.get_by_role("link", name="All runs").click()
        expect(page.get_by_role("listitem")).to_have_count(2)
        assert fits(page)
        assert page.locator("img").count() == 0
        page.get_by_role("link", name="Drop the column.").click()
        with page.expect_response("**/steer"):
            page.get_by_role("button", name="Approve").first.click()
    assert [len(list(waiting_messages(each))) for each in (first, held.folder)] == [0, 1]


@pytest.mark.slow
def test_a_revision_costs_once(project, server):
    models = {"m": {"base_url": server.url, "price": {"input": 1000, "output": 1000}}}
    roles = {"worker": {"model": "m"}, "validator": {"model": "m"}, "confirmer": "none"}
    server.queue("m", FIX, "Done.", PASS, PASS)
    first = project.run(models=models, roles=roles)
    second = project.engine("revise", first.result["run"], "--out", project.new_out())
    assert (first.code, second.code) == (0, 0), second

    listed = list(map(json.loads, project.engine("runs", "--json").stdout.splitlines()))
    assert [run["folder"] for run in listed] == [str(second.folder), str(first.folder)]
    totals = json.loads(project.engine("stats", "--json").stdout)
    assert totals["cost_usd"] == pytest.approx(second.result["chain_usage"]["cost_usd"])
    assert all(run["cost_usd"] > 0 for run in listed)
    assert [(each["model"], each["passed"]) for each in totals["workers"]] == [("m", 1)]
