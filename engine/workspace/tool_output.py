"""Tells the ignored files that a worker may have meant from the caches and builds of its tools.

A file is meant unless it is known to be a tool's: a needless warning costs less than lost work.
"""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from engine.globs import Globs

_OUTPUT = (
    *(".git", ".engine/", "__pycache__/", ".venv", "*.egg-info/", ".eggs/", ".tox/", ".nox/"),
    *(".*cache", "**/tmp/cache/", "**/var/cache/", ".hypothesis/", ".benchmarks/", ".testmondata*"),
    *(".coverage", ".coverage.*", "coverage.xml", "coverage.out", "lcov.info", "junit.xml"),
    *("htmlcov/", ".nyc_output/", "test-results/", "playwright-report/", "*.tsbuildinfo"),
    *("**/node_modules/.*", ".yarn/", ".pnp.*", ".pnpm-store/", ".turbo/", ".nx/", ".angular/"),
    *(".next/", ".nuxt/", ".svelte-kit/", ".astro/", ".docusaurus/", "**/.husky/_/"),
    *(".gradle/", ".kotlin/", ".dart_tool/", ".terraform/", ".build/", ".stack-work/", "_build/"),
    *("**/vendor/bundle/", ".deps/", ".libs/", ".DS_Store", ".*.swp", "**/build/lib/"),
    *("*.lock", "package-lock.json", "pnpm-lock.yaml"),
)
# A tool leaves one of these at the top of a folder that it fills.
_MARKS = frozenset(
    (
        *("CACHEDIR.TAG", "CMakeCache.txt", "build.ninja", "pyvenv.cfg", "conda-meta"),
        *(".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", ".bin"),
        *("autoload.php", "modules.txt"),
    )
)
# People keep their own files under these names too, so a built file must show that it is a build.
_BUILD_FOLDER = re.compile(r"(?:(?!src/)[^/]+/)*?(?:build|dist|out|target|bin|obj|lib|coverage)/")
_BUILT = re.compile(
    r"\.(?:[cm]?js|map|d\.ts|css|html|o|d|a|so|dylib|dll|exe|pyc|class|jar|whl|gz|wasm)$"
)
_SOURCES = (".c", ".cc", ".cpp", ".ts", ".tsx", ".java", ".scss")
_TEST_DATA = re.compile(r"(?:test|fixture|data)[^/]*/")
_MOST_OF_A_KIND = 10  # more built files with one suffix are a build's, wherever they lie


def meant_files(folder: Path, entries: Sequence[str], lent: Sequence[str], since: int) -> list[str]:
    """Return the files that may be meant, among these paths and inside them.

    `lent` are patterns to pass over. Only a file whose change time is after `since` counts.
    """
    files = sorted(set(_written(folder, entries, Globs((*_OUTPUT, *lent)), since)))
    programs = {path for path in files if _is_program(folder / path)}
    built = [path for path in files if _BUILT.search(path)]
    builds = tuple({found[0] for p in (*programs, *built) if (found := _BUILD_FOLDER.match(p))})
    loose = [folder / path for path in built if not path.startswith(builds)]
    kinds = Counter(file.suffix for file in loose)
    output = {file for file in loose if kinds[file.suffix] > _MOST_OF_A_KIND or _has_source(file)}
    output |= {folder / path for path in programs if not _TEST_DATA.search(path)}
    return [path for path in files if not path.startswith(builds) and folder / path not in output]


def _written(folder: Path, entries: Iterable[str], skipped: Globs, since: int) -> Iterator[str]:
    """No link is followed. What its owner cannot read is passed over, as git could not keep it."""
    pending = [entry.rstrip("/") for entry in entries]
    while pending:
        path = pending.pop()
        with suppress(OSError):
            status = (folder / path).lstat()
            mode = status.st_mode
            if not mode & stat.S_IRUSR:
                continue
            if stat.S_ISDIR(mode) and mode & stat.S_IXUSR and f"{path}/" not in skipped:
                names = os.listdir(folder / path)  # noqa: PTH208
                if _MARKS.isdisjoint(names):
                    pending += (f"{path}/{name}" for name in names)
            is_file = stat.S_ISREG(mode) or stat.S_ISLNK(mode)
            if is_file and status.st_ctime_ns > since and path not in skipped:
                yield path


def _has_source(file: Path) -> bool:
    return any(os.path.lexists(file.with_suffix(suffix)) for suffix in _SOURCES)


def _is_program(file: Path) -> bool:
    """Whether it is a compiled one. A script is not."""
    if file.is_symlink() or not file.stat().st_mode & stat.S_IXUSR:
        return False
    with file.open("rb") as content:
        return b"\0" in content.read(64)
