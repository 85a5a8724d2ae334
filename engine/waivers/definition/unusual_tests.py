"""Tests that go by none of the usual names."""

import ast
import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection

import attrs

from engine import runners
from engine.waivers.definition import names, programs
from engine.waivers.definition.reach import Reach
from engine.waivers.definition.sources import Sources, defines_tests
from engine.waivers.definition.tree import Tree, folders_of, joined

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_JUDGES = re.compile(r"(?im)assert|expect|should|raises\(|\btest|\b(?:diff|cmp|grep) |^\s*\[\[? ")


@attrs.frozen(slots=False)
class UnusualTests:
    tree: Tree
    reach: Reach
    sources: Sources
    test_ids: Collection[str]  # of the base's report

    def is_test(self, path: str, text: str) -> bool:
        """Return whether the whole file is a test, or a helper in a folder of them."""
        if self._is_linked_as_test(path, text) or path in self.reach.tests:
            return True
        if not self.tree.is_code(path):
            return path in self._reported
        if runners.inline_tests_of(path) and "import.meta.vitest" in text:
            return False
        holds_tests = self._may_have_run(path) and self._holds_only_tests(path, text)
        # A module such as `health_check.py` may be what the tests test.
        if holds_tests and path not in self._reported:
            holds_tests = not self.sources.tests.mentions.imports(path)
        is_candidate = holds_tests or self.is_in_suite(path)
        return is_candidate and not self.sources.program_loads(path)

    def inline_tests(self, path: str) -> set[str]:
        """Return the functions and classes of a Python module that the report names as tests."""
        return self._reported.get(path, set()) if path.endswith(".py") else set()

    def _is_linked_as_test(self, path: str, text: str) -> bool:
        """A link in a folder of tests may also lead to the program, for them to import."""
        for link, alias in self.tree.aliases(path):
            is_the_tests_folder = not runners.is_test_path(link)
            has_tests_name = runners.is_test_path(posixpath.basename(alias))
            is_run = alias in self._reported and defines_tests(text)
            if is_run or (runners.is_test_path(alias) and (is_the_tests_folder or has_tests_name)):
                return True
        return False

    def _may_have_run(self, path: str) -> bool:
        # The base's run may have stopped at its first failure.
        if path in self._reported or path in names.CHECKING:
            return True
        suffix = posixpath.splitext(path)[1]
        would_be_named = path in self.tree.files and suffix in self._reported_suffixes
        return bool(suffix) and not would_be_named and path not in names.BESIDE_THE_PROGRAM

    @functools.cached_property
    def _reported_suffixes(self) -> set[str]:
        return {posixpath.splitext(path)[1] for path in self._reported}

    def _holds_only_tests(self, path: str, text: str) -> bool:
        if not path.endswith(".py"):
            return defines_tests(text) or (path in self._reported and not path.endswith(".rs"))
        definitions = _definitions(text)
        reported = self.inline_tests(path)
        tests = [each for each in definitions if each.name in reported or _is_test(each)]
        if not any(each.name in reported or _asserts(each) for each in tests):
            return False
        others = [each for each in definitions if each not in tests]
        if path in names.CHECKING or path in names.TEST_FOLDERS:
            return path not in names.PROGRAM or bool(reported)
        return all(_asserts(each) or "fixture" in ast.unparse(each) for each in others)

    def is_in_suite(self, path: str) -> bool:
        if path not in names.TEST_FOLDERS or path in names.PROGRAM:
            return False
        # Beside tests with the usual names, the other files are what they test.
        if posixpath.dirname(path) in self._usual_homes:
            return False
        return path in self.reach.handed_on or not self._suites.isdisjoint(folders_of(path))

    @functools.cached_property
    def _usual_homes(self) -> set[str]:
        return {posixpath.dirname(path) for path in self.tree.files if runners.is_test_path(path)}

    @functools.cached_property
    def _suites(self) -> set[str]:
        """The folders with a name for tests, and tests in them."""
        tests = [path for path, found in self._reported.items() if found]
        homes = {posixpath.dirname(path) for path in (*tests, *self.reach.tests)}
        homes -= self._usual_homes
        return {home for home in homes if f"{home}/x" in names.TEST_FOLDERS}

    @functools.cached_property
    def _reported(self) -> dict[str, set[str]]:
        """The files that the report names, each with the first parts of its tests' names."""
        by_head: dict[str, set[str]] = defaultdict(set)
        for test_id in self.test_ids:
            head, joint, rest = test_id.partition("::")
            if not joint:  # a whole file, or `package.module.Class.test`
                first_word = test_id.partition(" ")[0]
                by_head.setdefault(first_word, set())
                head, _, rest = first_word.rpartition(".")[0].rpartition(".")
            module, _, last = head.rpartition(".")
            if last[:1].isupper():  # `package.module.Class::test`, as in JUnit's XML
                by_head[module].add(last)
            by_head[head].add(rest.partition("::")[0].partition("[")[0])
        found: dict[str, set[str]] = {}
        for head, tests in by_head.items():
            if (path := self._file_called(head)) and self._can_hold(path, head, tests):
                own = {name for name in tests if _is_defined_there(name, path)}
                found[path] = found.get(path, set()) | own
        return found

    def _can_hold(self, path: str, head: str, tests: set[str]) -> bool:
        """A report may also name a test after the file or the function that it tests."""
        if path in names.TEST_FOLDERS or path in names.CHECKING or runners.is_test_path(path):
            return True
        if not self.tree.is_code(path):  # Only a runner can take such a file for tests.
            return bool(self.reach.tools) or posixpath.basename(path) in tests
        if path.endswith(".py") and head.endswith(".py") and self.reach.tools:
            return True
        text = self.tree.text(path)
        if not path.endswith(".py"):
            return defines_tests(text) or _JUDGES.search(text) is not None
        named = (each for each in _definitions(text) if each.name in tests)
        return defines_tests(text) or any(_JUDGES.search(ast.unparse(each)) for each in named)

    def _file_called(self, head: str) -> str | None:
        module = head.replace(".", "/") + ".py"
        for name in (head, head.rpartition(" ")[2], module):
            for folder in sorted(self.reach.folders, key=len, reverse=True):
                if (path := joined(folder, name)) in self.tree.files:
                    return path
        return None


