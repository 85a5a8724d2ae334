"""Follows a check's command through the scripts that it runs, to all that they start and name."""

import itertools
import posixpath
import re
from collections.abc import Mapping, Sequence

import attrs

from engine import runners
from engine.waivers.definition import names, programs
from engine.waivers.definition.mentions import mentions_in
from engine.waivers.definition.reach import Reach
from engine.waivers.definition.scripts import is_script, is_shell_text
from engine.waivers.definition.started import started_by
from engine.waivers.definition.steps import ENTERING, UNKNOWN, Step, steps_of
from engine.waivers.definition.tasks import Tasks, tasks_of
from engine.waivers.definition.tree import Tree, is_glob, joined

_DEEPEST_CALL = 20
_NAMES_SETTINGS = re.compile(
    r"-[cfp]|--?[\w-]*(?:config|conf|rcfile|settings|project|rules?|ignore|exclude|baseline|schema"
    r"|suppress|whitelist|allowlist)[\w-]*|--require|--import"
)
_SETS_SETTINGS = re.compile(r"(?:CONFIG|RC|SETTINGS)(?:_?FILE|_PATH)?=['\"]?([^\s'\"]+)")
_TAKE_PATTERNS = {"grep", "egrep", "fgrep"}
_ONLY_FOR_CHECKING = re.compile(r"(?i)check|lint|test")


@attrs.frozen
class _Place:
    folder: str
    script: str = ""
    depth: int = 0
    in_test: bool = False  # What a test starts is the program.


def follow(tree: Tree, script: str, variables: Mapping[str, str], workdir: str) -> Reach:
    walk = _Walk(tree, variables, joined("", workdir))
    walk.shell(script, _Place(walk.workdir))
    return walk.reach


