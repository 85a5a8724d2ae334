"""The saved diffs, from real git."""

import attrs
import pytest

from engine.journal.events import Outline
from engine.journal.state import Round
from engine.reports.pages.diffs import DiffKeeper, SavedDiffs, key_of
from engine.reports.pages.graph import task_graph
from engine.workspace.store import Store
from tests.engine.reports.journals import Journal


@attrs.define
class Bench:
    store: Store
    history: object

    async def commit(self, files):
        entries = {path: await self.store.write(data) for path, data in files.items()}
        tree = await self.store.edit(await self.store.empty_tree(), entries)
        return await self.store.commit(tree, None, "A change")

    async def diffs(self, *pairs, mask=str):
        state, folder, keys = self.history.state, self.history.folder, []
        for before, after in pairs:
            old, new = await self.commit(before), await self.commit(after)
            state.tasks["main"].rounds.append(Round(1, 1, old, old, commit=new))
            keys.append(key_of(old, new))
        await DiffKeeper(folder, state, self.store, mask).catch_up()
        saved = dict(SavedDiffs(folder).read_new())
        return [{file["path"]: file for file in saved[key]["files"]} for key in keys]


@pytest.fixture
def bench(tmp_path):
    return Bench(Store(tmp_path / "store"), Journal(tmp_path / "run").read())


async def test_each_attempt_gets_its_own_diff_even_an_empty_one(bench):
    lookalike = b"-- a/x\n" + b"c" * 40 + b"\ndiff --git a/y b/y\n@@ -1 +1 @@"
    one, same, two = await bench.diffs(
        ({"a": b"1\n2\n"}, {"a": b"1\n3\n"}), ({"a": b""}, {"a": b""}), ({"a": lookalike}, {})
    )
    assert one["a"]["hunks"] == [{"old": 1, "new": 1, "lines": [" 1", "-2", "+3"]}]
    assert same == {}
    assert (list(two), two["a"]["removed"], two["a"]["notes"]) == (["a"], 4, ["deleted"])


async def test_awkward_names_renames_and_binaries_are_listed(bench):
    names = ["a b/c b/d.txt", "é.txt", 'q"uo\tte é']
    after = {name: name.encode() for name in names} | {"new name": b"kept\n", "pic": b"\0\1"}
    (files,) = await bench.diffs(({"old": b"kept\n"}, after))
    assert set(files) == set(after)
    assert files["new name"]["notes"] == ["was old"]
    assert files["pic"]["hunks"] == []


async def test_a_huge_file_is_cut_and_crowds_out_no_other(bench):
    (files,) = await bench.diffs(({}, {"a.lock": b"0123456789\n" * 50_000, "z.py": b"\x1b[2Jx\n"}))
    assert (files["a.lock"]["added"], files["a.lock"]["cut"]) == (50_000, True)
    assert files["z.py"]["hunks"][0]["lines"] == ["+␛[2Jx"]
    assert SavedDiffs(bench.history.folder).path.stat().st_size < 320_000


async def test_a_secret_over_several_lines_hides_its_hunk(bench):
    def mask(text):
        return text.replace("top\nsecret", "[masked]")

    (files,) = await bench.diffs(({"a": b"top\nsecret\n"}, {"a": b"top\nsecret\nx\n"}), mask=mask)
    assert (files["a"]["hunks"], files["a"]["cut"]) == ([], True)


async def test_a_torn_line_is_passed_over_and_nothing_is_saved_twice(bench):
    await bench.diffs(({}, {"a": b"1\n"}))
    path = SavedDiffs(bench.history.folder).path
    path.write_bytes(path.read_bytes() + b'{"key":"to')
    (files,) = await bench.diffs(({}, {"b": b"1\n"}))
    assert list(files) == ["b"]
    assert len(path.read_bytes().splitlines()) == 3


def test_the_graph_folds_fan_outs_and_crowds():
    outlines = [Outline(id="last", needs=("fan", "t0")), Outline(id="first")]
    outlines += [Outline(id=f"fan[{n}]", group="fan", needs=("first",)) for n in range(2)]
    outlines += [Outline(id=f"t{n}") for n in range(9)]
    nodes = task_graph(outlines)
    drawn = {n.name: (len(n.tasks), n.column, {nodes[i].name for i in n.needs}) for n in nodes}
    assert drawn == {
        "first": (1, 0, set()),
        "t0": (1, 0, set()),
        "": (8, 0, set()),
        "fan": (2, 1, {"first"}),
        "last": (1, 2, {"fan", "t0"}),
    }
