"""What a file is to the test runners. Paths are from the repository's top, with `/`."""

import posixpath
from pathlib import PurePosixPath

from engine.runners import table
from engine.runners.runner import InlineTests, ManifestPart, PathPatterns, Restore

_ANY_RUNNERS_TESTS = PathPatterns(
    r"(?:[Tt]ests?|testdata|(?:unit|integration)_?tests)/.+", r"[^/]*\.snap"
)


def is_test_path(path: str) -> bool:
    """Return whether it is a test, or data that tests compare with."""
    return path in _ANY_RUNNERS_TESTS or any(path in runner.tests for runner in table.RUNNERS)


def is_runner_config(path: str) -> bool:
    """Return whether the whole file steers a runner, so that even adding it can change tests."""
    return any(path in runner.configuration for runner in table.RUNNERS)


def is_manifest(path: str) -> bool:
    """Return whether a part of the file is a runner's. Source with inline tests counts."""
    return bool(_restorers(path)) and not is_runner_config(path)


def is_code(path: str) -> bool:
    """Return whether a runner may load the file along with its tests."""
    return any(path.endswith(runner.code_suffixes) for runner in table.RUNNERS)


def inline_tests_of(path: str) -> InlineTests | None:
    """Return how a source file holds tests, if its language allows that."""
    for runner in table.RUNNERS:
        if runner.inline_tests and path.endswith(runner.inline_tests.suffix):
            return None if is_runner_config(path) or _manifest_parts(path) else runner.inline_tests
    return None


def module_name(path: str) -> str:
    """Return the word by which other code imports this file."""
    file = PurePosixPath(path)
    stands_for_folder = any(file.stem == runner.folder_module for runner in table.RUNNERS)
    return file.parent.name if stands_for_folder else file.stem


def module_in_test_names(path: str) -> list[str]:
    """Return the parts of a file's module, as the names of its tests would spell them."""
    below_src = f"/{path}".rpartition("/src/")[2]
    parts = posixpath.splitext(below_src)[0].strip("/").split("/")
    left_out = {runner.folder_module for runner in table.RUNNERS if runner.names_tests_by_module}
    return parts[:-1] if parts[-1] in left_out else parts


def restore_runner_section(path: str, base: bytes | None, new: bytes | None) -> bytes | None:
    """Return `new` with the runners' parts as in `base`, or `new` itself if they mean the same.

    None stands for no file.
    """
    restorers = _restorers(path)
    if not restorers or new == base:
        return new
    if new is None and inline_tests_of(path):
        return None  # Tests cannot be put back without the code around them.
    base_text, new_text = _decode(base), _decode(new)
    restored = _restored(restorers, base_text, new_text)
    if restored is None:
        # A runner may accept what we cannot read, so the base stands, unless it is what is broken.
        base_is_readable = _restored(restorers, base_text, base_text) is not None
        return base if base_is_readable else new
    if restored == new_text:
        return new
    return base if new is None else restored.encode(errors="surrogateescape")


def _restorers(path: str) -> list[Restore]:
    if inline := inline_tests_of(path):
        return [inline.restore]
    return [part.restore for part in _manifest_parts(path)]


def _manifest_parts(path: str) -> list[ManifestPart]:
    return [part for runner in table.RUNNERS for part in runner.manifests if path in part.files]


def _restored(restorers: list[Restore], base: str, new: str) -> str | None:
    """Put each runner's part back in turn. Return None if a text cannot be parsed."""
    try:
        for restore in restorers:
            new = restore(base, new)
    except (ValueError, RecursionError):
        return None
    return new


def _decode(data: bytes | None) -> str:
    return (data or b"").decode("utf-8-sig", errors="surrogateescape")
