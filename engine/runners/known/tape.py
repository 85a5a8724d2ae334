"""tape. `probes/javascript/tape.cjs` writes its report, also when plain `node` runs a test file."""

from engine.runners.records import read_records
from engine.runners.runner import TestRunner

RUNNER = TestRunner(name="tape", mention="tape", read=read_records)
