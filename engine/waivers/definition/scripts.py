"""Whether a file that a check starts is a script of the check, or the program under test."""

import posixpath
import re
from collections.abc import Collection, Sequence

from engine import runners
from engine.runners.commands import invocations
from engine.waivers.definition import names, programs
from engine.waivers.definition.mentions import mentions_in
from engine.waivers.definition.started import started_by
from engine.waivers.definition.steps import Step, steps_of
from engine.waivers.definition.tree import Tree

_ASSERTS = re.compile(r"\bassert|check=True")
_GIVES_UP = re.compile(r"\b(?:exit|exitCode|SystemExit|die|throw|raise)\b")
_FINDS_FAULT = re.compile(r"(?i)expect|fail|mismatch|wrong|too (?:long|many)|!=| [<>]=? ")
_VERDICT = re.compile(
    r"""['"](?:FAIL(?:ED)?|PASS(?:ED)?|not ok)\b|exit\([01] if |\? [01] : [01]\)"""
)
_LOOKS_AROUND = re.compile(
    r"subprocess|child_process|os\.system|os/exec|glob\(|walk\(|readdir|import_module"
)


def is_shell_text(path: str, text: str) -> bool:
    if text.startswith("#!"):
        return re.match(r".*\b(?:ba|da|z|k)?sh\b", text) is not None
    return path.endswith((".sh", ".bash")) or not names.is_code(path)


def is_script(
    tree: Tree, path: str, step: Step, neighbours: Sequence[Step], *, in_test: bool
) -> bool:
    """Return whether a file that this step starts does the checking, and is not what is checked."""
    if runners.is_test_path(path):
        return True
    if step.program in (".", "source") and not tree.is_code(path):
        return True  # a file of variables
    is_for_output = path in names.CHECKING or path in names.FILTERS
    if is_for_output and not in_test and _is_fed_by_code(tree, path, step, neighbours):
        return True
    if path in names.STAND_INS and _runs_beside_code(tree, path, step, neighbours):
        return True
    if _is_compared(step, neighbours):
        return False
    is_in_tests = path in names.TEST_FOLDERS and path not in names.PROGRAM
    operands = [word for word in started_by(step.words).words[1:] if not word.startswith("-")]
    is_tried_on_input = bool(operands) and _is_tried_out(step, neighbours)
    if is_in_tests and not is_tried_on_input:
        return True
    text = tree.text(path)
    if _gives_a_verdict(tree, path, text) and not (in_test or step.is_fed or step.reads):
        return True
    if in_test or _is_tried_out(step, neighbours):
        return path in names.CHECKING and not (operands or in_test or step.is_fed)
    if path in names.TOOLING or (path in names.CHECKING and not _is_in_package(tree, path)):
        return True
    if path in names.PROGRAM:
        return False
    has_result = any(not word.startswith("/dev/") and not word.isdigit() for word in step.writes)
    is_bare = not operands and not has_result  # so only its exit code can judge
    if not is_shell_text(path, text):
        return is_bare and _judges_other_code(tree, path, text)
    steps = [each for each in steps_of(text) if each.program not in (".", "source")]
    if _starts_tools(text, steps):
        return True
    if is_bare:
        return _judges(steps) or any(_names_code(tree, path, each.words) for each in steps)
    return _judges(steps) and _names_code(tree, path, operands)


def is_scenario(tree: Tree, path: str) -> bool:
    """Return whether a shell script takes no input, starts other code, and judges the result."""
    text = tree.text(path)
    steps = steps_of(text)
    starts_code = any(
        programs.INTERPRETER.fullmatch(step.program) or _names_code(tree, path, step.words[:2])
        for step in steps
        if step.is_captured or step.piped_to
    )
    return starts_code and _judges(steps) and not re.search(r"\$\{?[1@*]|\bread ", text)


def _is_fed_by_code(tree: Tree, path: str, step: Step, neighbours: Sequence[Step]) -> bool:
    """Return whether it reads what another of the project's programs prints."""
    feeders = (each for each in neighbours if each is not step and step.program in each.piped_to)
    started = (started_by(each.words).files for each in feeders if not each.is_fed)
    return step.is_fed and any(_names_code(tree, path, files) for files in started)


def _runs_beside_code(tree: Tree, path: str, step: Step, neighbours: Sequence[Step]) -> bool:
    """Alone, a `reference.py` is what the check tests. Beside another, it gives the answers."""
    others = (each for each in neighbours if each is not step and each.words)
    return any(_names_code(tree, path, started_by(each.words).files) for each in others)


def _is_compared(step: Step, neighbours: Sequence[Step]) -> bool:
    comparing = [each for each in neighbours if each.program in programs.COMPARING]
    if step.is_captured and comparing:
        return True
    compared = {word for each in comparing for word in each.words}
    return not programs.COMPARING.isdisjoint(step.piped_to) or not compared.isdisjoint(step.writes)


def _is_tried_out(step: Step, neighbours: Sequence[Step]) -> bool:
    """Return whether it is given input, or its output is looked at."""
    looked_at = {word for each in neighbours if "grep" in each.program for word in each.words}
    is_read = not programs.SHOWING.issuperset(step.piped_to) or looked_at.intersection(step.writes)
    return bool(is_read or step.is_captured or step.is_fed or step.reads)


def _is_in_package(tree: Tree, path: str) -> bool:
    is_module = posixpath.join(posixpath.dirname(path), "__init__.py") in tree.files
    return is_module or path in names.PROGRAM


def _starts_tools(text: str, steps: Sequence[Step]) -> bool:
    started = {posixpath.basename(word) for step in steps for word in step.words[:3]}
    starts_tests = runners.mentions_tests(text) or any(invocations(text))
    return starts_tests or "pytest" in started or any(map(programs.LINTER.fullmatch, started))


def _judges(steps: Sequence[Step]) -> bool:
    return any(step.program in programs.JUDGING for step in steps)


def _names_code(tree: Tree, script: str, words: Collection[str]) -> bool:
    named = set(map(posixpath.basename, words))
    others = (path for path in tree.files if path != script and names.is_code(path))
    return any(posixpath.basename(path) in named for path in others)


def _judges_other_code(tree: Tree, path: str, text: str) -> bool:
    judges = _ASSERTS.search(text) or (_GIVES_UP.search(text) and _FINDS_FAULT.search(text))
    if not judges or _is_in_package(tree, path):
        return False
    return _refers_to_code(tree, path, text)


def _gives_a_verdict(tree: Tree, path: str, text: str) -> bool:
    says_so = _VERDICT.search(text) is not None and not _is_in_package(tree, path)
    return says_so and _refers_to_code(tree, path, text)


def _refers_to_code(tree: Tree, path: str, text: str) -> bool:
    mentions = mentions_in([text])
    if any(mentions.imports(each) for each in tree.files if each != path):
        return True
    return _names_code(tree, path, mentions.files) or _LOOKS_AROUND.search(text) is not None
