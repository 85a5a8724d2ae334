"""Explains a failure that comes of a dependency which was declared, but not locked or installed."""

import re
from collections.abc import Callable, Sequence

import attrs

from engine.globs import Globs
from engine.journal.failures import Failure
from engine.text import listing
from engine.workspace.store import Change
from missions import Dependencies
from workers import UPDATE_PROGRAM

_MANIFESTS = ("pyproject.toml", "Pipfile", "package.json", "Cargo.toml", "go.mod", "Gemfile")
_NOT_INSTALLED = re.compile(
    r"No module named|Cannot find (?:module|package)|Failed to resolve import"
    r"|missing go\.sum entry|no required module provides|no matching package named"
    r"|(?i:lock ?file)|are in sync|poetry\.lock"
)


def with_dependency_hint(
    failure: Failure,
    changes: Sequence[Change],
    dependencies: Dependencies,
    warn: Callable[[str], None],
) -> Failure:
    """Tell the worker what it can do. Where that is nothing, tell the person too."""
    manifests = Globs((*_MANIFESTS, *dependencies.files))
    edited = listing([change.path for change in changes if change.path in manifests])
    if not edited or not _NOT_INSTALLED.search(failure.feedback):
        return failure
    cause = f"The change edits {edited}, and a dependency seems not to be locked or installed."
    if dependencies.update:
        advice = f"{cause} Run `{UPDATE_PROGRAM}` after you edit a manifest."
        return attrs.evolve(failure, feedback=f"{failure.feedback}\n\n{advice}")
    advice = (
        f"{cause} A worker can update a lock file only if the mission has `dependencies.update`, "
        "such as `uv sync` or `npm install`."
    )
    warn(advice)
    reason = f"{failure.reason} (to let a worker add a dependency, set `dependencies.update`)"
    return attrs.evolve(failure, reason=reason, feedback=f"{failure.feedback}\n\n{advice}")
