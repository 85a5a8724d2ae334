"""The record of one test runner: all that the engine knows of it.

To add a runner, write a module in `known/` that builds a `TestRunner`, and list that in `table.py`.
Only `name` is required. For its tests to be named, give `command`, `shim` and `read`.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import attrs

from engine.runners.reading import Recording, TextReader
from engine.runners.results import Tally
from sandbox import Install

PROBES = Path(__file__).with_name("probes")  # programs that run inside a check

# Takes a file's base text and its new text, and returns the new text with the runner's part as in
# the base. It returns the new text itself if that part means the same in both. A missing file is
# the empty text. It raises ValueError for a text that it cannot parse.
Restore = Callable[[str, str], str]

_MAY_CHANGE_PATH = re.compile(r"\bPATH=|(?:^|[\s;&|])(?:\.|source) ")


class PathPatterns:
    """Regular expressions for paths from the repository's top.

    As in `.gitignore`, one matches in any folder unless it begins with `/`.
    """

    def __init__(self, *patterns: str) -> None:
        anchored = [each[1:] if each.startswith("/") else f"(?:.*/)?{each}" for each in patterns]
        self._regex = re.compile("|".join(anchored), re.DOTALL) if patterns else None

    def __contains__(self, path: str) -> bool:
        return self._regex is not None and self._regex.fullmatch(path) is not None


@attrs.frozen
class Invocation:
    """A place where a check's command is sure to start a runner."""

    runner: str  # its name
    program: str  # as written, so perhaps with a folder
    text: str  # the simple command, with one space after each word
    script: str  # the check's whole command

    @property
    def is_found_on_path(self) -> bool:
        return "/" not in self.program

    @property
    def may_change_path(self) -> bool:
        """Whether the check may put another folder on PATH, before the shims."""
        return _MAY_CHANGE_PATH.search(self.script) is not None

    def reaches_shim(self) -> bool:
        return self.is_found_on_path and not self.may_change_path


@attrs.frozen(kw_only=True)
class Shim:
    """A runner's part of `probes/shim.sh`, which stands first on PATH under a program's name.

    `script` is the body of a shell function that gets the program's arguments. It returns if they
    ask for no test run. Otherwise it calls `begin NAME`, with the runner's name, and then starts
    "$real" so that "$run/report" gets written. `record "$real" "$@"` does so with the output.
    """

    programs: tuple[str, ...]  # each gets a shim if it is installed, or the command starts it
    script: str
    on_request: bool = False  # only `instrument` installs shims, and `programs` may hold a `*`
    on_any_begin: str = ""  # hides the runner's instrumentation from any runner's tests


@attrs.frozen(kw_only=True)
class CheckCommand:
    """A check that is about to run."""

    script: str
    invocations: Sequence[Invocation]
    cwd: Path
    environment: Mapping[str, str]
    fallback_report: Path  # JUnit XML that is written here is read too
    has_program: Callable[[str], object]  # whether the sandbox has one of that name on PATH

    @property
    def allows_failures(self) -> bool:
        return "ENGINE_ALLOW_FAILURES" in self.environment

    def starts(self, runner: str) -> list[Invocation]:
        return [each for each in self.invocations if each.runner == runner]


@attrs.frozen
class EarlyStop:
    """A build that ends at an old failure could hide a new one in a later module."""

    marker: bytes  # shows that in the check's output
    remedy: str


@attrs.frozen(kw_only=True)
class Instrumentation:
    """What a runner adds to a check, so that it leaves a recording."""

    # Files or texts, by their paths in the folder that the shim calls "$probes". A path must have
    # the same content in every check.
    files: Mapping[str, Path | str] = attrs.Factory(dict)
    shims: Collection[str] = ()  # more programs to stand in front of
    env: Mapping[str, str] = attrs.Factory(dict)
    options: Mapping[str, str] = attrs.Factory(dict)  # added to a variable, after a space
    search_paths: Mapping[str, str] = attrs.Factory(dict)  # a folder of `files`, after a colon
    file_variables: Mapping[str, str] = attrs.Factory(dict)  # one of `files`, unless already set
    reports: tuple[str, ...] = ()  # globs for the JUnit XML that it writes unasked
    early_stop: EarlyStop | None = None


@attrs.frozen
class PrintedReport:
    """How to read the check's own output, when the runner was started past its shim."""

    marker: bytes  # shows that the output is this runner's
    read: TextReader


@attrs.frozen
class ManifestPart:
    """The runner's part of a file that also holds other things. Several runners may share one."""

    files: PathPatterns
    restore: Restore


