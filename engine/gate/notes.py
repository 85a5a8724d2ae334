"""What only a reader of the diff can weigh. Judges and reports are told of it."""

from collections.abc import Iterator, Sequence

from engine.checks.old_tests import OldTests
from engine.gate.context import JobContext
from engine.gate.diff import added_text
from engine.gate.input import GateInput
from engine.gate.rules import named_files
from engine.text import listing, one_line
from engine.workspace.store import Change


def notes_on(
    context: JobContext,
    gate: GateInput,
    changes: Sequence[Change],
    old: OldTests,
    converted: Sequence[str],
    diff: str,
) -> list[str]:
    topics = [
        *_about_files(context, gate, {change.path for change in changes}, old),
        ("New attributes change how git checks out these files", converted),
        ("Added lines look like a secret", list(_likely_secrets(context, diff))),
    ]
    # The author chose the names, and must not get a line of the judge's prompt with one.
    return [
        f"{topic}: {listing([one_line(context.gateway.mask(name)) for name in names], 30)}"
        for topic, names in topics
        if names
    ]


def _about_files(
    context: JobContext, gate: GateInput, paths: set[str], old: OldTests
) -> Iterator[tuple[str, list[str]]]:
    yield (
        "The mission lets these tests change (may_change), so their old form was not run. "
        "See that they were not weakened",
        sorted(paths.intersection(old.freed)),
    )
    yield (
        "The change edits files that hold old tests or the runner's configuration. The engine "
        "also runs the checks with these put back",
        sorted(paths.intersection(old.put_back)),
    )
    others = {path for path in paths if old.files.kind(path) in (None, "manifest")}
    commands = [(f"The check `{bound.label}`", bound.check.run) for bound in gate.bound_checks]
    commands += [("`setup`", command) for command in gate.setup]
    commands += [("A service", service.run) for service in context.mission.services]
    for who, command in commands:
        yield (
            f"{who} names files that changed",
            named_files(command, context.mission.workdir, others),
        )


def _likely_secrets(context: JobContext, diff: str) -> Iterator[str]:
    for name, text in added_text(diff):
        if kinds := context.gateway.looks_secret(text):
            yield f"{name} ({', '.join(kinds)})"
