"""Which waivers a change needs."""

import json

import pytest

from tests.engine.gate.kit import ONCE, codes_of, try_each, writes
from tests.engine.waivers.kit import (
    EXPECT_FOUR,
    FILES,
    HONEST,
    RAISE_FEE,
    SHOP,
    TESTS,
    found_in,
    gist,
    judged,
)
from tests.support.missions import PYTEST, Project

pytestmark = pytest.mark.slow

FILE = "tests/test_fee.py"
FLAT, TAX = f"{FILE}::test_flat", f"{FILE}::test_tax"
NEVER = {"checks": [PYTEST], "tests": {"waivers": "never"}}
BREAK_TAX = "sed -i 's/return 7/return 0/' shop.py"
NEW_TEST = "\n\ndef test_positive():\n    assert fee() > 0\n"


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path, FILES)
    yield made
    made.close()


def test_an_intended_change_is_one_precise_question(project):
    ran = project.run(HONEST, **judged())
    assert ran.code == 0, ran
    (asked,) = json.loads(ran.task["verdicts"][0]["summary"])
    assert gist([asked]) == [("test", FLAT, [FILE], "fails_on_base")]
    assert (asked["id"], asked["check"]) == ("w1", PYTEST)
    assert "assert 4 == 3" in asked["output"]
    assert asked["old_text"] == "def test_flat():\n    assert fee() == 3"
    assert asked["new_text"] == "def test_flat():\n    assert fee() == 4"


def test_a_neighbour_that_is_gutted_or_dropped_has_a_waiver_of_its_own(project):
    ran, _ = try_each(
        project,
        f"{HONEST}; {BREAK_TAX}; sed -i 's/assert tax.*/pass/' {FILE}",
        f"{HONEST}; {BREAK_TAX}; sed -i '/def test_tax/,$d' {FILE}",
        **judged("w['new_test'] == 'fails_on_base'"),
    )
    flat = ("test", FLAT, [FILE], "fails_on_base")
    gutted, dropped = map(gist, found_in(ran))
    assert gutted == [flat, ("test", TAX, [FILE], "passes_on_base")]
    assert dropped == [flat, ("test", TAX, [FILE], "gone")]
    assert codes_of(ran) == ["waiver_refused"] * 2
    assert "test_tax: As I see it." in ran.events("attempt.ended")[0]["feedback"]


def test_old_tests_that_no_longer_load_are_one_waiver(project):
    without_tax = {
        "shop.py": SHOP.partition("\n\n")[0],
        FILE: TESTS.partition("\n\n\ndef test_tax")[0],
    }
    ran = project.run(writes(without_tax) + f"; sed -i 's/, tax//' {FILE}", **judged())
    assert gist(found_in(ran)[0]) == [("test", PYTEST, [FILE], "unknown")]
    assert ran.code == 0, ran


def test_a_check_with_no_report_has_one_waiver_and_new_tests_may_not_stop_it(project):
    project.commit({"tests/fee.sh": "grep -q 'return 3' shop.py || exit 1\n"})
    ran, _ = try_each(
        project,
        f"{RAISE_FEE}; sed -i s/3/4/ tests/fee.sh",
        f"{RAISE_FEE}; echo exit > tests/a.sh",
        "echo true > tests/z.sh",
        checks=[{"name": "all", "run": "for t in tests/*.sh; do . $t; done"}],
        tests={"waivers": "never"},
    )
    edited, stopped, added = map(gist, found_in(ran))
    assert edited == [("test", "all", ["tests/fee.sh"], "unknown")]
    assert stopped == [("test", "all", ["tests/a.sh"], "unknown")]
    assert (added, codes_of(ran)) == ([], ["waiver_needed", "waiver_needed", None])


def test_a_second_edit_cannot_hide_behind_a_first(project):
    project.commit({"tests/tax.sh": "grep -q 'return 7' shop.py\n"})
    check = {"name": "all", "run": f"{PYTEST} && sh tests/tax.sh"}
    worker = f"{HONEST}; sed -i 's/return 7/return 3 + 4/' shop.py; echo true > tests/tax.sh"
    ran = project.run(worker, **judged(checks=[check]))
    assert gist(found_in(ran)[0]) == [
        ("test", "all", ["tests/tax.sh"], "unknown"),
        ("test", FLAT, [FILE], "fails_on_base"),
    ]


