"""What a changed test file gains."""

import pytest

from engine.waivers.versions import Versions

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
