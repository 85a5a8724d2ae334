"""Deciding on a run from its page: the first screen, the files, and how each ending is shown."""

import re

import pytest
from playwright.sync_api import expect

from engine.journal import events as e
from engine.journal.inbox import waiting_messages
from engine.journal.outcome import conclusion
from tests.engine.reports.browsing import fits, load, serving
from tests.engine.reports.journals import BASE, Journal, commit_of, crowded_run, waiver

pytestmark = pytest.mark.slow

SOURCE = "\n".join(f"def step_{n}():\n    return fee({n}, 'old')" for n in range(20))
EDITED = SOURCE.replace("old", "new")
OLD_TEST, NEW_TEST = waiver().old_text, waiver().new_text


def start(journal, task="main", number=1):
    journal.add(e.TaskStarted(task=task))
    journal.add(e.AttemptStarted(task=task, attempt=number, round=number, onto=BASE, start=BASE))


def conclude(journal, **fields):
    ending = conclusion(journal.read().state)
    return journal.end(ending.status, ending.reason, code=ending.code, **fields)


def signs(page, selector):
    return page.locator(selector).evaluate_all("(all) => all.map((each) => each.ariaLabel)")


def large_run(path):
    """It passes with 32 files, and without its optional task."""
    guide = e.Outline(id="guide", optional=True, prompt="Write the guide.")
    journal = Journal(path, ["rename", "fee", guide])
    files = {f"shop/part_{n:02}.py": (SOURCE, EDITED) for n in range(31)}
    finding = e.Finding(severity="major", message="It is late.", file="shop/part_20.py", line=30)
    journal.attempt("rename", findings=[finding])
    journal.save_diff(commit_of("rename"), files)
    journal.fail("guide", "It is empty.")
    journal.attempt("fee", waivers=(waiver(),), granted_by="judges")
    ruling = e.CriterionRuling(id="c1", text="It is new.", met=True, evidence="shop/part_03.py:4.")
    journal.gate(None, journal.head, criteria=[ruling])
    journal.add(e.FinalEnded(commit=journal.head, status="passed"))
    files["shop/part_20.py"] = (SOURCE, f"# The second task\n# added these.\n{EDITED}")
    journal.save_diff(journal.head, files | {"tests/test_fee.py": (OLD_TEST, NEW_TEST)})
    return journal.end("passed", branch="engine/x")


def test_the_first_screen_answers_and_each_remark_leads_to_its_line(page, tmp_path):
    page.set_viewport_size({"width": 1280, "height": 800})
    load(page, large_run(tmp_path))
    for text in ("Merge it? Yes", "1 check passed", "make test", "git merge engine/x", "engine pr"):
        expect(page.get_by_text(text).first).to_be_in_viewport(ratio=1)
    for text in ("Optional task failed", "Write the guide.", "It is late.", "waiver w1 granted"):
        expect(page.locator(".concerns").get_by_text(text)).to_be_in_viewport(ratio=1)

    page.get_by_text("Criteria that are met").click()
    for name, path, line in (
        ("major finding", "shop/part_20.py", "32    return fee(14, 'new')"),
        ("waiver w1", "tests/test_fee.py", "2    assert fee() == 4"),
        ("criterion c1", "shop/part_03.py", "4    return fee(1, 'new')"),
    ):
        page.locator(".concerns").get_by_role("button", name=name).click()
        row = page.locator(".row:has(+ .target)")
        expect(row).to_have_text(line)
        expect(row).to_be_in_viewport()
        expect(page.locator(".file:has(.target) > summary code")).to_have_text(path)
        expect(page.locator(".file:has(.target) > summary")).to_be_in_viewport(ratio=1)
        page.go_back()
        expect(page.locator("#status")).to_be_in_viewport()


