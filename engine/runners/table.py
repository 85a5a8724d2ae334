"""Every test runner that the engine knows."""

from engine.runners.known import cargo, go, jest, node, npm, others, pytest, unittest, vitest
from engine.runners.runner import TestRunner

# Parts of the shim are tried in this order, and `engine init` proposes checks in it.
RUNNERS: tuple[TestRunner, ...] = (
    unittest.RUNNER,
    pytest.RUNNER,
    npm.RUNNER,
    jest.RUNNER,
    vitest.RUNNER,
    node.RUNNER,
    cargo.RUNNER,
    go.RUNNER,
    *others.RUNNERS,
)
