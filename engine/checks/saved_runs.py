"""Runs of checks that outlast this process: in the run's folder, and in the cache between runs."""

import functools
import gzip
import json
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import attrs
import cattrs

from engine.checks.run import CheckRun
from engine.text import Mask
from engine.workspace.cache import cache_key
from engine.workspace.workspace import Workspace

_RUN, _BUILDS = "run.json.gz", "builds"
_DROPPED = ".dropped"
_DAY = 24 * 60 * 60


@attrs.frozen
class BaseRun:
    run: CheckRun
    builds: Path | None


class SavedRuns:
    """`how` is all that makes a run, but for the machine and the mission's other settings."""

    def __init__(self, workspace: Workspace, folder: Path | None) -> None:
        self._workspace, self._folder = workspace, folder
        self._mask = workspace.policies.cutter.mask
        self._surroundings = cache_key("surroundings", *_surroundings(workspace))
        self._day = int(time.time() // _DAY)  # It bounds what the surroundings do not show.

    def recall(self, how: str) -> CheckRun | None:
        """Return a run that an earlier engine made for this same run."""
        run = _read(self._file(how), self._mask) if self._folder else None
        return run and attrs.evolve(run, source="resume")

    def save(self, how: str, run: CheckRun) -> None:
        if self._folder and (data := _encoded(run, self._mask)):
            with suppress(OSError):  # The check then runs again.
                self._folder.mkdir(exist_ok=True)
                self._file(how).write_bytes(data)

    def drop(self, how: str) -> None:
        """Forget a run, but not that it was made."""
        if self._folder:
            with suppress(FileNotFoundError):
                self._file(how).rename(self._file(how).with_suffix(_DROPPED))

    def was_dropped(self, how: str) -> bool:
        return self._folder is not None and self._file(how).with_suffix(_DROPPED).exists()

    async def find_on_base(self, how: str) -> BaseRun | None:
        entry = await self._workspace.cache.find(self._key(how))
        if entry is None or (run := _read(entry / _RUN, self._mask)) is None:
            return None
        return BaseRun(attrs.evolve(run, source="cache"), _builds(entry))

    async def keep_on_base(self, how: str, run: CheckRun, builds: Path | None) -> Path | None:
        """Cache a clean pass, and return where its builds now are."""
        data = _encoded(run, self._mask)
        if not data or not run.is_clean_pass:
            return builds
        (entry := self._workspace.new_place()).mkdir()
        (entry / _RUN).write_bytes(data)
        if builds:
            builds.rename(entry / _BUILDS)
        return _builds(await self._workspace.cache.keep(self._key(how), entry))

    def _file(self, how: str) -> Path:
        assert self._folder is not None
        return self._folder / cache_key("check", how, self._surroundings)

    def _key(self, how: str) -> str:
        return cache_key("check", how, self._surroundings, self._day)


def _surroundings(workspace: Workspace) -> Iterator[object]:
    """Yield what may change a check's result, such as the programs and packages installed."""
    policies = workspace.policies
    mission, settings = policies.mission, policies.mission.sandbox
    yield metadata.version("mission-engine"), policies.top, policies.sandbox.kind
    yield policies.sandbox.image, repr((mission.workdir, mission.services, mission.dependencies))
    yield repr(settings), [os.environ.get(name) for name in (*settings.env, "PATH", "TZ", "LANG")]
    search_path = map(Path, os.environ.get("PATH", "").split(os.pathsep))
    programs = dict.fromkeys(each.resolve() for each in search_path if each.is_absolute())
    carried = [item.source for item in policies.carried]
    for folder in (*programs, *carried, *settings.read):
        prefix = folder.parent if folder.name == "bin" else folder
        for each in (folder, *prefix.glob("lib/python3*/*-packages")):
            with suppress(OSError):
                yield each, _listing(each)


def _listing(folder: Path) -> list[tuple[str, int]]:
    """A folder's own time would not do, since a passing lock file moves it."""
    if folder.is_file():  # One may be carried or shown alone.
        return [(folder.name, folder.stat().st_mtime_ns)]
    with os.scandir(folder) as entries:
        return sorted(
            (entry.name, 0 if entry.is_dir() else entry.stat(follow_symlinks=False).st_mtime_ns)
            for entry in entries
            if entry.name != "__pycache__"
        )


def _builds(entry: Path) -> Path | None:
    return entry / _BUILDS if (entry / _BUILDS).is_dir() else None


@functools.cache
def _converter() -> cattrs.Converter:
    converter = cattrs.Converter(unstruct_collection_overrides={frozenset: sorted})
    no_mask = cattrs.override(omit=True)
    converter.register_unstructure_hook(
        CheckRun, cattrs.gen.make_dict_unstructure_fn(CheckRun, converter, mask=no_mask)
    )
    converter.register_structure_hook(
        CheckRun, cattrs.gen.make_dict_structure_fn(CheckRun, converter, mask=no_mask)
    )
    return converter


def _encoded(run: CheckRun, mask: Mask) -> bytes | None:
    """Return None if a name holds a secret. Names are compared unmasked, and all else is masked."""
    names = "\n".join([*(run.tests or ()), *run.unread, *(each.path for each in run.by_setup)])
    if mask(names) != names:
        return None
    return gzip.compress(json.dumps(_converter().unstructure(run)).encode(), compresslevel=1)


def _read(file: Path, mask: Mask) -> CheckRun | None:
    with suppress(OSError, EOFError, ValueError, zlib.error, cattrs.BaseValidationError):
        run = _converter().structure(json.loads(gzip.decompress(file.read_bytes())), CheckRun)
        return attrs.evolve(run, mask=mask)
    return None
