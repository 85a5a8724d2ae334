"""Every test runner that the engine knows."""

from engine.runners.known import (
    ava,
    bats,
    cargo,
    go,
    javascript,
    jest,
    jvm,
    mocha,
    node,
    npm,
    others,
    pytest,
    tape,
    unittest,
    vitest,
)
from engine.runners.runner import TestRunner

# Parts of the shim are tried in this order, and `engine init` proposes checks in it.
RUNNERS: tuple[TestRunner, ...] = (
    unittest.RUNNER,
    pytest.RUNNER,
    npm.RUNNER,
    jest.RUNNER,
    vitest.RUNNER,
    mocha.RUNNER,
    tape.RUNNER,
    ava.RUNNER,
    node.RUNNER,
    javascript.RUNNER,
    bats.RUNNER,
    cargo.RUNNER,
    go.RUNNER,
    *jvm.RUNNERS,
    *others.RUNNERS,
)
