"""The old and the new text of the files whose old form judges a change."""

import functools
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

import attrs

from engine.waivers.blocks import Block, Names, block_of, blocks_in
from engine.workspace.blobs import open_blobs
from engine.workspace.store import Entry, Store

_MOST_READ = 1 << 20
_CONTEXT_LINES = 3
_SHOWN_WHOLE = 1500
# What comes with new tests: imports, assertions, comments, and the groups around them.
_COMES_WITH_TESTS = re.compile(
    r"\s*(?:[)\]};]*$|#|//|(?:import|from|use|class) |assert|describe\(|.*= require\()"
)


@attrs.frozen(slots=False)
class Versions:
    """One file, with the base's part of it and as the change has it. No file reads as empty."""

    path: str
    old: str
    new: str
    new_entry: Entry | None

    @functools.cached_property
    def old_blocks(self) -> dict[Names, Block]:
        return blocks_in(self.path, self.old)

    @functools.cached_property
    def new_blocks(self) -> dict[Names, Block]:
        return blocks_in(self.path, self.new)

    @property
    def only_adds_lines(self) -> bool:
        remaining = iter(self.new.splitlines())
        return all(line in remaining for line in self.old.splitlines())

    @property
    def gains_only_tests(self) -> bool:
        """Any other new line, such as `exit 0` or a name in a list, may switch old tests off."""
        if not self.old.strip():
            return True
        gained = Counter(self.new.splitlines()) - Counter(self.old.splitlines())
        for names, block in self.new_blocks.items():
            if block.is_test and names not in self.old_blocks:
                gained -= Counter(block.text.splitlines())
        return all(map(_COMES_WITH_TESTS.match, gained))

    def differing_parts(self) -> tuple[str, str]:
        """Return both texts. Long ones lose the lines that they begin and end with alike."""
        if max(len(self.old), len(self.new)) <= _SHOWN_WHOLE:
            return self.old, self.new
        old, new = self.old.splitlines(), self.new.splitlines()
        start = max(0, _common_length(old, new) - _CONTEXT_LINES)
        old, new = old[start:], new[start:]
        cut = max(0, _common_length(old[::-1], new[::-1]) - _CONTEXT_LINES)
        return "\n".join(old[: len(old) - cut]), "\n".join(new[: len(new) - cut])


@attrs.frozen
class TestText:
    """An old test in a file that changed."""

    __test__ = False

    file: Versions
    names: Names

    @property
    def label(self) -> str:
        return "::".join((self.file.path, *self.names))

    @property
    def old(self) -> str:
        return self.file.old_blocks[self.names].text

    @property
    def new(self) -> str | None:
        block = self.file.new_blocks.get(self.names)
        return block.text if block else None

    @property
    def is_changed(self) -> bool:
        return self.new != self.old


@attrs.frozen
class ChangedFiles:
    files: Mapping[str, Versions]
    workdir: str

    def text_of(self, test_id: str) -> TestText | None:
        """Return a reported test's text, if it is in one of these files and can be told apart."""
        for file in self._possible_homes(test_id):
            if names := block_of(test_id, file.old_blocks):
                return TestText(file, names)
        return None

    def old_tests(self) -> Iterator[TestText]:
        for file in self.files.values():
            tests = (names for names, block in file.old_blocks.items() if block.is_test)
            yield from (TestText(file, names) for names in tests)

    def only_add_tests(self, paths: Collection[str]) -> bool:
        """Return whether these files keep every old line, and gain none inside an old test."""
        if not all(self.files[path].only_adds_lines for path in paths):
            return False
        return not any(test.is_changed for test in self.old_tests() if test.file.path in paths)

    def new_home_of(self, test_id: str) -> str | None:
        """Return the file that holds a reported test, as the change has it."""
        if (named := self.file_named_by(test_id)) in self.files:
            return named
        homes = self._possible_homes(test_id)
        return next((file.path for file in homes if block_of(test_id, file.new_blocks)), None)

    def file_named_by(self, test_id: str) -> str | None:
        """Return the file that an id begins with. Go's and Cargo's name none."""
        start = test_id.partition("::")[0]
        if not re.search(r"\.(?:py|[cm]?[jt]sx?|bats|rb)$", start):
            return None
        return posixpath.normpath(posixpath.join(self.workdir, start))

    def _possible_homes(self, test_id: str) -> list[Versions]:
        named = self.file_named_by(test_id)
        if named is None:
            return list(self.files.values())
        if named in self.files:
            return [self.files[named]]
        # A runner may have started in a folder of its own.
        ending = "/" + test_id.partition("::")[0]
        return [file for path, file in self.files.items() if path.endswith(ending)]


async def read_versions(
    store: Store, old: Mapping[str, Entry | None], commit: str, workdir: str
) -> ChangedFiles:
    """Read the files of `old`, as they are there and in the commit."""
    in_commit = await store.files(commit) if old else {}
    new = {path: in_commit.get(path) for path in old}
    async with open_blobs(store, [*old.values(), *new.values()]) as blobs:

        def text(entry: Entry | None) -> str:
            return blobs.head(entry, _MOST_READ).decode(errors="replace")

        files = {path: Versions(path, text(old[path]), text(new[path]), new[path]) for path in old}
    return ChangedFiles(files, workdir)


def _common_length(one: list[str], other: list[str]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))