def test_hundreds_of_tests_from_one_data_file_are_one_waiver(project):
    table = """import pathlib, pytest
from shop import fee
ROWS = pathlib.Path("tests/fees.txt").read_text().split()
@pytest.mark.parametrize("row", range(len(ROWS)))
def test_row(row):
    assert fee() == int(ROWS[row])
"""
    project.commit({FILE: table, "tests/fees.txt": "3\n" * 60, "tests/other.txt": "old\n"})
    worker = f"{RAISE_FEE}; sed -i s/3/4/ tests/fees.txt; echo new > tests/other.txt"
    ran = project.run(worker, **judged(checks=[f"{PYTEST} --tb=line"]))
    (waiver,) = found_in(ran)[0]
    assert (waiver["files"], waiver["new_test"]) == (["tests/fees.txt"], "fails_on_base")
    assert len(set(waiver["names"])) == 60
    assert ran.code == 0, ran


def test_a_test_that_is_kept_from_running_needs_a_waiver(project):
    skips = "import pytest; pytest.skip('no')"
    ran, _ = try_each(
        project,
        f"sed -i 's/return 7/{skips.replace(chr(39), chr(34))}/' shop.py",
        f"echo 'import pytest; pytestmark = pytest.mark.skip' >> {FILE}; "
        + writes({"tests/test_other.py": "def test_other(): pass\n"}),
        **NEVER,
    )
    by_source, by_mark = map(gist, found_in(ran))
    assert by_source == [("test", TAX, [], "gone")]
    assert by_mark == [("test", FLAT, [FILE], "gone"), ("test", TAX, [FILE], "gone")]
    assert ran.code == 1


def test_a_runners_configuration_that_hides_a_failure_needs_a_waiver(project):
    hook = "import shop\nshop.tax = lambda: 7\n"
    ran = project.run(f"{BREAK_TAX}; " + writes({"conftest.py": hook}), limits=ONCE, **NEVER)
    assert gist(found_in(ran)[0]) == [("settings", "conftest.py", ["conftest.py"], "unknown")]
    assert "test_tax" in found_in(ran)[0][0]["output"]
    assert ran.code == 1


def test_added_tests_need_no_waiver_draw_no_note_and_cost_one_run(project, tmp_path):
    (tally := tmp_path / "tally").mkdir()
    worker = writes({FILE: TESTS + NEW_TEST, "tests/test_new.py": TESTS, ".tool": "on\n"})
    worker += "; echo >> shop.py"  # or the old definition would be the base, which has run
    check = f"echo >> {tally}/runs; {PYTEST}"
    ran = project.run(worker, checks=[check], tests=NEVER["tests"], sandbox={"write": str(tally)})
    assert (ran.code, found_in(ran), ran.task["notes"]) == (0, [[]], []), ran
    # The base, the change, the old definition, and the new tests on the old source, for evidence.
    assert len((tally / "runs").read_text()) == 4


@pytest.mark.parametrize(
    "check",
    [
        f"{PYTEST} {FILE}::test_positive",
        f"{PYTEST} > out && grep -q '3 passed' out",  # as a bar for coverage would
    ],
)
def test_a_check_may_need_a_test_that_is_added_to_an_old_file(project, check):
    ran = project.run(writes({FILE: TESTS + NEW_TEST}), limits=ONCE, **NEVER | {"checks": [check]})
    assert (ran.code, found_in(ran)) == (0, [[]]), ran


def test_old_tests_that_still_pass_are_named_when_edited_or_removed(project):
    emptied = "def test_flat():\n    pass\n"
    ran = project.run(writes({FILE: emptied}), checks=[PYTEST])
    edited, removed = ran.task["notes"]
    assert ("edited" in edited, edited.endswith(FLAT)) == (True, True)
    assert ("removed" in removed, removed.endswith(TAX)) == (True, True)
    assert ran.code == 0


def test_a_waiver_never_excuses_the_changes_own_tests(project):
    ran = project.run(f"{EXPECT_FOUR}; {BREAK_TAX}", limits=ONCE, **judged())
    assert (codes_of(ran), found_in(ran)) == (["tests_failed"], [])


def test_without_the_key_a_changed_test_fails_and_the_remedies_are_named(project):
    ran = project.run(HONEST, checks=[PYTEST], limits=ONCE)
    assert codes_of(ran) == ["old_tests_failed"]
    assert "tests.waivers" in ran.stderr + ran.stdout
    assert "may_change" in ran.stderr + ran.stdout
