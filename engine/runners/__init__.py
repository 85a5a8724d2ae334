"""Test runners: the per-test report of a check, and the files that decide what its tests mean.

`runner.py` says what is known of a runner, `known/` has a module for each, and `table.py` lists
them. What is exported here answers for all of them together.
"""

from engine.runners.collector import Collector, prepare
from engine.runners.commands import mentions_tests
from engine.runners.feedback import describe_failures
from engine.runners.files import (
    inline_tests_of,
    is_code,
    is_manifest,
    is_runner_config,
    is_test_path,
    module_in_test_names,
    module_name,
    restore_runner_section,
)
from engine.runners.names import subtest_parent, without_case
from engine.runners.quirks import build_missed, needs_file, ran_and_failed
from engine.runners.reading import without_colours
from engine.runners.results import (
    Report,
    TestResult,
    as_load_error,
    clip,
    is_load_error,
    is_stray_error,
    without_load_error,
)
from engine.runners.runner import NewTests, Selection
from engine.runners.selecting import part_of, selection_of

__all__ = [
    "Collector",
    "NewTests",
    "Report",
    "Selection",
    "TestResult",
    "as_load_error",
    "build_missed",
    "clip",
    "describe_failures",
    "inline_tests_of",
    "is_code",
    "is_load_error",
    "is_manifest",
    "is_runner_config",
    "is_stray_error",
    "is_test_path",
    "mentions_tests",
    "module_in_test_names",
    "module_name",
    "needs_file",
    "part_of",
    "prepare",
    "ran_and_failed",
    "restore_runner_section",
    "selection_of",
    "subtest_parent",
    "without_case",
    "without_colours",
    "without_load_error",
]
