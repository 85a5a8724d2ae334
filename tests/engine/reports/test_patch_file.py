"""`change.patch` for a large change."""

import os
import tracemalloc

from engine.reports.artifacts import write_patch
from engine.workspace.store import Store


async def test_a_large_patch_is_written_whole_and_is_never_all_in_memory(tmp_path):
    store, size = Store(tmp_path / "store"), 2**21
    old = await store.empty_tree()
    new = await store.edit(old, {"large": await store.write(b"\0" + os.urandom(size))})
    tracemalloc.start()
    try:
        await write_patch(tmp_path / "patch", store, old, new, lambda text: text)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < size
    assert (tmp_path / "patch").read_bytes() == await store.diff(old, new, "--binary")
