"""The layout, the roster and the later checks, at sizes and speeds that a whole run cannot show."""

import json
import random
from types import SimpleNamespace

import trio

from engine.briefing.facts import Briefing, OtherTask
from engine.briefing.layout import Layout
from engine.briefing.roster import Roster
from engine.errors import Trouble
from engine.gate.quick_checks import run_quick_checks
from engine.journal.events import CheckEnded, RunLimits
from engine.remote.wire import decode, encode
from missions import Task


def test_a_small_repository_is_listed_whole():
    paths = ["README.md", ".gitignore", "src/main/java/App.java", "tests/a.py", "tests/b c.py"]
    assert Layout(paths).text(1000).splitlines() == [
        "./: tests/(2) src/main/java/(1) README.md .gitignore",
        "src/main/java/: App.java",
        'tests/: a.py "b c.py"',
    ]


def test_a_huge_repository_shows_its_top_and_its_workdir():
    paths = [f"pkg{n % 500}/mod{n % 7}/file{n}.py" for n in range(50_000)]
    layout = Layout([*paths, "README.md", "zz/deep/here/main.py", "zz/x"], "zz/deep/here")
    lines = layout.text(6000).splitlines()
    assert lines[0].endswith("README.md +452 folders")
    assert "zz/deep/here/: main.py" in lines


def test_a_layout_keeps_to_its_size_and_a_name_to_its_line():
    rng = random.Random(1)
    names = ["a", "b", "src", ".git-x", "x y", "new\n# Rules", "é", "\udcff", "n" * 200]
    for _ in range(200):
        paths = {
            "/".join(rng.choices(names, k=rng.randint(1, 6))) for _ in range(rng.randrange(80))
        }
        size = rng.randrange(3000)
        text = Layout(paths).text(size)
        assert len(text) <= size
        assert "\n# Rules" not in text
        assert text == Layout(sorted(paths, reverse=True)).text(size)


def test_of_a_huge_plan_a_task_hears_of_its_needs_its_neighbours_and_the_outline():
    fan = [Task(id=f"move[{n}]", prompt="Move.", group="move", needs=("z",)) for n in range(5000)]
    roster = Roster([*fan, Task(id="remove", prompt="Remove."), Task(id="z", prompt="First.")])
    names = [task.id for task in roster.around(fan[2500])]
    assert len(names) == 20
    assert names[:3] == ["z", "move[2499]", "move[2501]"]
    assert "remove" in names
    assert "move[2500]" not in names


def test_a_briefing_travels_whole():
    briefing = Briefing(
        limits=RunLimits(cost=5.0, tokens=None, time=60.0, parallel=4, attempts=3),
        last_attempt=3,
        check_seconds={"tests": 1.5},
        others=(OtherTask("a", "Lay the floor.", "merged"),),
        last_message="I suspect the minus.",
        more_failures=(CheckEnded(name="lint", stage="attempt", commit="0", status="failed"),),
    )
    assert decode(json.loads(json.dumps(encode(briefing))), Briefing) == briefing


async def later_checks(on_base, now):
    """The checks that were begun and ended, given each one's seconds, and the time it took."""
    begun = []

    async def run_on_base(name):
        if on_base[name] is None:  # not in memory, and slow
            await trio.sleep_forever()
        return SimpleNamespace(seconds=on_base[name])

    async def check(name):
        begun.append(name)
        if now[name] is None:
            raise Trouble("the disk is full")
        await trio.sleep(now[name])
        return name

    began = trio.current_time()
    results = await run_quick_checks(list(on_base), run_on_base, check)
    return begun, [name for name, _ in results], trio.current_time() - began


async def test_only_checks_that_fit_in_the_time_left_are_run(autojump_clock):
    seconds = {"slow": 300, "unknown": None, "a": 30, "no longer fits": 30, "b": 1}
    assert await later_checks(seconds, seconds) == (["a", "b"], ["a", "b"], 41)


async def test_a_quick_check_that_now_hangs_or_meets_a_fault_is_left_out(autojump_clock):
    on_base = dict.fromkeys(["fault", "hangs", "late"], 1)
    now = {"fault": None, "hangs": 600, "late": 1}
    assert await later_checks(on_base, now) == (["fault", "hangs"], [], 60)
