"""report.html and the live page, in headless Chromium."""

import signal
import threading

import pytest
from playwright.sync_api import expect

from engine.journal.events import Outline
from tests.engine.reports.browsing import fits, load
from tests.engine.reports.journals import Journal, crowded_run, hostile_run
from tests.support.missions import FIX, MEND, PASS, command, says
from tests.support.model_server import Reply, call

pytestmark = pytest.mark.slow

MARKUP = "</script><img src=x onerror=alert(1)>"


def watch(page, project):
    """Open the live page of the latest run."""
    ui = project.start("ui", project.out, "--no-open")
    page.goto(ui.stdout.readline().strip())
    return ui


def test_the_report_is_one_file_with_findings_beside_their_lines(page, project, server):
    finding = {"severity": "blocker", "file": "./calc.py", "line": 2, "message": MARKUP}
    wrong = call("write_file", path="calc.py", content=f"# {MARKUP}\nx = 'a + b'\ny = 1\n")
    overrule = call("verdict", verdict="fail", summary="A trick.", findings=[finding])
    server.queue("worker", wrong, "Done.", FIX, "Done.")
    server.always("validator", PASS)
    server.queue("confirmer", overrule, PASS, PASS)
    roles = {role: {"model": role} for role in ("worker", "validator", "confirmer")}
    ran = project.run(models=server, roles=roles)
    assert ran.code == 0, ran

    asked = []
    page.on("request", lambda request: asked.append(request.url))
    alone = (ran.folder / "report.html").rename(project.root / "alone.html")
    page.goto(alone.as_uri())
    expect(page.locator("#status")).to_have_text("passed")
    expect(page.locator(".concern", has_text="overruled attempt 1")).to_contain_text("A trick.")
    expect(page.locator(".row.added code")).to_have_text("return a + b")
    page.get_by_label("The change to show").select_option(label="Attempt 1 · failed")
    expect(page.locator(".row:has(+ .finding) code")).to_have_text("x = 'a + b'")
    expect(page.locator(".row + .finding p")).to_have_text(MARKUP)
    expect(page.locator(".row.added code").first).to_have_text(f"# {MARKUP}")
    sessions = 7  # three for each attempt, and the confirmer that ran nothing is asked again
    expect(page.locator(".timeline .bar:not(.check)")).to_have_count(sessions)
    expect(page.locator(".card:has-text('By role') .share")).to_have_count(3)
    assert asked == [alone.as_uri()]


def test_a_revision_shows_what_changed_since_its_parent(page, project):
    worker = f"if grep -q 'a + b' calc.py; then echo 1 >new.txt; else {MEND}; fi"
    parent = project.run(worker)
    ran = project.engine("revise", parent.folder, "Add a file.", "--out", project.new_out())
    assert ran.code == 0, ran
    page.goto((ran.folder / "report.html").as_uri())
    expect(page.locator(".outcome")).to_contain_text(f"revises {parent.result['run']}")
    expect(page.locator(".outcome")).to_contain_text("Add a file.")
    paths = page.locator(".files .file > summary code")
    expect(paths).to_have_text(["new.txt"])
    page.get_by_role("button", name="The whole change: 2 files").click()
    expect(paths).to_have_text(["calc.py", "new.txt"])


def test_markup_and_control_codes_stay_text(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 700})
    load(page, hostile_run(tmp_path))
    for entry in page.locator(".entry").all():
        entry.click()
        while (closed := page.locator("details:not([open]) > summary:visible")).count():
            closed.first.click()
        text = page.locator("main").inner_text()
        assert text.count(MARKUP) > 5
        assert not set(text) & set("\x00\x07\x1b\u202e")
        assert page.locator("img, a, script").count() == 2  # our data, and our script
        assert fits(page)


def test_among_500_tasks_the_failed_come_first_and_any_can_be_found(page, tmp_path):
    load(page, crowded_run(tmp_path))
    expect(page.locator(".detail h3")).to_have_text("move[packages/pkg-007]")
    expect(page.locator(".graph .cell")).to_have_count(500)
    expect(page.locator(".graph path")).to_have_count(2)
    page.get_by_role("button", name="10 failed").click()
    expect(page.locator(".entry")).to_have_count(10)
    page.get_by_role("button", name="10 failed").click()
    page.get_by_label("Find a task").fill("pkg-498")
    page.locator(".entry").click()
    page.reload()  # the choice is in the address
    expect(page.locator(".detail .attempt > summary > b")).to_have_text(["Attempt 1", "Attempt 2"])
    page.set_viewport_size({"width": 360, "height": 700})
    assert fits(page)