def restore_definitions(tests: Collection[str], base: str, new: str) -> str:
    """Put these top-level functions and classes of a Python module back."""
    old_lines, lines = base.split("\n"), new.split("\n")
    old = {each.name: each for each in _definitions(base) if each.name in tests}
    for each in reversed(_definitions(new)):
        if each.name in old:
            lines[_lines_of(each)] = old_lines[_lines_of(old[each.name])]
    kept = {each.name for each in _definitions(new)}
    for name, each in old.items():
        if name not in kept:
            lines += ["", *old_lines[_lines_of(each)], ""]
    return "\n".join(lines)


def _is_defined_there(name: str, path: str) -> bool:
    """A doctest goes by its module's name, and a linter's plugin by the linter's."""
    is_doctest = "." in name or name == runners.module_name(path)
    return not is_doctest and not programs.LINTER.fullmatch(name.lower())


def _definitions(text: str) -> list[_Definition]:
    try:
        module = ast.parse(text.encode(errors="surrogateescape"))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    return [each for each in module.body if isinstance(each, _Definition)]


def _lines_of(definition: _Definition) -> slice:
    first = min(each.lineno for each in (definition, *definition.decorator_list))
    return slice(first - 1, definition.end_lineno)


def _is_test(definition: _Definition) -> bool:
    bases = definition.bases if isinstance(definition, ast.ClassDef) else []
    is_case = any(ast.unparse(base).endswith("TestCase") for base in bases)
    return is_case or definition.name.lower().startswith("test")


def _asserts(definition: _Definition) -> bool:
    text = ast.unparse(definition)
    return "assert" in text or "raises(" in text
