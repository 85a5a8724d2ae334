"""Editing, reading and searching, and the output that `run` keeps."""

import json
import random
import shutil

import pytest

from tests.support.model_server import call
from tests.support.secrets import LINES, pieces_in, repeated
from tests.workers.rig import KEY
from tests.workers.test_cuts import told
from tests.workers.test_tools import outputs, results
from workers.tools.conventions import TextFile

BOM = b"\xef\xbb\xbf"


def edit(old, new, **more):
    return "edit_file", {"path": "f", "old": old, "new": new, **more}


def write(content):
    return "write_file", {"path": "f", "content": content}


KEPT = [
    (b"a\r\nb\r\nc\r\n", edit("b", "b\nextra"), b"a\r\nb\r\nextra\r\nc\r\n"),
    (b"a\r\nb\r\nc\r\n", edit("\nb", ""), b"a\r\nc\r\n"),
    (b"a\r\nb\r\nc\r\n", edit("\nb", "\nx\r\ny"), b"a\r\nx\r\ny\r\nc\r\n"),
    (b"a\r\nb\r\nc\r\n", edit("b\r", "x"), b"a\r\nx\r\nc\r\n"),
    (b"a\nb\n", edit("a\r\nb", "a\r\nx\r\nb"), b"a\nx\nb\n"),
    (b"a\rb\r", edit("a\nb", "a\nx\nb"), b"a\rx\rb\r"),
    (b"a\r\nb\nc\r\nd\n", edit("a\nb\nc", "a\nx\nb\nC"), b"a\r\nx\r\nb\nC\r\nd\n"),
    (b"k\r\nk\n", edit("k\n", "k\nv\n"), b"k\r\nk\nv\n"),
    (b"k\r\nk\n", edit("k\n", "k\nv\n", replace_all=True), b"k\r\nv\r\nk\nv\n"),
    (b"k\r\nk\n", edit("k", "k\nv", replace_all=True), b"k\r\nv\r\nk\nv\n"),
    (BOM + b"a\n", edit("\ufeffa", "b"), BOM + b"b\n"),
    (BOM + b"a\n", edit("a", "\ufeffb"), BOM + b"b\n"),
    (b"caf\xe9\nb\n", edit("b", "c"), b"caf\xe9\nc\n"),
    (BOM + b"a\r\nb\r\n", write("x\ny\n"), BOM + b"x\r\ny\r\n"),
    (BOM + b"a\r\n", write("\ufeffx\r\n"), BOM + b"x\r\n"),
    (b"a\r\nb\nc\r\n", write("new\na\nb\nc\n"), b"new\r\na\r\nb\nc\r\n"),
    (b"", write("a\r\nb\n"), b"a\r\nb\n"),
]
REFUSED = [
    (b"caf\xe9\nb\n", edit("b", "\xe9")),
    (b"caf\xe9\nb\n", edit("caf\ufffd", "tea")),
    (b"caf\xe9\nb\n", write("caf\ufffd\nc\n")),
    ("ab".encode("utf-16"), edit("a", "xy")),
    ("ab".encode("utf-16-be"), write("xy")),
    (b"a\r\nb\r\n", edit("a\r\n", "a\n")),
    (b"aaa", edit("aa", "b")),
]


async def change_each(rig, cases):
    """Each case's result, bytes and mode, from one session."""
    calls = []
    for number, (before, (tool, arguments), *_) in enumerate(cases):
        (rig.checkout / str(number)).write_bytes(before)
        (rig.checkout / str(number)).chmod(0o751)
        calls.append((tool, arguments | {"path": str(number)}))
    done = await results(rig, *calls)
    files = [rig.checkout / str(number) for number in range(len(cases))]
    assert {file.stat().st_mode & 0o777 for file in files} == {0o751}
    return [(result.failed, file.read_bytes()) for result, file in zip(done, files, strict=True)]


async def test_a_file_keeps_its_conventions(rig):
    assert await change_each(rig, KEPT) == [(False, after) for *_, after in KEPT]


async def test_a_change_that_would_lose_them_is_refused(rig):
    assert await change_each(rig, REFUSED) == [(True, before) for before, _ in REFUSED]