@attrs.frozen(kw_only=True)
class InlineTests:
    """Tests that live in the source files that they test."""

    suffix: str | tuple[str, ...]
    marker: bytes  # a file that holds this has tests
    hint: bytes = b""  # a file without this has none
    restore: Restore


@attrs.frozen
class Suite:
    """The commands that `engine init` proposes for a project."""

    test: str
    setup: str | None = None
    install: Install | None = None  # for `dependencies`
    lints: tuple[str, ...] = ()  # with type checks
    carry: tuple[str, ...] = ()  # the user's own folders that these need, from the project's folder


@attrs.frozen(kw_only=True)
class NewTests:
    """What an edit to a test file brings."""

    functions: frozenset[str] = frozenset()  # the names of the tests for the probe to watch
    imports: frozenset[str] = frozenset()  # each word of the modules' names


def unless_changed(suspect: str) -> Callable[[str, str], NewTests | None]:
    """Return a `new_tests` that gives None if an added or removed line matches the expression."""

    def new_tests(old_text: str, new_text: str) -> NewTests | None:
        old, new = Counter(old_text.splitlines()), Counter(new_text.splitlines())
        changed = (new - old) + (old - new)
        return None if any(re.search(suspect, line) for line in changed) else NewTests()

    return new_tests


@attrs.frozen(kw_only=True)
class Selection:
    """How a runner runs some test files alone.

    Its shim or probe reads their absolute paths, one to a line, from ENGINE_ONLY. It leaves the
    mark `selects` in a recording if it would do so. It leaves `isolated` if no test that
    ENGINE_WATCH names can have affected another file's through memory.
    """

    files: PathPatterns
    # Given a file's old and new text. None means that the new text may affect other tests.
    new_tests: Callable[[str, str], NewTests | None]
    imported_as: str | None  # for `git grep -E`, with {stem}: how other code would use the file
    declared_as: str | None = None  # the same, where it names only files at or below its own folder
    # Given a file and the start of some tests' ids: whether those tests are the file's.
    is_in: Callable[[str, str], bool] = lambda path, part: f"/{path}".endswith(f"/{part}")
    is_by_folder: bool = False  # a folder's files run together
    # Where test files share their modules: the files of those. Given one's text, the words of what
    # it imports, or None if it does more than define things.
    modules: PathPatterns = attrs.Factory(PathPatterns)
    imports_if_inert: Callable[[str], frozenset[str] | None] = lambda text: None


@attrs.frozen(kw_only=True)
class TestRunner:
    __test__ = False

    name: str

    # Finding it in a check's command. These texts are regular expressions.
    command: str | None = None  # its program and first arguments, past wrappers such as `npx`
    unrecorded: str | None = None  # in an invocation's text: the shim will pass it through
    # Whether a check that passes without a recording has skipped this invocation.
    must_report: Callable[[Invocation], bool] = Invocation.reaches_shim
    mention: str | None = None  # words that suggest a test run, for a warning if no report comes

    # Recording a run, and reading it.
    shim: Shim | None = None
    # It is asked about every check, since a script may start the runner unseen.
    instrument: Callable[[CheckCommand], Instrumentation] = lambda check: Instrumentation()
    read: Callable[[Recording, Tally], None] | None = None  # may raise Unreadable
    printed_report: PrintedReport | None = None
    could_not_start: str | None = None  # a regular expression for such a test's failure

    # Its files. What a change does to them is undone for the run with the old tests.
    tests: PathPatterns = attrs.Factory(PathPatterns)  # with the data that they compare with
    configuration: PathPatterns = attrs.Factory(PathPatterns)  # even adding one is undone
    manifests: tuple[ManifestPart, ...] = ()
    inline_tests: InlineTests | None = None
    code_suffixes: tuple[str, ...] = ()  # of files that it may load along with the old tests

    # Its language's modules.
    folder_module: str | None = None  # the stem of the file that stands for its folder
    names_tests_by_module: bool = False  # as against by path

    selection: Selection | None = None

    # Running the old tests without the test code that a change added.
    # Given such a path and the command: whether to empty the file, in place of removing it.
    needs_file: Callable[[str, str], bool] = lambda path, script: False
    # Given such a path and the output of a run with no tests: whether the build wanted that file.
    build_missed: Callable[[str, str], bool] = lambda path, output: False

    # For `engine init`. It reads a folder's files, and runs none of the project's code.
    find_suite: Callable[[Path], Suite | None] = lambda folder: None
    is_last_resort: bool = False  # its suite is proposed only if no other is found
