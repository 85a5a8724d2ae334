"""Notes on the old tests that a change edits or removes with no need for a waiver."""

from collections.abc import Iterator, Sequence

from engine import runners
from engine.journal.events import Waiver
from engine.waivers.versions import ChangedFiles


def edited_tests(texts: ChangedFiles, waivers: Sequence[Waiver]) -> Iterator[tuple[str, list[str]]]:
    """Yield topics with the tests that they are about."""
    waived = {
        text.label
        for waiver in waivers
        for name in waiver.names or [waiver.name]
        if (text := texts.text_of(name))
    }
    # A waiver for a whole check or file tells nothing of its single tests.
    waived_whole = {path for w in waivers if w.name == w.check for path in w.files}
    changed = [test for test in texts.old_tests() if test.is_changed]
    # An inherited test is reported under the file and class that inherit it.
    inherited = {
        (path, runners.without_case(name).rpartition("::")[2])
        for waiver in waivers
        for name in waiver.names or [waiver.name]
        if not texts.text_of(name)
        for path in waiver.files
    }
    unwaived = [
        test
        for test in changed
        if test.file.path not in waived_whole
        if test.label not in waived
        if (test.file.path, test.names[-1]) not in inherited
    ]
    yield (
        "These old tests were edited, and no check needed that. See that they were not weakened",
        [test.label for test in unwaived if test.new is not None],
    )
    yield (
        "These old tests were removed or renamed, and no check needed that",
        [test.label for test in unwaived if test.new is None],
    )
    accounted_for = {test.file.path for test in changed}.union(*(w.files for w in waivers))
    yield (
        "These test files lost or changed old lines, and no check needed that",
        [
            path
            for path, file in texts.files.items()
            if path not in accounted_for and not file.only_adds_lines
        ],
    )
