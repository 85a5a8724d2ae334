"""The store that machines share: content under its own digest, checked on arrival and cached."""

import hashlib
import json
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import obstore.exceptions
import obstore.store
import trio

from engine.errors import Refusal, Trouble

_Result = TypeVar("_Result")
_STORE_FAULTS = (obstore.exceptions.BaseError, OSError)


class SharedStore:
    def __init__(self, url: str, cache: Path) -> None:
        self._url, self._cache = url, cache
        cache.mkdir(parents=True, exist_ok=True)
        self._store: obstore.store.ObjectStore
        try:
            if url.startswith("file://"):
                self._store = obstore.store.LocalStore.from_url(url, mkdir=True)
            elif "://" in url:
                self._store = obstore.store.from_url(url)
            else:
                self._store = obstore.store.LocalStore(url, mkdir=True)
        except (*_STORE_FAULTS, ValueError) as error:
            raise Refusal(
                f"--store {url}: {_brief(error)}. Name a folder, or s3://BUCKET/PREFIX."
            ) from None

    async def ensure_usable(self) -> None:
        try:
            await self.put_json("Can this store be written?")
        except Trouble as error:
            raise Refusal(f"{error}. Check the address, and the AWS_ variables for S3.") from None

    async def put(self, content: bytes | Path) -> str:
        def upload() -> str:
            digest = _digest(content)
            self._store.put(_name(digest), content)
            return digest

        return await self._in_thread(upload)

    async def put_json(self, value: object) -> str:
        return await self.put(json.dumps(value).encode())

    async def get(self, digest: str) -> Path:
        """The content, as a file of the cache."""
        path = self._cache / Path(digest).name

        def download() -> None:
            draft = self._cache / f".{uuid.uuid4().hex}"
            try:
                with draft.open("wb") as file:
                    file.writelines(self._store.get(_name(digest)).stream())
                _verify(draft, digest)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

        if not path.exists():
            await self._in_thread(download)
        return path

    async def get_json(self, digest: str) -> Any:
        """For what is read once, and so is not cached."""
        content = await self._in_thread(lambda: bytes(self._store.get(_name(digest)).bytes()))
        _verify(content, digest)
        return json.loads(content)

    async def _in_thread(self, work: Callable[[], _Result]) -> _Result:
        try:
            return await trio.to_thread.run_sync(work, abandon_on_cancel=True)
        except _STORE_FAULTS as error:
            raise Trouble(f"the store {self._url} failed: {_brief(error)}") from None


def _name(digest: str) -> str:
    return f"{digest[:2]}/{digest}"


def _digest(content: bytes | Path) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _verify(content: bytes | Path, digest: str) -> None:
    if _digest(content) != digest:
        raise Trouble(f"the store's copy of {digest} is damaged: it does not match its digest")


def _brief(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".")
