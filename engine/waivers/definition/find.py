"""Finds what a change did to a check's definition."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import attrs

from engine.checks.old_tests import OldTests
from engine.checks.runner import CheckRun
from engine.workspace.store import Change, Entry, Store
from missions import Command, Tests

Role = Literal["test", "data", "settings", "script"]


@attrs.frozen
class DefinitionFile:
    role: Role
    restored: Entry | None  # the change's file with its part of the definition as on the base


@attrs.frozen(kw_only=True)
class Definition:
    changed: Mapping[str, DefinitionFile]  # with all that `OldTests.put_back` has
    runs_tests: bool = True  # a linter does not: to it, tests are part of the program
    measures_coverage: bool = False
    named_new_tests: Collection[str] = ()  # added tests that the command or its scripts ask for


async def find_definition(
    store: Store,
    *,
    base: str,
    changes: Sequence[Change],
    old_tests: OldTests,
    command: Command,
    workdir: str,
    tests: Tests,
    on_base: CheckRun,
) -> Definition:
    """Sort the `changes`, which lead from the base. `may_change` is for the caller to apply."""
    configuration = old_tests.configuration
    changed = {
        path: DefinitionFile("settings" if path in configuration else "test", entry)
        for path, entry in old_tests.put_back.items()
    }
    named = [path for path in old_tests.added_code if path in command.text]
    return Definition(changed=changed, named_new_tests=named)
