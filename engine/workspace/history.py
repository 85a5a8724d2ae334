"""Looks into what some commits can reach, and the base cannot."""

import hashlib
import os
from collections.abc import Collection, Iterable, Sequence

import attrs

from engine.workspace.store import Store

_LARGEST_SEARCHED = "1m"
_SEARCHED_AT_ONCE = 2000


@attrs.frozen
class History:
    store: Store
    base: str

    async def holds_text(self, texts: Sequence[str], tips: Iterable[str]) -> bool:
        """Search the messages, the names and the files of up to 1 MiB."""
        objects = await self._objects(tips, f"--filter=blob:limit={_LARGEST_SEARCHED}")
        for start in range(0, len(objects), _SEARCHED_AT_ONCE):
            async with self.store.mapped(objects[start : start + _SEARCHED_AT_ONCE]) as (data, _):
                if any(data.find(os.fsencode(text), 0) >= 0 for text in texts):
                    return True
        return False

    async def holds_blob(self, blobs: Collection[str], tips: Iterable[str]) -> bool:
        return any(name in blobs for name in await self._objects(tips))

    async def base_holds(self, text: str) -> bool:
        search = ("grep", "-q", "-F", "-f", "-", self.base, "--")
        code, _, _ = await self.store.git.attempt(*search, stdin=os.fsencode(text))
        return code == 0

    def names_of(self, contents: Iterable[bytes]) -> set[str]:
        """Return what git would call these files, which must not be given to it."""
        objects = (b"blob %d\0%s" % (len(content), content) for content in contents)
        return {hashlib.new(self.store.object_format, each).hexdigest() for each in objects}

    async def _objects(self, tips: Iterable[str], *options: str) -> list[str]:
        revisions = "".join(f"{each}\n" for each in (*tips, f"^{self.base}", f"^{self.base}:"))
        walk = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any", *options)
        return (await self.store.git.line(*walk, "--stdin", stdin=revisions.encode())).split()