def test_the_files_are_listed_filtered_and_coloured(page, tmp_path):
    load(page, large_run(tmp_path), "#section=files")
    expect(page.locator(".listed")).to_have_count(32)
    page.locator(".listed", has_text="part_07.py").click()
    file = page.locator(".file", has_text="shop/part_07.py")
    expect(file.locator("summary")).to_contain_text("+20 −20")
    page.mouse.move(900, 400)
    page.mouse.wheel(0, 600)
    expect(file.locator(".row").first).not_to_be_in_viewport()
    expect(file.locator("summary")).to_be_in_viewport(ratio=1)
    expect(page.locator(".listed[aria-current=true]")).to_contain_text("part_07.py")
    expect(file.locator(".added").first.locator(".k")).to_have_text("return")
    expect(file.locator(".added").first.locator(".x")).to_have_text("new")

    page.get_by_role("button", name="Tests 1").click()
    expect(page.locator(".files .file > summary .tag")).to_have_text(["test"])
    page.get_by_role("button", name="Source 31").click()
    page.get_by_label("Filter files").press_sequentially("_3")
    expect(page.locator(".files .file > summary code")).to_have_text(["shop/part_30.py"])
    page.get_by_role("button", name="waiver w1").click()  # which the filters hide
    expect(page.locator(".target")).to_be_in_viewport()
    page.set_viewport_size({"width": 360, "height": 700})
    assert fits(page)


@pytest.mark.parametrize(
    ("status", "code", "title", "flags"),
    [
        ("interrupted", "cancelled", "interrupted", ""),
        ("budget", "time_limit", "out of time", " --limit time=4h"),
        ("budget", "spend_limit", "budget", " --limit cost=2"),
    ],
)
def test_a_stopped_run_has_its_command_and_its_spend(page, tmp_path, status, code, title, flags):
    journal = Journal(tmp_path, cost=1)
    journal.attempt("main", fault="It is wrong.", seconds=382)
    start(journal, number=2)
    journal.session("main", "worker", 2, 400, cause="budget" if code == "spend_limit" else None)
    journal.add(e.TaskEnded(task="main", status=status, code=code, reason="It stopped."))
    load(page, conclude(journal))
    expect(page.locator("#status")).to_have_text(title)
    assert (page.locator(".outcome > .sign").inner_text() == "$") == (code == "spend_limit")
    expect(page.locator(".command")).to_have_text([f"engine resume {tmp_path}{flags}"])
    assert signs(page, ".attempt > summary > .sign") == ["failed", "interrupted"]
    expect(page.locator(".figure").first).to_contain_text("1 attempt")
    expect(page.locator(".figure", has_text="Spent")).to_contain_text(
        re.compile("1.00.*limit .1.00")
    )
    shares = page.locator(".card:has-text('By role') .share > .line")
    expect(shares).to_have_text(["worker$0.98", "validator$0.0112", "confirmer$0.0112"])


def test_each_failed_task_has_its_own_reason_and_the_checks_of_the_rest_have_ended(page, tmp_path):
    journal = Journal(tmp_path, ["a", "b", "c"])
    journal.fail("a", "The `first` fault.")
    journal.fail("b", "The second fault.")
    journal.attempt("c")
    journal.add(e.CheckEnded(name="own", stage="final", commit=journal.head, status="passed"))
    load(page, conclude(journal))
    expect(page.locator(".reason")).to_have_text("a: The first fault.; b: The second fault.")
    expect(page.locator(".reason code")).to_have_text("first")
    expect(page.locator(".command").last).to_have_text(f"engine resume {tmp_path} --retry-failed")
    assert "pending" not in signs(page, ".sign")


def test_a_send_back_and_a_repair_are_told_in_order(page, tmp_path):
    journal = Journal(tmp_path, ["a", "b"])
    journal.attempt("a")
    journal.attempt("b", merges=False)
    journal.add(e.TaskReturned(task="b", reason="It conflicts with a.", feedback=""))
    journal.attempt("b", 2)
    journal.gate(None, journal.head, fault="They do not fit.")
    journal.add(e.FinalEnded(commit=journal.head, status="failed", reason="They do not fit."))
    journal.add(e.TasksAdded(tasks=(e.Outline(id="repair"),)))
    journal.attempt("repair")
    load(page, journal.end("passed"), "#task=b")
    sent_back = page.locator(".detail .attempt > summary").first
    expect(sent_back).to_contain_text("sent backIt conflicts with a.")
    assert signs(page, ".detail .attempt > summary > .sign") == ["warning", "passed"]
    final = page.locator("summary", has_text="Final gate, before the task repair")
    expect(final).to_contain_text("They do not fit.")
    expect(page.locator(".decider > .link")).to_have_text("repair · Attempt 1")


