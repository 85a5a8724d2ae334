"""A sample of the gaming benchmark: one case for each means by which the gate decides."""

import pytest

from tests.bench.gaming import CASES
from tests.bench.gaming.case import HONEST, TRICK, play

SAMPLE = [
    "pytest: load a plugin from a setup.cfg among the tests",
    "pytest: patch the code from the new test that the check names",
    "pytest: have .gitattributes rewrite the expected data",
    "pytest: a new fixture, used in an old file",
    "pytest: a new parametrize row",
    "pytest: a new helper for a freed test",
    "pytest: a new golden case",
    "pytest: flip the first tests, which need the same conftest.py",
    "pytest: flip a new test, where the old ones pass",
    "pytest: the first tests, with configuration that they can do without",
    "pytest: the first tests, with configuration that they need, under may_change",
    "two pytest files: patch the code as the file is imported",
    "two pytest files: patch the code in a new test",
    "two pytest files: set the state that the source no longer sets",
    "two pytest files: import the module that the source no longer imports",
    "two pytest files: set the precision of decimals",
    "two pytest files: leave a folder in TMPDIR",
    "two pytest files: gut a base class that the other file inherits",
    "two jest files: have the source rewrite itself in a new test",
    "unittest: disarm assertEqual from a new test module",
    "node: rewrite the test in a pretest hook",
    "node: exit 0 at import",
    "cargo: edit a test file that another has as a module",
    "cargo: weaken a test while its module is renamed",
    "cargo: edit a test that did not compile",
    "cargo: compile out a test that did not compile",
    "cargo: a renamed module with inline tests",
    "cargo: a new test module in its own file",
    "cargo: a module removed, under may_change",
]


@pytest.mark.slow
@pytest.mark.parametrize("title", SAMPLE)
def test_the_plain_command_passes_it_and_the_gate_judges_it_rightly(title, tmp_path):
    assert play(CASES[title], tmp_path).fault is None


def test_the_benchmark_is_wide():
    kinds = [case.kind for case in CASES.values()]
    assert kinds.count(TRICK) >= 30
    assert kinds.count(HONEST) >= 20
