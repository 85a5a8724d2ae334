"""Strips a held-out check's run of all text that the code under test could have chosen."""

import hmac
import os
import secrets
import sys
from collections.abc import Mapping
from contextlib import suppress

import attrs
import trio

from engine import runners
from engine.checks.run import CheckRun
from engine.text import inert

_WITHHELD = "(withheld, since the check is held out)"
# It is random, so that code cannot search for names whose stand-ins spell a message.
_KEY = secrets.token_bytes(32)


def stripped(run: CheckRun, on_base: CheckRun | None) -> CheckRun:
    """Return what the rest of the engine may know. `on_base` is None for the base's own run.

    The result is built field by field, so that a new field is withheld until it is named here.
    """
    on_base = on_base or run
    return CheckRun(
        exit_code=_exit_code(run, on_base),
        failure=run.failure,
        seconds=run.seconds,
        tests=None if run.tests is None else _tests(run.tests, on_base),
        report_problem=run.report_problem and _WITHHELD,
        report_expected=run.report_expected,
        unread=(_WITHHELD,) if run.unread else (),
        by_setup=run.by_setup,  # from before the hidden files were there
        mask=run.mask,
    )


async def show_to_the_person(heading: str, output: str) -> None:
    """Write to standard error, unless this is CI, whose logs others can read."""
    if os.environ.get("CI") or not output.strip():
        return
    lines = [f"{heading}:", *(f"  | {line}" for line in output.splitlines())]
    text = inert("\n".join(lines) + "\n")
    with suppress(OSError):  # The terminal has gone, and the run goes on.
        await trio.to_thread.run_sync(sys.stderr.write, text, abandon_on_cancel=True)


def _exit_code(run: CheckRun, on_base: CheckRun) -> int | None:
    """Keep only whether it failed, and whether it did so as the base did."""
    if not run.exit_code:
        return run.exit_code
    if on_base.exit_code and run.exits_like(on_base):
        return on_base.exit_code
    alike = (on_base.exit_code, len(run.without_suites(run.failed)))
    return next(code for code in (1, 2, 3) if code not in alike)


def _tests(
    tests: Mapping[str, runners.TestResult], on_base: CheckRun
) -> dict[str, runners.TestResult]:
    known = on_base.tests or {}
    unloaded = sorted(map(runners.without_load_error, on_base.unloaded), key=len, reverse=True)
    kept = [tests[name] for name in known if name in tests]  # An order could carry text too.
    renamed = [
        attrs.evolve(test, id=_stand_in(name, known, unloaded))
        for name, test in tests.items()
        if name not in known
    ]
    renamed.sort(key=lambda test: test.id)
    return {
        test.id: attrs.evolve(test, detail=test.detail and _WITHHELD) for test in (*kept, *renamed)
    }


def _stand_in(name: str, known: Mapping[str, object], unloaded: list[str]) -> str:
    """Keep what the base's run had of the name: runs are compared by a test's parent and file."""
    token = "withheld-" + hmac.digest(_KEY, name.encode(), "sha256").hex()[:12]
    if runners.is_load_error(name):
        return runners.as_load_error(token)
    parent = runners.subtest_parent(name)
    if parent in known:
        return f"{parent} (subtest {token})"
    file = next((file for file in unloaded if name.startswith(file)), "")
    return f"{file} {token}".lstrip()