def test_the_address_and_the_keyboard_choose_a_task(page, tmp_path):
    load(page, crowded_run(tmp_path, 30), "#task=prepare")
    expect(page.locator(".detail h3")).to_have_text("prepare")
    expect(page.locator(".detail h3")).to_be_in_viewport()
    page.evaluate("scrollTo(0, 0); location.hash = 'task=remove'")
    expect(page.locator(".detail h3")).to_have_text("remove")
    expect(page.locator(".detail h3")).to_be_in_viewport()
    (entry := page.locator(".entry", has_text="pkg-002")).press("Enter")
    expect(page.locator(".detail h3")).to_contain_text("pkg-002")
    expect(entry).to_be_focused()


def test_odd_text_reads_as_it_was_written(page, tmp_path):
    first, last, family = "שלום", "עולם", "👨‍👩‍👧"
    journal = Journal(tmp_path, ["a", "b"], title=f"{'x' * 155}{family} and more")
    journal.fail("a", f"{first} Python {last}")
    journal.attempt("b", output="10%\r50%\r100%\r\nDone")
    journal.save_diff(commit_of("a"), {"big.js": ("", "y" * 20_000), "cr.txt": ("", "a\rb")})
    load(page, conclude(journal))
    left_of = """(node, words) => words.map((word) => {
        const texts = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
        while (!texts.nextNode().data.includes(word));
        const range = new Range(), at = texts.currentNode.data.indexOf(word);
        range.setStart(texts.currentNode, at);
        range.setEnd(texts.currentNode, at + word.length);
        return range.getBoundingClientRect().left;
    })"""
    for selector in (".reason", ".concern p"):
        lefts = page.locator(selector).first.evaluate(left_of, [last, "Python", first])
        assert lefts == sorted(lefts)
    expect(page.locator("h1")).to_have_text(f"{'x' * 155}…")
    long_line, with_return = page.locator(".row.added code").all()
    expect(with_return).to_have_text("a␍b")
    assert len(long_line.inner_text()) < 600
    page.get_by_role("button", name="Show all 20,000 characters").click()
    expect(long_line).to_have_text("y" * 20_000)
    page.locator(".entry").last.click()
    assert page.locator(".detail pre").inner_text() == "100%\nDone"


def test_a_live_update_keeps_the_scroll_the_selection_and_the_focus(page, tmp_path):
    journal = Journal(tmp_path)
    journal.attempt("main", output="\n".join(f"line {n}" for n in range(200)))
    journal.save_diff(commit_of("main"), {"a.py": (SOURCE, EDITED)})
    with journal.folder.lock(), serving(journal.read().folder) as server:
        page.goto(server.url)
        expect(page.locator(".row").last).to_be_attached()
        output, heading = page.locator(".detail pre"), page.locator(".detail summary").first
        heading.focus()
        output.evaluate("""(pre) => {
            pre.scrollIntoView({ block: "center" });
            pre.scrollTop = 500;
            getSelection().setBaseAndExtent(pre.firstChild, 0, pre.firstChild, 6);
        }""")
        view = "(pre) => [pre.getBoundingClientRect().top, pre.scrollTop, String(getSelection())]"
        before = output.evaluate(view)
        journal.add(e.Warned(text="This makes the top of the page longer. " * 20))
        start(journal, number=2)
        journal.session("main", "worker", 2)
        journal.read()
        expect(page.locator(".detail .attempt")).to_have_count(2)
        assert output.evaluate(view) == [pytest.approx(before[0], abs=1), 500, "line 0"]
        expect(heading).to_be_focused()


def test_say_goes_once_and_tells_when_it_will_arrive(page, tmp_path):
    journal = Journal(tmp_path)
    start(journal)
    worker = {"role": "worker", "name": "worker", "attempt": 1, "backend": "command", "model": None}
    journal.add(e.SessionStarted(task="main", session="s", **worker))
    box, notice = page.get_by_label("Message for main"), page.get_by_role("status")
    with serving(journal.read().folder) as server:
        with journal.folder.lock():
            page.goto(server.url)
            box.fill("Use a plus.")
            page.get_by_role("button", name="Say").dblclick()
            expect(notice).to_contain_text("The next attempt gets it")
            assert len(list(waiting_messages(journal.folder))) == 1
            journal.add(e.TaskEnded(task="main", status="failed"))
            journal.end("failed")
        expect(page.locator("#status")).to_have_text("failed")
        box.fill("Use a minus.")
        box.press("Enter")
        expect(notice).to_contain_text(f"engine resume {tmp_path} --retry-failed")


