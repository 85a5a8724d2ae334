"""Per-test evidence from a check's run, and the files that decide what its tests mean."""

from engine.runners.collector import Collector, prepare
from engine.runners.feedback import describe_failures
from engine.runners.manifests import is_manifest, restore_runner_section
from engine.runners.paths import is_runner_config, is_test_path
from engine.runners.results import Report, TestResult, is_load_error

__all__ = [
    "Collector",
    "Report",
    "TestResult",
    "describe_failures",
    "is_load_error",
    "is_manifest",
    "is_runner_config",
    "is_test_path",
    "prepare",
    "restore_runner_section",
]
