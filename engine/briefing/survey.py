"""What is the same for every task of a run, and so is read once."""

import attrs
import trio

from engine.briefing.layout import Layout
from engine.workspace.store import Store

_LATEST_COMMITS = 5


@attrs.define
class Survey:
    _lock: trio.Lock = attrs.Factory(trio.Lock)
    _found: tuple[Layout, list[str]] | None = None

    async def read(self, store: Store, base: str, workdir: str) -> tuple[Layout, list[str]]:
        """The base's layout, and the subjects of its latest commits."""
        async with self._lock:
            if self._found is None:
                log = ("log", "-z", f"-{_LATEST_COMMITS}", "--format=%s", base, "--")
                subjects = await store.git.records(*log)
                self._found = Layout(await store.files(base), workdir), subjects
            return self._found