def test_an_edit_changes_the_text_as_asked_and_no_byte_around_it():
    chance = random.Random(1)
    for _ in range(500):
        ends = chance.choice([["\n"], ["\r\n"], ["\n", "\r\n"]])
        before = "".join(f"<{n}>{chance.choice(ends)}" for n in range(6))
        plain = before.replace("\r", "")
        start = chance.randrange(len(plain) - 6)
        old = plain[start : chance.randrange(start + 6, len(plain) + 1)]
        new = "".join(chance.choices(["x", "\n", old], k=chance.randrange(4)))
        text = TextFile.of("f", before.encode())
        after, count = text.replaced(text.pattern_for(old, any_line_ends=False), new)
        assert (after.decode().replace("\r\n", "\n"), count) == (plain.replace(old, new), 1)
        assert TextFile.of("f", after).line_ends <= text.line_ends
        untouched = before.splitlines(keepends=True)[: plain.count("\n", 0, start)]
        assert after.decode().startswith("".join(untouched))
        assert text.rewritten(plain) == before.encode()


async def test_a_miss_shows_the_count_or_the_nearest_match(rig):
    (rig.checkout / "f").write_text("x = 1\ndef area(w, h):\n\treturn w * h\nx = 1\n")
    often, spacing, typo, absent, every, numbered = await outputs(
        rig,
        edit("x = 1", "y"),
        edit("def area(w, h):\n    return w * h", ""),
        edit("def aera(w, h)", ""),
        edit("class Unheard:", ""),
        edit("x = 1", "y", replace_all=True),
        ("read_file", {"path": "f", "offset": 3, "line_numbers": True}),
    )
    assert "2 times, at lines 1, 4;" in often
    assert spacing.endswith(":\n2\tdef area(w, h):\n3\t\treturn w * h")
    assert typo.endswith(":\n2\tdef area(w, h):")
    assert "nothing there is like it" in absent
    assert every == "Edited f in 2 places."
    assert numbered == "3\t\treturn w * h\n4\ty"


async def test_search_gives_context(rig):
    (rig.checkout / "a-1:2").write_text("one\nhit\nthree\nfour\nfive\nhit\n")
    (rig.checkout / "b").write_text("hit\n")
    plain, around = await outputs(
        rig, ("search", {"pattern": "hit"}), ("search", {"pattern": "hit", "context": 1})
    )
    assert plain == "a-1:2:2:hit\na-1:2:6:hit\nb:1:hit\n"
    assert around == "a-1:2\n1-one\n2:hit\n3-three\n--\n5-five\n6:hit\n\nb\n1:hit\n"


async def test_minified_files_cannot_drown_the_source(rig):
    (rig.checkout / "a.min.js").write_text("é;" * 100_000 + "needle()" + "b;" * 50_000)
    (rig.checkout / "b.min.js").write_text(("c;" * 1000 + "needle\n") * 300)
    (rig.checkout / "m.js").write_text("needle = 1\n")
    (rig.checkout / "many").write_text("hay\n" * 100_000)
    (rig.checkout / "z.min.js").write_text("needle;" * 30_000)
    found, many = await outputs(
        rig, ("search", {"pattern": "needle"}), ("search", {"pattern": "y"})
    )
    assert "\nm.js:1:needle = 1\n" in found
    assert "é;needle()b;" in found
    assert max(map(len, found.splitlines())) < 450
    assert "very long lines were left out" in found
    assert len(many) < 31_000
    assert "There are more" in many


async def test_run_uses_bash_where_there_is_one(rig):
    if not shutil.which("bash"):
        pytest.skip("bash is not installed")
    (rig.checkout / "bin").mkdir()
    (rig.checkout / "bin/sh").symlink_to(shutil.which("sh"))
    which = ("run", {"command": 'echo "$0"'})
    assert await outputs(rig, which) == ["bash\n[exit status 0]"]
    without = await outputs(rig, which, env={"PATH": str(rig.checkout / "bin")})
    assert without == ["sh\n[exit status 0]"]


