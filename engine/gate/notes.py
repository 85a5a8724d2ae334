"""What only a reader of the diff can weigh. Judges and reports are told of it."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from engine.gate.diff import added_text
from engine.gate.submission import Submission
from engine.runners.task_files import task_files
from engine.text import Mask, listing, one_line
from missions import Command, Mission
from workers import Gateway


def notes_on(submission: Submission, mission: Mission, gateway: Gateway) -> list[str]:
    topics = [
        *_about_files(submission, mission),
        ("New attributes change how git checks out these files", submission.converted),
        ("Added lines look like a secret", list(_likely_secrets(submission.diff or "", gateway))),
    ]
    return worded(topics, gateway.mask)


def worded(topics: Iterable[tuple[str, Sequence[str]]], mask: Mask) -> list[str]:
    """Return a note for each topic that has names."""
    # The author chose the names, and must not get a line of the judge's prompt with one.
    return [
        f"{topic}: {listing([one_line(mask(name)) for name in names], 30)}"
        for topic, names in topics
        if names
    ]


def _about_files(submission: Submission, mission: Mission) -> Iterator[tuple[str, list[str]]]:
    gate, old = submission.gate, submission.old_tests
    paths = {change.path for change in submission.changes}
    yield (
        "The mission lets these tests change (may_change), so their old form was not run. "
        "See that they were not weakened",
        sorted(paths.intersection(old.freed)),
    )
    yield (
        "The change edits the runner's configuration. The engine also runs the checks with it "
        "put back",
        sorted(paths.intersection(old.configuration)),
    )
    others = {path for path in paths if old.files.kind(path) in (None, "manifest")}
    visible = [bound for bound in gate.checks if not bound.check.holdout]
    commands = [(f"The check `{bound.label}`", bound.check.run) for bound in visible]
    for command in gate.setup:
        is_install = command == mission.dependencies.install
        commands.append(("`dependencies.install`" if is_install else "`setup`", command))
    commands += [("A service", service.run) for service in mission.services]
    for who, command in commands:
        yield (
            f"{who} names files that changed",
            named_files(command, mission.workdir, others),
        )


def named_files(command: Command, workdir: str, paths: Collection[str]) -> list[str]:
    """Return those of the paths that the command names."""
    words = re.findall(r"[^\s;&|<>()='\"`:]+", command.text)
    words += re.findall(r"""["']([^"'\n]+)["']""", command.text)
    words += [name for word in words for name in task_files(word)]
    named = {posixpath.normpath(posixpath.join(workdir, word)) for word in words}
    return sorted(named.intersection(paths))


def _likely_secrets(diff: str, gateway: Gateway) -> Iterator[str]:
    for name, text in added_text(diff):
        if kinds := gateway.looks_secret(text):
            yield f"{name} ({', '.join(kinds)})"
