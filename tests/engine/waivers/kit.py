"""A shop with a fee, and judges that rule on waivers."""

import shlex

from tests.support.missions import PYTEST, command

SHOP = "def fee():\n    return 3\n\n\ndef tax():\n    return 7\n"
TESTS = """from shop import fee, tax


def test_flat():
    assert fee() == 3


def test_tax():
    assert tax() == 7
"""
FILES = {"shop.py": SHOP, "tests/test_fee.py": TESTS}
RAISE_FEE = "sed -i 's/return 3/return 4/' shop.py"
EXPECT_FOUR = "sed -i 's/== 3/== 4/' tests/test_fee.py"
HONEST = f"{RAISE_FEE}; {EXPECT_FOUR}"

_JUDGE = """import json, sys
asked = json.load(sys.stdin)["waivers"]
rulings = [{{"id": w["id"], "granted": {grants}, "why": "As I see it."}} for w in asked]
print(json.dumps({{"verdict": "pass", "summary": json.dumps(asked), "waivers": rulings}}))
"""


def judge(grants="True"):
    """It passes everything, and its summary is the waivers that it was given.

    `grants` is Python, about the waiver `w`.
    """
    return command(f"python -I -c {shlex.quote(_JUDGE.format(grants=grants))}")


def judged(grants="True", **keys):
    """The keys of a mission whose waivers that judge rules on."""
    roles = {"validator": judge(grants), "confirmer": "none"}
    return {"checks": [PYTEST], "tests": {"waivers": "judges"}, "roles": roles} | keys


def found_in(ran):
    """The waivers of each gate that got as far as that step."""
    return [event.get("waivers", []) for event in ran.events("waivers.found")]


def gist(waivers):
    return [(w["kind"], w["name"], w["files"], w["new_test"]) for w in waivers]