def test_no_line_of_the_graph_passes_behind_a_task(page, tmp_path):
    needs = {"a": (), "b": (), "c": ("a",), "d": ("a",), "e": ("c", "d"), "f": ("b", "e", "a")}
    load(page, Journal(tmp_path, [Outline(id=k, needs=v) for k, v in needs.items()]).read())
    hidden = """() => [...document.querySelectorAll(".graph path")].some((path) =>
        [2, 3, 4, 5, 6, 7].some((tenth) => {
            const { x, y } = path.getPointAtLength((path.getTotalLength() * tenth) / 10)
                .matrixTransform(path.getScreenCTM());
            return document.elementFromPoint(x, y).closest(".node");
        }))"""
    for width in (1200, 360):
        page.set_viewport_size({"width": width, "height": 1400})
        page.reload()
        expect(page.locator(".graph path")).to_have_count(11)
        assert not page.evaluate(hidden)


def test_a_live_run_is_approved_rejected_and_cancelled_from_its_page(page, project):
    tasks = [
        {"id": "mend", "approve": True},
        {"id": "meddle", "approve": True, "worker": command("echo 1 >new.txt")},
        {"id": "dawdle", "worker": command("sleep 250")},
    ]
    run = project.start_run(MEND, tasks=tasks, roles={"validator": command(says("pass"))})
    project.wait_for("tasks.added")
    ui = watch(page, project)
    expect(page.locator("#status")).to_have_text("running")

    page.locator(".entry", has_text="mend").click()
    expect(page.locator(".row.added code")).to_have_text("return a + b")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".detail .pill").first).to_have_text("passed")

    page.locator(".entry", has_text="meddle").click()
    page.get_by_placeholder("Your reason").fill(MARKUP)
    page.get_by_role("button", name="Reject").click()
    expect(page.locator(".detail .pill").first).to_have_text("failed")

    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel run").click()
    expect(page.locator("#status")).to_have_text("interrupted")
    ran = project.finish(run)
    assert ran.statuses == {"mend": "passed", "meddle": "failed", "dawdle": "interrupted"}
    assert MARKUP in ran.tasks["meddle"]["reason"]
    assert all(message["by"] for message in ran.events("message"))

    ui.send_signal(signal.SIGINT)
    assert project.finish(ui).code == 0
    expect(page.get_by_role("alert")).to_contain_text("out of date")


def test_the_page_approves_a_plan_follows_the_resume_and_talks_to_the_worker(page, project, server):
    may_end = threading.Event()

    def work(request):
        if "Use a plus." not in request.text or not may_end.is_set():
            return Reply(calls=[call("run", command=f"echo {request.number}")], delay=0.5)
        return "Done." if "Wrote" in request.tool_results[-1] else FIX

    server.queue("planner", call("plan", tasks=[{"id": "mend", "prompt": MARKUP}]))
    server.always("worker", work)
    roles = {"planner": {"model": "planner", "approve": True}, "worker": {"model": "worker"}}
    assert project.run(models=server, roles=roles).code == 5
    watch(page, project)
    expect(page.get_by_role("region", name="Plan").get_by_text(MARKUP)).to_be_visible()
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".command")).to_have_text([f"engine resume {project.out}"])

    run = project.start("resume", project.out)
    (box := page.get_by_label("Message for mend")).fill("Use a")
    server.wait_for("worker", 5)
    page.keyboard.type(" plus.")  # the page was redrawn meanwhile, and kept the focus
    box.press("Enter")
    expect(page.get_by_role("status").filter(has_text="Sent.")).to_be_visible()
    may_end.set()
    expect(page.locator("#status")).to_have_text("passed")
    said = [m for m in project.finish(run).events("message") if m["kind"] == "say"]
    assert [m["text"] for m in said] == ["Use a plus."]
