"""Notes on the old tests that a change edits or removes with no need for a waiver."""

from collections.abc import Collection, Iterator, Sequence

from engine.journal.events import Waiver
from engine.waivers.versions import ChangedFiles


def edited_tests(
    texts: ChangedFiles, waivers: Sequence[Waiver], paths: Collection[str]
) -> Iterator[tuple[str, list[str]]]:
    """Yield topics with the tests that they are about. `paths` are those of this change."""
    waived = {
        text.label
        for waiver in waivers
        for name in waiver.names or [waiver.name]
        if (text := texts.text_of(name))
    }
    # A waiver for a whole check or file tells nothing of its single tests.
    waived_whole = {path for w in waivers if w.name == w.check for path in w.files}
    changed = [test for test in texts.old_tests() if test.is_changed]
    unwaived = [
        test
        for test in changed
        if test.file.path in paths and test.file.path not in waived_whole
        if test.label not in waived
    ]
    yield (
        "The change edits these old tests, which still pass in their old form. "
        "See that they were not weakened",
        [test.label for test in unwaived if test.new is not None],
    )
    yield (
        "The change removes or renames these old tests, which still pass in their old form",
        [test.label for test in unwaived if test.new is None],
    )
    accounted_for = {test.file.path for test in changed}.union(*(w.files for w in waivers))
    yield (
        "The change edits or removes lines of these test files. The checks pass with the old lines too",
        [
            path
            for path, file in texts.files.items()
            if path in paths and path not in accounted_for and not file.only_adds_lines
        ],
    )