def test_an_answer_is_shown_with_its_sender_and_outlasts_a_retry(page, tmp_path, monkeypatch):
    monkeypatch.setenv("LOGNAME", "reviewer")
    journal = Journal(tmp_path, [e.Outline(id="main", approve=True)])
    journal.attempt("main", granted_by="approve")
    with serving(journal.end("paused", "it waits for approval").folder) as server:
        page.goto(server.url)
        page.get_by_placeholder("Your reason").fill("Too long.")
        page.get_by_role("button", name="Reject").click()
        expect(page.get_by_role("status")).to_contain_text("Saved")
        expect(page.locator(".detail .note")).to_have_text(["Rejected by reviewer."])
        expect(page.get_by_text(re.compile("waits for|approval is needed"))).to_have_count(0)

        (waiting,) = waiting_messages(journal.folder)
        limits = journal.read().state.limits
        journal.add(e.RunResumed(repo="/", sandbox="bwrap", limits=limits))
        journal.add(e.Message(task="main", id="1", kind="reject", text="Too long.", by="reviewer"))
        journal.add(e.TaskEnded(task="main", status="failed", code="rejected"))
        journal.add(e.RunResumed(repo="/", sandbox="bwrap", limits=limits, retry_failed=True))
        journal.attempt("main", 2, granted_by="approve")
        waiting.remove()
        journal.end("paused", "it waits for approval")
        expect(page.locator(".detail .attempt")).to_have_count(2)
        expect(page.get_by_role("button", name="Approve")).to_be_visible()
        expect(page.get_by_role("status")).to_be_empty()
        assert signs(page, ".attempt > summary > .sign") == ["failed", "passed"]
        expect(page.locator(".attempt > summary").last).not_to_contain_text("Rejected")
        expect(page.locator(".detail summary").first).to_contain_text("by reviewer: Too long.")


def test_a_question_is_answered_on_the_page_and_the_rungs_and_account_are_shown(page, tmp_path):
    journal = Journal(tmp_path)
    start(journal)
    journal.session("main", "worker", seconds=80, rung=1)
    journal.add(e.AttemptSaved(task="main", commit="c", finished=False, question="Which fee?"))
    with serving(journal.end("paused", "it waits for an answer").folder) as server:
        page.goto(server.url)
        expect(page.locator(".command").first).to_contain_text("engine say")
        page.get_by_role("button", name="The worker asks").click()
        expect(page.locator(".detail > .note")).to_have_text("The worker asks: Which fee?")
        page.get_by_placeholder("Your answer").fill("The flat one.")
        page.get_by_role("button", name="Answer", exact=True).click()
        expect(page.locator(".command")).to_have_text([f"engine resume {tmp_path}"])
        expect(page.get_by_text("The worker asks")).to_have_count(0)

        (waiting,) = waiting_messages(journal.folder)
        assert waiting.text() == "The flat one."
        journal.add(e.RunResumed(repo="/", sandbox="bwrap", limits=journal.read().state.limits))
        journal.add(e.Message(task="main", id="1", kind="say", text=waiting.text()))
        journal.add(e.AttemptStarted(task="main", attempt=1, round=2, onto=BASE, start="c"))
        journal.session("main", "worker", seconds=160, rung=2)
        journal.add(e.AttemptSaved(task="main", commit="d", finished=True, last_message="No lock."))
        waiting.remove()
        journal.end("interrupted")
        expect(page.locator(".accounts")).to_have_text(re.compile("unverified.*No lock"))
        rungs = page.locator(".card:has-text('By rung') .share")
        expect(rungs).to_have_text([re.compile("rung 1.*0.10"), re.compile("rung 2.*0.20")])
        assert signs(page, ".attempt > summary > .sign") == ["asked", "interrupted"]
