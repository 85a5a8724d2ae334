"""What only a runner can tell about a run with the old tests put back."""

import re

from engine.runners import table
from engine.runners.results import TestResult, is_load_error


def needs_file(path: str, script: str) -> bool:
    """Return whether the command would run no test at all without this file."""
    return any(runner.needs_file(path, script) for runner in table.RUNNERS)


def build_missed(path: str, output: str) -> bool:
    """Return whether the output of a run with no tests shows that the build wanted this file."""
    return any(runner.build_missed(path, output) for runner in table.RUNNERS)


def ran_and_failed(test: TestResult) -> bool:
    """Return whether a test failed, and not merely for want of an import or a fixture."""
    if test.status != "failed" or test.suite or is_load_error(test.id):
        return False
    signs = [runner.could_not_start for runner in table.RUNNERS if runner.could_not_start]
    return not any(re.search(sign, test.detail) for sign in signs)
