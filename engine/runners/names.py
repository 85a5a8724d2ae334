"""The parts of a test's id. The probes name a subtest `TEST (subtest LABEL)`."""

import re

_SUBTEST = re.compile(r" \(subtest[ )]")


def subtest_parent(test_id: str) -> str | None:
    """Return the id of the test that this is a subtest of, if it is one."""
    mark = _SUBTEST.search(test_id)
    return test_id[: mark.start()] if mark else None


def without_case(test_id: str) -> str:
    """Return an id without its parameters or its subtest's label, which may hold any text."""
    return (subtest_parent(test_id) or test_id).partition("[")[0]
