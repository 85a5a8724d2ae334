"""What a changed test file gains, and which of its texts a waiver is for."""

import pytest

from engine.waivers.causes import LostTest
from engine.waivers.questions import _Writer
from engine.waivers.versions import ChangedFiles, Versions

OLD = "from shop import fee\n\n\ndef test_fee():\n    assert fee() == 3\n"


@pytest.mark.parametrize(
    ("old", "new", "only_tests"),
    [
        (OLD, f"import os\n{OLD}\n\ndef test_tax():\n    tax = 7\n    assert tax\n", True),
        ("assert fee() == 3\n", "assert fee() == 3\nassert tax() == 7\n", True),
        ("", "run_all()\n", True),
        (OLD, f"raise SystemExit\n{OLD}", False),
        (OLD, f"{OLD}\n\ndef fee():\n    return 3\n", False),
        ("slow\n", "slow\nfee\n", False),
    ],
)
def test_a_line_that_could_switch_old_tests_off_is_no_new_test(old, new, only_tests):
    assert Versions("tests/a.py", old, new, None).gains_only_tests == only_tests


@pytest.mark.parametrize(
    ("added", "holds"),
    [("\n\ndef test_tax():\n    assert tax()\n", True), ("    assert fee(0) == 0\n", False)],
)
def test_a_grant_is_for_the_tests_old_text_too(added, holds):
    def pins(old):
        file = Versions("test_fee.py", old, OLD.replace("3", "4"), None)
        writer = _Writer("tests", ChangedFiles({file.path: file}, "."), str)
        lost = LostTest(id="test_fee.py::test_fee", output="", files=(file.path,))
        return writer.for_test(lost, "fails_on_base").pins

    assert (pins(OLD + added) == pins(OLD)) == holds
