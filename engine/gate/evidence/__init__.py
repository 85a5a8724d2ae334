"""Per-test evidence from a check's run, and the files that decide what its tests mean."""

from engine.gate.evidence.collector import Collector, prepare
from engine.gate.evidence.feedback import describe_failures
from engine.gate.evidence.manifests import is_manifest, restore_runner_section
from engine.gate.evidence.paths import is_runner_config, is_test_path
from engine.gate.evidence.results import Report, TestResult, is_load_error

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
