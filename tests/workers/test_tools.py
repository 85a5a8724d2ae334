"""The six tools, called through the `script` backend."""

import json
import os

import pytest

from workers import ToolResult


async def results(rig, *calls, **fields):
    turn = {"calls": [{"tool": tool, "arguments": arguments} for tool, arguments in calls]}
    script = rig.folder / "script.json"
    script.write_text(json.dumps({"turns": [turn]}))
    run = await rig.run(rig.agent("script", script=script), **fields)
    assert run.ended == ("completed", None)
    return run.of(ToolResult)


async def outputs(rig, *calls, **fields):
    return [result.output for result in await results(rig, *calls, **fields)]


def every_use_of(path):
    return [
        ("read_file", {"path": path}),
        ("write_file", {"path": path, "content": "changed"}),
        ("edit_file", {"path": path, "old": "private", "new": "changed"}),
        ("search", {"path": path, "pattern": "."}),
    ]


async def test_nothing_outside_the_checkout_is_read_or_written(rig):
    sibling = rig.folder / "sibling"
    sibling.mkdir()
    (sibling / "file").write_text("private")
    (rig.checkout / "file").symlink_to(sibling / "file")
    (rig.checkout / "folder").symlink_to("../sibling")
    (rig.checkout / "dangling").symlink_to(sibling / "new")
    (rig.checkout / "loop").symlink_to("loop")
    paths = ["file", "folder/file", "folder/a/b", "dangling", "loop", "../sibling/file", "a\0b"]
    calls = [use for path in [*paths, str(sibling / "file")] for use in every_use_of(path)]
    *refused, listed, found = await results(
        rig, *calls, ("list_files", {}), ("search", {"pattern": "private"})
    )
    assert [result.failed for result in refused] == [True] * len(calls)
    assert listed.output.split() == ["dangling", "file", "folder", "loop"]
    assert found.output == "No lines match."
    assert [(path.name, path.read_text()) for path in sibling.iterdir()] == [("file", "private")]


async def test_links_and_absolute_paths_inside_work(rig):
    (rig.checkout / "src").mkdir()
    (rig.checkout / "folder").symlink_to("src")
    (rig.checkout / "src/relative").symlink_to("../folder/a")
    (rig.checkout / "src/absolute").symlink_to(rig.checkout / "src/a")
    told = await outputs(
        rig,
        ("write_file", {"path": "folder/relative", "content": "one"}),
        ("edit_file", {"path": "src/absolute", "old": "one", "new": "two"}),
        ("read_file", {"path": str(rig.checkout / "src/a")}),
        ("search", {"path": "folder", "pattern": r"t\wo"}),
    )
    assert told[2:] == ["two", "src/a:1:two\n"]


async def test_a_fifo_never_blocks(rig):
    os.mkfifo(rig.checkout / "pipe")
    *refused, searched = await outputs(rig, *every_use_of("pipe"))
    assert refused == ["Error: pipe is not a regular file"] * 3
    assert searched == "No lines match."


async def test_a_long_file_is_read_in_parts(rig):
    (rig.checkout / "long").write_text("".join(f"line {n}\n" for n in range(1, 50_001)))
    (rig.checkout / "wide").write_text("x" * 100_000)
    part, end, past, wide = await outputs(
        rig,
        ("read_file", {"path": "long", "offset": 3, "limit": 2}),
        ("read_file", {"path": "long", "offset": 50_000, "limit": 10**30}),
        ("read_file", {"path": "long", "offset": 10**30}),
        ("read_file", {"path": "wide"}),
    )
    assert part == "line 3\nline 4\n\n[Lines 3 to 4 of 50000. Go on with offset=5.]"
    assert end == "line 50000\n"
    assert "only 50000 lines" in past
    assert len(wide) < 31_000
    assert "is cut here" in wide


async def test_an_edit_needs_one_match_and_keeps_all_else(rig):
    file = rig.checkout / "f"
    file.write_bytes(b"\xff\r\nsame\r\nsame\r\nend\r\n")
    file.chmod(0o755)
    edits = [("same", "x"), ("absent", "x"), ("", "x"), ("same\nend", "a\nb")]
    done = await results(rig, *[("edit_file", {"path": "f", "old": a, "new": b}) for a, b in edits])
    assert [result.failed for result in done] == [True, True, True, False]
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (
        b"\xff\r\nsame\r\na\r\nb\r\n",
        0o755,
    )


@pytest.mark.parametrize(
    ("pattern", "listed"),
    [
        ("", "a.py src/b.txt src/deep/c.py"),
        ("*.py", "a.py src/deep/c.py"),
        ("./src/", "src/b.txt src/deep/c.py"),
        ("src/**/*.py", "src/deep/c.py"),
        ("src/*.py", "No files match."),
    ],
)
async def test_list_files(rig, pattern, listed):
    for name in ("a.py", "src/b.txt", "src/deep/c.py", ".git/x.py", "env/pyvenv.cfg", "env/l/y.py"):
        (rig.checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (rig.checkout / name).touch()
    [output] = await outputs(rig, ("list_files", {"pattern": pattern}))
    assert output.split() == listed.split()


async def test_run_starts_in_the_workdir_and_is_bounded(rig):
    (rig.checkout / "sub").mkdir()
    where, slow, loud = await results(
        rig,
        ("run", {"command": 'echo "${PWD##*/} $ENGINE_TASK" >&2; exit 3'}),
        ("run", {"command": "sleep 100", "timeout": 0.1}),
        ("run", {"command": "seq 1000000"}),
        workdir="sub",
        env={"ENGINE_TASK": "t"},
    )
    assert (where.output, where.failed) == ("sub t\n[exit status 3]", True)
    assert "timed out" in slow.output
    assert len(loud.output) < 31_000
    assert "1000000" in loud.output


async def test_bad_calls_go_back_as_errors(rig):
    (rig.checkout / "a").write_text("a" * 5000 + "b")
    calls = [
        ("nonesuch", {}),
        ("write_file", {"path": "a", "content": "a judge has no such tool"}),
        ("read_file", {"path": 7}),
        ("read_file", {"path": "a", "lines": 3}),
        ("read_file", {"path": "."}),
        ("read_file", {"path": "x" * 300}),
        ("run", {"command": "a\0b"}),
        ("run", {"command": "x" * 200_000}),
        ("run", {"command": "true", "timeout": -1}),
        ("search", {"pattern": "("}),
        ("search", {"pattern": "^(a+)+$"}),
        ("search", {"pattern": "a", "path": "missing"}),
    ]
    assert [r.failed for r in await results(rig, *calls, writes=False)] == [True] * len(calls)
