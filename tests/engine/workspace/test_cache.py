import gc
import itertools
import os
import subprocess
import sys

import pytest
import trio

from engine.workspace.cache import Cache, cache_key

SIZE = 100_000
HOLDER = """
import pathlib, sys, trio
from engine.workspace.cache import Cache
cache = Cache(pathlib.Path(sys.argv[1]))
print(trio.run(cache.find, "a"), flush=True)
input()
"""


@pytest.fixture
def new_cache(tmp_path):
    """Each stands for one run. They have room for two entries."""
    return lambda: Cache(tmp_path / "kept", limit=int(2.5 * SIZE))


@pytest.fixture
def keep(tmp_path):
    numbers = itertools.count()

    def keep(cache, key, content=b"x" * SIZE):
        (made := tmp_path / f"made-{next(numbers)}").mkdir()
        (made / "file").write_bytes(content)
        return trio.run(cache.keep, key, made)

    return keep


def keys(cache):
    gc.collect()
    return {entry.name for entry in cache.entries()}


def test_a_key_depends_on_each_input():
    inputs = [("a", "b"), ("ab",), ("b", "a"), (("a", "b"),), ({"a": "b"},), ({"a": "c"},)]
    assert len({cache_key("kind", *each) for each in inputs}) == len(inputs)


def test_the_first_to_keep_a_key_wins_and_the_second_keeps_its_own(new_cache, keep):
    first, second = keep(new_cache(), "a", b"first"), keep(new_cache(), "a", b"second")
    assert trio.run(new_cache().find, "a") == first
    assert [(each / "file").read_bytes() for each in (first, second)] == [b"first", b"second"]


def test_the_longest_unused_goes_and_one_too_large_never_comes(new_cache, keep):
    for age, key in enumerate("ab"):
        os.utime(keep(new_cache(), key).parent, (age, age))
    assert trio.run(new_cache().find, "a")
    assert keys(new_cache()) == {"a", "b"}
    keep(new_cache(), "c")
    assert (keep(new_cache(), "d", b"x" * 3 * SIZE) / "file").exists()
    assert keys(new_cache()) == {"a", "c"}


def test_what_a_run_uses_stays_past_the_limit(new_cache, keep):
    cache = new_cache()
    assert all(folder.exists() for folder in [keep(cache, key) for key in "abc"])
    assert not any(map(new_cache().remove, cache.entries()))


def test_an_entry_is_free_once_its_user_is_killed(new_cache, keep):
    cache, entry = new_cache(), keep(new_cache(), "a").parent
    assert keys(cache) == {"a"}
    argv = [sys.executable, "-c", HOLDER, cache.folder]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert not cache.remove(entry)
        holder.kill()
    assert cache.remove(entry)
    assert keys(cache) == set()


@pytest.mark.parametrize("part", ["content/file", "size"])
@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 0)])
def test_a_damaged_entry_is_made_again(new_cache, keep, part, damage):
    folder = keep(new_cache(), "a")
    damage(folder.parent / part)
    assert keys(new_cache()) == {"a"}
    assert trio.run(new_cache().find, "a") is None
    assert keep(new_cache(), "a") == folder
