"""Expected data: what tests and scripts hold the program to, and the program does not load."""

import functools
import posixpath

import attrs

from engine import runners
from engine.waivers.definition import names
from engine.waivers.definition.mentions import Mentions, mentions_in
from engine.waivers.definition.reach import Reach
from engine.waivers.definition.sources import Sources
from engine.waivers.definition.started import is_shell_text
from engine.waivers.definition.tree import Tree
from engine.waivers.definition.unusual_tests import UnusualTests


@attrs.frozen(slots=False)
class ExpectedData:
    tree: Tree
    reach: Reach
    sources: Sources
    tests: UnusualTests
    goes_by_names: bool  # `tests.paths` is not set

    def has(self, path: str) -> bool:
        if self.tree.is_code(path):
            return self.goes_by_names and self._is_test_material(path)
        if path in self.reach.patterns:
            return True
        if path in names.EXPECTED and (self.goes_by_names or path in self.reach.named):
            return path not in names.PROGRAM or not self.sources.program_loads(path)
        # With no code to hold to it, the data is itself what is checked.
        if not self.reach.looks_at_code:
            return False
        if path in self.reach.expected:
            return True
        return self._is_wanted(path) and not self._is_the_programs(path)

    def _is_test_material(self, path: str) -> bool:
        """Return whether it is code that tests take as input, or are helped by."""
        if not self.reach.runs_code or path in self.reach.subjects:
            return False
        if path in names.TEST_HELPERS:
            return not self.sources.program_loads(path)
        is_input = path in names.FIXTURES or posixpath.dirname(path) + "/x" in names.EXPECTED
        if not is_input or self.sources.program_loads(path):
            return False
        # A package of the program may have such a name, and its tests import it.
        return path not in names.PROGRAM or "__fixtures__" in path

    def _is_wanted(self, path: str) -> bool:
        is_linked = any(runners.is_test_path(alias) for _, alias in self.tree.aliases(path))
        if self.goes_by_names and (
            path in names.FIXTURES or is_linked or self.tests.is_in_suite(path)
        ):
            return True
        if path in names.PROSE_AND_MARKUP:
            return False
        if path in self.reach.inputs:
            return True
        if path in self.reach.subjects or not self.sources.program.homes:
            return False
        if names.has_no_suffix(path):  # Any quoted word would seem to name it.
            return False
        readers = [self._scripts]
        if self.reach.runs_code and path not in names.CONFIGURATION:
            readers.append(self.sources.tests.mentions)
        folders = self.sources.data_folders(path)
        return any(each.names(path) or any(map(each.names_folder, folders)) for each in readers)

    def _is_the_programs(self, path: str) -> bool:
        folder = posixpath.dirname(path)
        is_among_code = folder in self.sources.program.homes - self.sources.tests.homes
        if is_among_code and folder not in self.reach.folders:
            return True
        return self.sources.program_loads(path)

    @functools.cached_property
    def _scripts(self) -> Mentions:
        """What the scripts name, of those whose commands could not be followed."""
        texts = {path: self.tree.text(path) for path in self.reach.scripts}
        return mentions_in(text for path, text in texts.items() if not is_shell_text(path, text))
