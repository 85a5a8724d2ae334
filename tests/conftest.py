import os
import signal

import pytest
from hypothesis import settings

pytest_plugins = ["tests.support.missions", "tests.support.forge"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# A shell's background job ignores SIGINT, and so would the programs that tests send it to.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where every real part should be installed, a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("ENGINE_TEST_STRICT"):
        report.outcome = "failed"
        report.longrepr = f"skipped under ENGINE_TEST_STRICT: {report.longrepr}"
    return report