@attrs.frozen
class _Walk:
    tree: Tree
    variables: Mapping[str, str]
    workdir: str
    reach: Reach = attrs.Factory(Reach)
    _seen: set[tuple[str, str]] = attrs.Factory(set)

    def shell(self, text: str, place: _Place) -> None:
        if (text, place.folder) in self._seen or place.depth > _DEEPEST_CALL:
            return
        self._seen.add((text, place.folder))
        place = attrs.evolve(place, depth=place.depth + 1)
        by_variable = self._single_files(_SETS_SETTINGS.findall(text), place)
        self.reach.settings.update(path for path in by_variable if not names.is_code(path))
        steps = steps_of(text, self.variables)
        for step in steps:
            here = attrs.evolve(place, folder=self._folder_of(step, place.folder))
            self.reach.folders.add(here.folder)
            self.reach.inputs.update(self._files(step.reads, here))
            if step.words and step.program not in ENTERING:
                self._step(step, here, steps)

    def _folder_of(self, step: Step, folder: str) -> str:
        for name in step.entered:
            folder = joined(folder, name)
            folder = folder if folder in self.tree.folders else self.workdir
        return folder

    def _step(self, step: Step, place: _Place, neighbours: Sequence[Step]) -> None:
        reach = self.reach
        reach.on_path.add(step.words[0])
        reach.measures_coverage |= bool(programs.COVERAGE.search(" ".join(step.words)))
        if step.program in programs.PLAIN and "/" not in step.words[0].removeprefix("/usr/bin/"):
            self._plain(step, place, neighbours)
        elif not self._tasks(step, place):
            self._start(step, place, neighbours)

    def _plain(self, step: Step, place: _Place, neighbours: Sequence[Step]) -> None:
        program, arguments = step.program, list(step.words[1:])
        if program in ("echo", "printf"):
            return
        given = [word for flag, word in itertools.pairwise(arguments) if _is_flag_f(flag)]
        feeders = {each.program for each in neighbours if program in each.piped_to}
        if program in _TAKE_PATTERNS:
            self.reach.patterns.update(self._single_files(given, place))
        elif not programs.PLAIN.issuperset(feeders):  # It filters the program's output.
            self.reach.scripts.update(self._single_files(given, place))
        files = self._files(arguments, place)
        if program in programs.COMPARING:
            self.reach.compares = True
            sides = [side for word in arguments if (side := self._files([word], place))]
            self.reach.expected.update(files if len(sides) == 1 else ())
        elif program in ("for", "find", "ls"):
            self._hand_on(arguments, place)
            if "-exec" in arguments:
                self.shell(" ".join(arguments[arguments.index("-exec") + 1 :]), place)
        elif _passes_text_on(step):
            self.reach.inputs.update(files)
        else:
            self.reach.subjects.update(self._single_files(arguments, place))

    def _tasks(self, step: Step, place: _Place) -> bool:
        """Follow a call of named tasks, and return whether the step is one."""
        calls = tasks_of(self.tree, place.folder, step.words)
        for tasks in calls:
            self._run(tasks, place)
        return bool(calls)

    def _run(self, tasks: Tasks, place: _Place) -> None:
        place = attrs.evolve(place, folder=tasks.folder)
        self.reach.scripts.update(tasks.files, map(self.tree.followed, tasks.files))
        manifest = joined(tasks.folder, "package.json")
        self.reach.package_scripts[manifest].update(tasks.package_scripts)
        self.reach.runs_code |= not any(tasks.commands)
        for command in tasks.commands:
            self.shell(command, place)
        for path in tasks.programs:
            self._script(path, place)

    def _start(self, step: Step, place: _Place, neighbours: Sequence[Step]) -> None:
        started = started_by(step.words)
        if started.shell_text:
            self.shell(started.shell_text, place)
            return
        files = self._files(started.files, place)
        if started.is_module and not any(path in self.tree.files for path in files):
            files = []  # A new one may be there to stand in for a tool.
        if not files:
            if started.is_module:
                self.reach.modules.add(started.words[0].partition(".")[0])
            self._tool(attrs.evolve(step, words=started.words), place, neighbours)
            return

        self.reach.settings.update(self._single_files(started.preloaded, place))
        arguments = self._files(started.words[1:], place)
        for path in files:
            if not is_script(self.tree, path, step, neighbours, in_test=place.in_test):
                self.reach.runs_code = True
                self.reach.subjects.add(path)
                self.reach.inputs.update(arguments)
                continue
            self._hand_on(started.words[1:], place)
            is_among_tests = path in names.TEST_FOLDERS or runners.is_test_path(path)
            is_driver = path in self.reach.named and path in names.DRIVER
            is_test = is_among_tests and not is_driver and path not in names.PROGRAM
            if is_test:
                self.reach.runs_code = True
                self.reach.tests.update((path, self.tree.followed(path)))
            self._script(path, attrs.evolve(place, in_test=place.in_test or is_test))
            for word in started.words[1:]:  # as in `retry.sh ./check.sh`
                self._script_among(self._single_files([word], place), place)

    def _tool(self, step: Step, place: _Place, neighbours: Sequence[Step]) -> None:
        reach, tool, arguments = self.reach, step.program, step.words[1:]
        if self._tasks(step, place):  # as in `python -m tox`
            return
        operands = [word for word in arguments if not word.startswith(("-", "+"))]
        only_reads = programs.LINTER.fullmatch(tool) is not None
        if tool in programs.WITH_SUBCOMMANDS and operands:
            only_reads = operands[0] in programs.ONLY_COMPILING
            reach.tools.add("vet" if only_reads else operands[0])
            only_reads |= programs.LINTER.fullmatch(operands[0]) is not None
        reach.tools.add(tool)
        reach.runs_code |= not only_reads
        if tool == "doctest":
            reach.tests.update(p for p in self._files(operands, place) if not names.is_code(p))

        for before, word in zip(step.words, arguments, strict=False):
            option, _, value = word.rpartition("=")
            if _NAMES_SETTINGS.fullmatch(option or before) or word.startswith("@"):
                files = self._single_files([value.lstrip("@")], place)
                reach.settings.update(p for p in files if _may_be_settings(p, option or before))
            elif not option:
                reach.subjects.update(self._single_files([word], place))
                self._hand_on([] if only_reads else [word], place)
        if not only_reads:
            self._wrapped(step, place, neighbours)

    def _wrapped(self, step: Step, place: _Place, neighbours: Sequence[Step]) -> None:
        """Follow a command that an unknown tool is given, as `nyc` and `coverage run` are."""
        if step.program in ("pip", "pip3", "uv", "apt-get") or "install" in step.words:
            return
        for position, word in enumerate(step.words[1:], 1):
            rest = step.words[position:]
            if " " in word and not step.words[position - 1].startswith("-"):
                self.shell(word, place)
            elif word in programs.SHELLS - {"."} or _is_launcher(word):
                self._step(attrs.evolve(step, words=rest), place, neighbours)
                return
            elif step.words[position - 1] == "run" and self._is_runnable(word, place):
                self._start(attrs.evolve(step, words=["sh", *rest]), place, neighbours)

    def _is_runnable(self, word: str, place: _Place) -> bool:
        """`go run` also takes a folder."""
        is_tooling = joined(place.folder, f"{word}/main.go") in names.TOOLING
        return is_tooling or bool(self._single_files([word], place))

    def _script(self, path: str, place: _Place) -> None:
        self.reach.scripts.update((path, self.tree.followed(path)))
        self.reach.folders.add(posixpath.dirname(path))
        text = self.tree.text(path)
        place = attrs.evolve(place, script=path)
        if text and is_shell_text(path, text):
            self.shell(text, place)
            return
        self.reach.runs_code = True
        if (path, "") not in self._seen:
            self._seen.add((path, ""))
            self._other_language(text, place)

    def _other_language(self, text: str, place: _Place) -> None:
        """Go by a script's quoted words and imports, since its commands cannot be told."""
        mentions = mentions_in([text])
        self.reach.tools.update(filter(programs.LINTER.fullmatch, mentions.paths))
        self.reach.measures_coverage |= any(map(programs.COVERAGE.search, mentions.paths))
        words = [word for word in mentions.paths if re.search(r"\w", word)]
        self._hand_on(words, place)
        self._script_among(self._single_files(words, place), place)
        beside = self.tree.matching(joined(posixpath.dirname(place.script), "*.*"))
        for path in beside:
            if path in names.TOOLING and names.is_code(path) and mentions.imports(path):
                self._script(path, place)

    def _script_among(self, paths: Sequence[str], place: _Place) -> None:
        for path in paths:
            # A script that names `validate.py` may well be testing it.
            is_sure = path in names.TOOLING or _ONLY_FOR_CHECKING.search(path)
            is_for_checking = is_sure and path in names.CHECKING and path not in names.PROGRAM
            if is_for_checking and names.is_code(path) and path not in self.reach.scripts:
                self._script(path, place)

    def _hand_on(self, words: Sequence[str], place: _Place) -> None:
        """Note the files of each word that itself names a folder of tests."""
        for word in words:
            files = self._files([word], place)
            if f"{joined(place.folder, word)}/x" in names.TEST_FOLDERS:
                self.reach.handed_on.update(files)

    def _single_files(self, words: Sequence[str], place: _Place) -> list[str]:
        return self._files(words, place, singly=True)

    def _files(self, words: Sequence[str], place: _Place, *, singly: bool = False) -> list[str]:
        """Return the files that words stand for. A script may name them from its own folder."""
        found: list[str] = []
        folders = [place.folder, posixpath.dirname(place.script), self.workdir, ""]
        for word in words:
            pattern = re.sub(f"^{UNKNOWN}/(?:\\.\\./)*", "", word.partition("::")[0])
            is_anchored = bool(place.script) or word.startswith(UNKNOWN)
            if not pattern.strip(UNKNOWN) or pattern.startswith("-"):
                continue
            pattern = pattern.replace(UNKNOWN, "*")
            for folder in folders if is_anchored else folders[:1]:
                path = joined(folder, pattern)
                if self.tree.has(path):
                    self.reach.named.add(path)
                    matches = [path]
                elif singly or path in (place.folder, ""):  # `.` singles nothing out
                    matches = []
                else:
                    matches = self.tree.matching(path)
                found += matches
                if not is_glob(pattern) and path in self.tree.files:
                    break
        return list(dict.fromkeys(found))


def _may_be_settings(path: str, option: str) -> bool:
    """The same options also take source, as in `cc -c a.c` and `--exclude a.py`."""
    if names.is_code(path):
        return option in ("--require", "--import", "--config") or "conf" in path
    return path not in names.DOCUMENTS


def _passes_text_on(step: Step) -> bool:
    """Return whether a plain program's files become another's arguments or input."""
    if step.program in ("grep", "wc", "git"):
        return False
    return step.is_captured or not programs.PLAIN.issuperset(step.piped_to)


def _is_flag_f(word: str) -> bool:
    return re.fullmatch(r"-\w*f|--file", word) is not None


def _is_launcher(word: str) -> bool:
    is_interpreter = programs.INTERPRETER.fullmatch(word) is not None
    is_tool = programs.LINTER.fullmatch(word) is not None
    return is_interpreter or is_tool or word in ("npm", "pnpm", "yarn", "make")
