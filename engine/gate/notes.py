"""What only a reader of the diff can weigh. Judges and reports are told of it."""

from collections.abc import Iterator, Sequence

from engine.gate.diff import added_text
from engine.gate.old_tests import OldTests
from engine.gate.rules import named_files
from engine.gate.subject import Subject
from engine.run.site import Site
from engine.text import listing, one_line
from engine.workspace.store import Change


def notes_on(
    site: Site,
    subject: Subject,
    changes: Sequence[Change],
    old: OldTests,
    converted: Sequence[str],
    diff: str,
) -> list[str]:
    topics = [
        *_about_files(site, subject, {change.path for change in changes}, old),
        ("New attributes change how git checks out these files", converted),
        ("Added lines look like a secret", list(_likely_secrets(site, diff))),
    ]
    # The author chose the names, and must not get a line of the judge's prompt with one.
    return [
        f"{topic}: {listing([one_line(site.gateway.mask(name)) for name in names], 30)}"
        for topic, names in topics
        if names
    ]


def _about_files(
    site: Site, subject: Subject, paths: set[str], old: OldTests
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
    commands = [(f"The check `{duty.label}`", duty.check.run) for duty in subject.duties]
    commands += [("`setup`", command) for command in subject.setup]
    commands += [("A service", service.run) for service in site.mission.services]
    for who, command in commands:
        yield f"{who} names files that changed", named_files(command, site.mission.workdir, others)


def _likely_secrets(site: Site, diff: str) -> Iterator[str]:
    for name, text in added_text(diff):
        if kinds := site.gateway.looks_secret(text):
            yield f"{name} ({', '.join(kinds)})"
