"""What a person sees, in a real terminal."""

import threading

import pytest

from engine.journal import events as e
from engine.journal.fold import begin, fold
from engine.reports.board import Board
from engine.reports.styled import render
from missions import load_mission
from tests.engine.cli.conftest import HOSTILE
from tests.support.missions import FIX, MEND, PASS, call


def test_the_board_fits_five_hundred_tasks_into_any_height():
    limits = e.RunLimits(cost=5, tokens=None, time=600, parallel=100, attempts=3)
    started = e.RunStarted(
        run="r", goal="g", repo="/r", plain=True, base="b", origin=None, branch=None,
        sandbox="bwrap", limits=limits, checks=(), judges=(),
        launch=e.Launch(mission="m", digest="d"),
    )  # fmt: skip
    state, board = begin(started, 0), Board()
    names = [f"task[{number}]" for number in range(500)]
    events = [e.TasksAdded(tasks=tuple(e.Outline(id=name) for name in names))]
    events += [e.TaskStarted(task=name) for name in names[:100]]
    events += [e.TaskEnded(task=name, status="failed") for name in names[:10]]
    for event in events:
        fold(state, event, 0)
        board.take(event, 0)
    assert [len(board.draw(state, 65, 80, height)) for height in (1, 3, 24, 200)] == [1, 3, 24, 92]
    first, *_, more, tally, spend = map(render, board.draw(state, 65, 80, 10))
    assert first.split()[1:] == ["task[10]", "preparing", "1:05"]
    assert more == "  and 83 more under way"
    assert tally == "  10 failed, 90 running, 400 pending"
    assert spend == "  $0.00 of $5.00 · 0 tokens · 1:05 of 10m"


@pytest.mark.slow
def test_the_live_view_shows_the_work_and_gives_way_to_the_last_screen(
    project, server, open_terminal
):
    seen = threading.Event()
    long = call("run", command="true 日本語 " + "and so on " * 20)
    server.queue("worker", long, lambda request: seen.wait(90) and FIX, "Done.")
    server.queue("judge", call("verdict", verdict="pass", summary=HOSTILE), PASS)
    model = {"base_url": server.url, "context": "16k", "price": {"input": 1, "output": 1}}
    project.mission(
        file=project.path / "mission.yaml",
        models={"worker": model, "judge": model},
        roles={"worker": {"model": "worker"}, "validator": {"model": "judge"}},
        limits={"cost": 5},
    )
    terminal, onlooker = open_terminal(project), open_terminal(project)
    terminal.type("engine run; echo exit $?")
    screen = terminal.wait_for("run true 日本語", "of $5.00", "of 2h")
    (row,) = (line for line in screen.splitlines() if "ctx" in line)
    assert row.split()[1:4] == ["main", "#1", "worker"]
    assert row.endswith("…")
    onlooker.type("engine status --watch")
    onlooker.wait_for("run true 日本語")
    seen.set()

    terminal.wait_for("exit 0")
    onlooker.wait_for("Yes. This commit passed", "git merge")
    assert "PASSED" in onlooker.screen("-S", "-100")
    history = terminal.screen("-S", "-100")
    assert "engine run; echo" in history  # the judge's text cleared nothing
    assert "[bold red]markup[/]" in " ".join(history.split())
    assert "ctx" not in history
    assert "\x1b[36mgit merge" in terminal.screen("-e")
    assert terminal.tmux("display", "-p", "#{cursor_flag} #{pane_title}").split()[0] == "1"
    assert "title" not in terminal.tmux("display", "-p", "#{pane_title}")


@pytest.mark.slow
def test_no_color_gives_plain_lines_and_completion_knows_runs_and_tasks(project, open_terminal):
    project.mission(
        MEND, file=project.path / "mission.yaml", tasks=[{"id": "mend", "for_each": ["a b"]}]
    )
    terminal = open_terminal(project)
    terminal.type('eval "$(engine completion bash)"; NO_COLOR=1 engine run; echo exit $?')
    terminal.wait_for("exit 0")
    assert "worker started" in terminal.screen("-S", "-100")
    assert "\x1b[" not in terminal.screen("-e", "-S", "-100")

    (run,) = project.path.glob(".engine/runs/[!.]*")
    terminal.type("clear; engine verd", "Tab")
    terminal.wait_for("engine verdicts")
    terminal.type("", "Tab")
    terminal.wait_for(f"engine verdicts {run.name}")
    terminal.type("m", "Tab")
    terminal.wait_for(r"mend\[a\ b\]")
    terminal.type("; engine check mis", "Tab")
    terminal.wait_for("sion.yaml")


@pytest.mark.slow
def test_on_a_terminal_init_asks_for_the_goal(newcomer, open_terminal):
    terminal = open_terminal(newcomer)
    terminal.type("engine init")
    terminal.wait_for("What do you want done?")
    terminal.type("Make add: add")
    terminal.wait_for("engine check")
    assert load_mission(newcomer.path / "mission.yaml").goal == "Make add: add"
