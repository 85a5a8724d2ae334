"""Why work did not pass, as values. The codes are public: add to them, and rename none."""

from typing import Literal

import attrs

Unfinished = Literal["unverified", "budget", "paused", "interrupted"]
Status = Literal["passed", "failed", Unfinished]
TaskStatus = Literal[Status, "skipped"]

# docs/results.md says what each one means.
Code = Literal[
    # The rules
    "protected_path",
    "outside_paths",
    "secret_added",
    "placeholder_added",
    "conflict_unresolved",
    "filter_needed",
    "file_too_large",
    # The checks
    "setup_failed",
    "check_not_run",
    "check_failed",
    "check_timeout",
    "sandbox_limit",
    "tests_failed",
    "report_missing",
    "report_incomplete",
    "old_tests_failed",
    "tests_vanished",
    "setup_altered_tests",
    "no_proof",
    # Waivers
    "waiver_needed",
    "waiver_refused",
    # Evidence
    "evidence_missing",
    # The judges and the planner
    "validator_failed",
    "confirmer_failed",
    "no_verdict",
    "diff_too_large",
    "no_plan",
    # The worker
    "worker_gave_up",
    "worker_unfinished",
    "stuck",
    "attempt_failed",  # for an attempt that was recorded without a code
    # Merging and ordering
    "merge_conflict",
    "merge_broke_check",
    "need_not_met",
    # People
    "awaiting_approval",
    "awaiting_answer",
    "rejected",
    "cancelled",
    "signal",
    # Limits, providers and the machine
    "spend_limit",
    "context_limit",
    "time_limit",
    "provider_error",
    "machine_error",
    "mission_error",
    "not_gated",
]

# Any other code means that the work was judged, and is wrong.
_UNFINISHED: dict[Code, Unfinished] = {
    "no_verdict": "unverified",
    "diff_too_large": "unverified",
    "no_plan": "unverified",
    "provider_error": "unverified",
    "machine_error": "unverified",
    "mission_error": "unverified",
    "not_gated": "unverified",
    "spend_limit": "budget",
    "context_limit": "budget",
    "time_limit": "budget",
    "awaiting_approval": "paused",
    "awaiting_answer": "paused",
    "cancelled": "interrupted",
    "signal": "interrupted",
}


@attrs.frozen
class Failure:
    """Code decides by `code`. The texts are only for people and models to read."""

    code: Code
    reason: str  # one line, for a person
    feedback: str = ""  # for the next attempt
    key: str = ""  # equal for the same failure; without one, a repeat is not taken for being stuck
    owner: str | None = None  # of a check that failed: the task that brought it

    @property
    def status(self) -> Literal["failed", Unfinished]:
        return _UNFINISHED.get(self.code, "failed")
