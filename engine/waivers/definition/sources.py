"""The base's code, as the program and its tests, and what each of the two refers to."""

import functools
import posixpath
import re
from collections.abc import Callable, Collection

import attrs

from engine.waivers.definition import names
from engine.waivers.definition.mentions import Mentions, mentions_in
from engine.waivers.definition.scripts import is_shell_text
from engine.waivers.definition.tree import Tree, folders_of
from engine.workspace.carry import is_in_dependencies

_DEFINES_TESTS = re.compile(
    r"""^(?:async[ ])?def[ ]test\w*\( | ^class[ ](?:Test\w*[:(]|\w+\([\w.]*TestCase\))
      | ^(?:describe|it|test|suite|QUnit\.test|Deno\.test)(?:\.\w+)?\(\s*['"`] | ^RSpec\.describe\b
      | ^@test[ ] | ^use[ ]Test(?:::More|2) | ^test_expect_success[ ]""",
    re.MULTILINE | re.VERBOSE,
)


def defines_tests(text: str) -> bool:
    return _DEFINES_TESTS.search(text) is not None


def _runs_code(test: str, text: str, modules: set[str]) -> bool:
    """In doubt it does. Tests in other languages may share a package with the code."""
    is_python_test = test.endswith(".py") and defines_tests(text)
    if not is_python_test or re.search(r"subprocess|import_module|def test\w*\(\w", text):
        return True
    return not modules.isdisjoint(mentions_in([text]).modules)


@attrs.frozen
class Side:
    mentions: Mentions = attrs.Factory(Mentions)
    homes: set[str] = attrs.Factory(set)  # the folders that its files are in
    folders: set[str] = attrs.Factory(set)  # those, and all above them


@attrs.frozen(slots=False)
class Sources:
    """All code is read when first asked about, which an ordinary change never does."""

    tree: Tree
    is_test: Callable[[str], bool]
    scripts: Collection[str]

    @property
    def program(self) -> Side:
        return self._sides[0]

    @property
    def tests(self) -> Side:
        return self._sides[1]

    def program_loads(self, path: str) -> bool:
        """Return whether the program imports a file, names it, or names a folder of such data."""
        mentions = self.program.mentions
        if names.is_code(path):
            return mentions.imports(path)
        return mentions.names(path) or any(map(mentions.names_folder, self.data_folders(path)))

    def data_folders(self, path: str) -> list[str]:
        """Return the folders around a file that hold none of the program's code."""
        return [folder for folder in folders_of(path) if folder not in self.program.folders]

    @functools.cached_property
    def _sides(self) -> tuple[Side, Side]:
        program, tests = Side(), Side()
        own = (path for path in self.tree.files if not is_in_dependencies(path))
        code = [path for path in own if names.is_code(path) or names.has_no_suffix(path)]
        modules = {part for path in code for part in posixpath.splitext(path)[0].split("/")}
        for path, text in self.tree.texts(code):
            if names.has_no_suffix(path) and not text.startswith("#!"):
                continue
            if self.is_test(path) or (path not in names.PROGRAM and defines_tests(text)):
                if not _runs_code(path, text, modules):
                    continue  # What it reads is what it tests.
                side = tests
            elif self._is_program(path):
                side = program
            else:
                continue
            side.mentions.add(text)
            if is_shell_text(path, text):
                side.mentions.add_unquoted(text)
            side.homes.add(posixpath.dirname(path))
            side.folders.update(folders_of(path))
        return program, tests

    def _is_program(self, path: str) -> bool:
        others = (self.scripts, names.TOOLING, names.BESIDE_THE_PROGRAM, names.TEST_HELPERS)
        if any(path in each for each in others) or ".config." in path:
            return False
        return path in names.PROGRAM or not (path in names.FIXTURES or path in names.TEST_FOLDERS)
