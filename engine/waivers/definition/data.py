"""Expected data: what tests and scripts hold the program to, and the program does not load."""

import functools
import posixpath
import re

import attrs

from engine import runners
from engine.waivers.definition import names
from engine.waivers.definition.mentions import Mentions, mentions_in
from engine.waivers.definition.reach import Reach
from engine.waivers.definition.scripts import is_scenario, is_shell_text
from engine.waivers.definition.sources import Sources
from engine.waivers.definition.tree import Tree
from engine.waivers.definition.unusual_tests import UnusualTests

_DEFINES_ASSERTION = re.compile(r"(?m)^(?:def |func |(?:export )?function |exports\.)(?i:assert)")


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
            return self._is_bar_for_other_data(path)
        if path in self.reach.expected:
            return True
        return self._is_wanted(path) and not self._is_the_programs(path)

    def gains(self, path: str) -> bool:
        """Return whether a new file joins the data, where it could override or excuse old cases."""
        if not self.reach.runs_code or path in self.reach.named or path in names.PRODUCT:
            return False
        if names.is_code(path):  # An import may find it first.
            stem = posixpath.splitext(path)[0].removesuffix("/__init__")
            rivals = (each for each in self.tree.files if each.startswith((f"{stem}/", f"{stem}.")))
            return any(map(self.has, rivals))
        is_among_data = self._is_fixture(path) or self._is_in_named_folder(path)
        return is_among_data and not self._is_the_programs(path)

    def _is_bar_for_other_data(self, path: str) -> bool:
        reach = self.reach
        others = (reach.named | reach.inputs) - reach.scripts - {path}
        is_read = path in reach.inputs or path in reach.expected
        return is_read and path in names.BARS and bool(others)

    def _is_test_material(self, path: str) -> bool:
        """Return whether it is code that tests take as input, or are helped by."""
        if not self.reach.runs_code or path in self.reach.subjects:
            return False
        is_input = path in names.FIXTURES or posixpath.dirname(path) + "/x" in names.EXPECTED
        # A package of the program may have such a name.
        is_input &= {"src", "lib"}.isdisjoint(path.split("/")) or "__fixtures__" in path
        is_material = is_input or path in names.TEST_HELPERS or self._judges_for_tests(path)
        return is_material and not self.sources.program_loads(path)

    def _judges_for_tests(self, path: str) -> bool:
        text = self.tree.text(path)
        if is_shell_text(path, text):
            return is_scenario(self.tree, path) and self.sources.tests.mentions.names(path)
        has_verdicts = path in names.STAND_INS or _DEFINES_ASSERTION.search(text) is not None
        return has_verdicts and self.sources.tests.mentions.imports(path)

    def _is_wanted(self, path: str) -> bool:
        if self._is_fixture(path):
            return True
        if path in names.PRODUCT:
            return False
        if path in self.reach.inputs and path not in names.DOCUMENTS:
            return True
        if path in self.reach.subjects or not self.sources.program.homes:
            return False
        # Any quoted word would seem to name a file with no suffix.
        is_named = not names.has_no_suffix(path) and any(e.names(path) for e in self._readers)
        return is_named or self._is_in_named_folder(path)

    def _is_fixture(self, path: str) -> bool:
        is_linked = any(runners.is_test_path(alias) for _, alias in self.tree.aliases(path))
        is_placed = path in names.FIXTURES or is_linked or self.tests.is_in_suite(path)
        return self.goes_by_names and is_placed

    def _is_in_named_folder(self, path: str) -> bool:
        by_glob = (self.reach.inputs | self.reach.expected) - self.reach.named
        of_cases = set(map(posixpath.dirname, by_glob)) - {""}
        return any(
            folder in of_cases or any(each.names_folder(folder) for each in self._readers)
            for folder in self.sources.data_folders(path)
        )

    def _is_the_programs(self, path: str) -> bool:
        folder = posixpath.dirname(path)
        is_among_code = folder in self.sources.program.homes - self.sources.tests.homes
        if is_among_code and folder not in self.reach.folders:
            return True
        return self.sources.program_loads(path)

    @functools.cached_property
    def _readers(self) -> list[Mentions]:
        """What the tests name, and the scripts whose commands could not be followed."""
        texts = {path: self.tree.text(path) for path in self.reach.scripts}
        scripts = mentions_in(text for path, text in texts.items() if not is_shell_text(path, text))
        return [scripts, self.sources.tests.mentions] if self.reach.runs_code else [scripts]
