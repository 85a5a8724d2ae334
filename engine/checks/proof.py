"""Which tests show that a change was needed."""

from engine import runners
from engine.checks.run import CheckRun
from engine.journal.failures import Failure

NO_PROOF = Failure(
    "no_proof", "passes without the change's non-test files, so it is no proof of the change"
)
NO_TEST_RAN = Failure(
    "no_proof",
    "fails without the change's non-test files, but no test fails there and passes with them, so "
    "it is no proof of the change",
    "Add a test that runs the new code and checks its result. An import alone is not enough.",
)


def fail_to_pass_tests(
    before: CheckRun, after: CheckRun, on_base: CheckRun, *, edits_old_tests: bool = True
) -> set[str]:
    """Return the tests that pass `after`, and that failed or could not be loaded `before`.

    `before` is the change's tests on the base's source. One new file that does not compile there
    also stops the old tests beside it, so those count only if the change edits old tests. Where it
    stops the whole build, they count only if the change adds none.
    """
    failed = {runners.subtest_parent(name) or name for name in before.failed} | before.failed
    not_reached = _kept_from_running(after.passed.difference(before.tests or ()), before)
    new = not_reached - on_base.passed
    if not edits_old_tests or (new and not before.unloaded):
        not_reached = new
    return (after.passed & failed) | not_reached


def _kept_from_running(absent: set[str], run: CheckRun) -> set[str]:
    """Return the absent tests that a failure accounts for: those of a file that did not load."""
    unloaded = tuple(map(runners.without_load_error, run.unloaded))
    if unloaded:
        return {name for name in absent if name.startswith(unloaded)}
    stopped_early = run.failure or run.report_problem or not run.ran_tests
    return absent if stopped_early and run.exit_code else set()
