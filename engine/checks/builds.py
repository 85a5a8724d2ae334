"""What a compiler kept from a check's run on the base, as a start for its later runs.

Only the base's code has written it, and each checkout gets a copy of its own.
"""

import os
import re
import time
import tomllib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath

import trio

from engine.workspace.checkout import Checkout
from engine.workspace.copying import copy, is_real_folder, is_way_clear
from engine.workspace.store import Store
from sandbox import remove_tree

_GO = ".cache/go-build"
# Not the finished programs beside these, since a test could run one whose source is gone.
_CARGO_PARTS = ("deps", "incremental", "build", ".fingerprint")
_PROFILES = ("debug", "release")
_C_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".c", ".cc", ".cpp", ".cxx")
_PLAIN_TEST_COMMAND = re.compile(r"(go|cargo) test((?: [\w./=,:-]+)*)")


def builds_follow_changes(paths: Collection[str]) -> bool:
    """Return whether the compilers would notice any edit to a project of these files.

    Cargo takes a vendored crate for unchanged. Go does so with C code outside a package's folder.
    """
    has_vendored_crates = any(path.endswith("/.cargo-checksum.json") for path in paths)
    has_go = any(path.endswith(".go") for path in paths)
    has_c = any(path.endswith(_C_SUFFIXES) for path in paths)
    return not has_vendored_crates and not (has_go and has_c)


async def build_command(script: str, store: Store, commit: str) -> str | None:
    """Return a command that compiles what this one tests, if that saves later runs much work."""
    found = _PLAIN_TEST_COMMAND.fullmatch(script)
    if not found or not builds_follow_changes(await store.files(commit)):
        return None
    program, arguments = found.groups()
    if program == "go":  # Even with no dependency, it compiles the standard library.
        return f"go test -exec=true{arguments}"
    # A project's own crates are compiled again in every checkout.
    naming_dependencies = await store.grep(commit, r"^\[.*dependencies")
    has_dependencies = any(path.endswith("Cargo.toml") for path in naming_dependencies)
    return f"cargo test --no-run{arguments}" if has_dependencies else None


def take_builds(checkout: Checkout, workdir: str, to: Path) -> bool:
    """Move them out of a checkout whose check has ended, and return whether there were any."""
    for path in _places(checkout, workdir):
        if is_way_clear(checkout.place, path) and is_real_folder(checkout.place / path):
            (to / path).parent.mkdir(parents=True, exist_ok=True)
            (checkout.place / path).rename(to / path)
    for target in _targets(checkout, workdir):
        _drop_generated_files(checkout.place / target / "../Cargo.lock", to / target)
    return to.exists()


async def lay_builds(builds: Path, checkout: Checkout, workdir: str) -> None:
    """Copy them into a checkout that has none of its own."""
    laid = [path for path in _places(checkout, workdir) if (builds / path).is_dir()]
    targets = [path for path in _targets(checkout, workdir) if (builds / path).is_dir()]
    roots = [*targets, _go_cache(checkout)]
    free = tuple(root for root in roots if _is_free(checkout.place, root))
    for path in (path for path in laid if path.startswith(free)):
        (checkout.place / path).parent.mkdir(parents=True, exist_ok=True)
        await copy(builds / path, checkout.place / path)
        if path == _go_cache(checkout):
            _expire_test_results(checkout.place / path)
    if any(target in free for target in targets):
        await trio.to_thread.run_sync(_touch_sources, checkout.folder)


def _places(checkout: Checkout, workdir: str) -> list[str]:
    """Return the folders that may hold builds, as paths from the checkout's place."""
    cargo = (
        f"{target}/{profile}/{part}"
        for target in _targets(checkout, workdir)
        for profile in _PROFILES
        for part in _CARGO_PARTS
    )
    return [_go_cache(checkout), *cargo]


def _go_cache(checkout: Checkout) -> str:
    return f"{checkout.home.name}/{_GO}"


def _targets(checkout: Checkout, workdir: str) -> list[str]:
    folders = (PurePosixPath(workdir), *PurePosixPath(workdir).parents)
    return [str(checkout.folder.name / folder / "target") for folder in folders]


def _is_free(root: Path, path: str) -> bool:
    return is_way_clear(root, path) and not os.path.lexists(root / path)


def _drop_generated_files(lock: Path, target: Path) -> None:
    """A build script of the project's may no longer write a file that it did on the base."""
    if not target.is_dir():
        return
    fetched = set()
    with suppress(OSError, ValueError, LookupError):
        packages = tomllib.loads(Path(os.path.normpath(lock)).read_text("utf-8"))["package"]
        own = {package["name"] for package in packages if "source" not in package}
        fetched = {package["name"] for package in packages} - own
    for folder in target.glob("*/build/*"):
        if folder.name.rpartition("-")[0] not in fetched:
            remove_tree(folder)


def _expire_test_results(go_cache: Path) -> None:
    """Do as `go clean -testcache` does, so that every test really runs."""
    (go_cache / "testexpire.txt").unlink(missing_ok=True)
    (go_cache / "testexpire.txt").write_text(f"{time.time_ns()}\n")


def _touch_sources(folder: Path) -> None:
    """Cargo takes a file that is older than its build for unchanged."""
    for parent, inner, files in os.walk(folder):
        is_top_of_a_crate = "Cargo.toml" in files
        inner[:] = [n for n in inner if n != ".git" and not (n == "target" and is_top_of_a_crate)]
        for name in files:
            os.utime(Path(parent, name), follow_symlinks=False)