async def test_cut_output_is_kept_under_a_name_that_every_tool_takes(rig):
    kept = "$TMPDIR/output-1.txt"
    first, again, by_run, by_read, by_search, huge, size, written = await outputs(
        rig,
        ("run", {"command": "printf '\\0'; seq 50000"}),
        ("run", {"command": "printf '\\0'; seq 50000"}),
        ("run", {"command": f"sed -n 25000p {kept}"}),
        ("read_file", {"path": kept, "offset": 25_000, "limit": 1}),
        ("search", {"path": kept, "pattern": "^25000$"}),
        ("run", {"command": "seq 2000000"}),
        ("run", {"command": "wc -c < $TMPDIR/output-2.txt"}),
        ("write_file", {"path": kept, "content": ""}),
    )
    assert f"The whole output is in {kept}." in first
    assert "\n25000\n" not in first
    assert again == first
    assert by_run.startswith("25000\n")
    assert by_read.startswith("25000\n")
    assert by_search == f"{kept}:25000:25000\n"
    assert "first and last 2 MiB of the output are in $TMPDIR/output-2.txt" in huge
    assert int(size.split()[0]) < 4 * 2**20 + 100
    assert written.startswith("Error")
    assert list(rig.checkout.iterdir()) == []


async def test_only_the_newest_outputs_are_kept(rig, monkeypatch):
    monkeypatch.setattr("workers.tools.temporary._MAX_KEPT_FILES", 2)
    loud = [("run", {"command": f"seq {n} 20000"}) for n in range(3)]
    *_, listed, gone, unsearched = await outputs(
        rig,
        *loud,
        ("run", {"command": "cd $TMPDIR; echo output-*"}),
        ("read_file", {"path": "$TMPDIR/output-1.txt"}),
        ("search", {"path": "$TMPDIR/output-1.txt", "pattern": "1"}),
    )
    assert unsearched.startswith("Error")
    assert listed.startswith("output-2.txt output-3.txt\n")
    assert "run that again" in gone


async def test_a_link_in_the_place_of_kept_output_leads_nowhere(rig):
    outside = rig.folder / "outside"
    outside.write_text("private")
    link = ("run", {"command": f"ln -sf {outside} $TMPDIR/output-1.txt"})
    *_, read, climbed = await results(
        rig,
        link,
        ("run", {"command": "seq 20000"}),
        link,
        ("read_file", {"path": "$TMPDIR/output-1.txt"}),
        ("read_file", {"path": "$TMPDIR/../outside"}),
    )
    assert (read.failed, climbed.failed, outside.read_text()) == (True, True, "private")


async def test_no_cut_of_a_result_splits_a_secret(rig, server):
    body = [random.Random(n).randbytes(32).hex() for n in range(6)]
    marks = [f"-----{word} PRIVATE KEY-----" for word in ("BEGIN", "END")]
    (rig.checkout / "pem").write_text("\n".join([marks[0], *body, marks[1], ""]))
    (rig.checkout / "wide").write_text("a" * 29_985 + KEY + "a" * 30_000)
    (rig.checkout / "loud").write_text("a" * 14_985 + KEY + "a" * 9000 + KEY + "a" * 14_985)
    (rig.checkout / "found").write_text(KEY + "a" * 85 + "hit" + "a" * 282 + KEY)
    (rig.checkout / "near").write_text("b" * 385 + KEY)
    calls = [
        call("read_file", path="wide"),
        call("run", command="cat loud; echo; cat pem loud"),
        call("search", pattern="hit"),
        call("edit_file", path="near", old="b" * 300 + "c", new=""),
        call("read_file", path="pem", offset=3, limit=2),
        call("read_file", path="pem", line_numbers=True),
        call("search", pattern=".", path="pem"),
        call("search", pattern=body[3][:4], path="pem"),
        call("search", pattern=body[3][:4], path="$TMPDIR/output-1.txt"),
    ]
    server.queue("m", calls, "Done.")
    await rig.run()
    said = server.requests[-1].tool_results
    assert ["[masked:" in result for result in said] == [True] * len(calls)
    assert [piece for piece in (KEY[:10], KEY[-10:], *body) if piece in json.dumps(said)] == []


async def test_search_still_masks_in_a_file_too_large_to_read(rig, server, monkeypatch):
    monkeypatch.setattr("workers.tools.files._MAX_FILE", 10)
    (rig.checkout / "f").write_text("hit" + "a" * 382 + KEY)
    server.queue("m", call("search", pattern="hit"), "Done.")
    await rig.run()
    [found] = server.requests[-1].tool_results
    assert found.startswith("f:1:hit" + "a" * 382 + "[masked:")


async def test_search_shows_no_single_line_of_a_named_secret(rig, server):
    (rig.checkout / "f").write_text(repeated(2000, secret=LINES))
    server.queue("m", call("search", pattern=";"), "Done.")
    assert not pieces_in(await told(rig, rig.agent()))
