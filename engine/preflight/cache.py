"""Chooses the cache that a run uses."""

import os
from pathlib import Path

from engine.errors import Refusal
from engine.journal.folder import cache_folder
from engine.workspace.cache import DEFAULT_LIMIT, Cache


def shared_cache() -> Cache:
    """Return the cache of all this user's runs."""
    megabytes = os.environ.get("ENGINE_CACHE_MB") or str(DEFAULT_LIMIT // 10**6)
    if not megabytes.isdecimal():
        raise Refusal(f"ENGINE_CACHE_MB is {megabytes!r}. Set it to a whole number, such as 5000.")
    return Cache(cache_folder() / "kept", int(megabytes) * 10**6)


def cache_for(work: Path, *, no_cache: bool) -> Cache:
    """With `no_cache` it is an empty one, which goes with the run's checkouts."""
    return Cache(work / "passing/kept") if no_cache else shared_cache()
