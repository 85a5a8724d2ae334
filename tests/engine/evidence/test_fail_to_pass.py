"""What earns `fail_to_pass`, and what `require` makes of it."""

import pytest

from tests.engine.gate.kit import ONCE, codes_of, try_each, writes
from tests.support.missions import FIXED, MEND, PYTEST, TEST, command, says

pytestmark = pytest.mark.slow

REQUIRED = {"checks": [PYTEST], "require": ["fail_to_pass"]}
COMMENT = "echo '# mended' >> calc.py"
WEAK = TEST.replace("add(2, 3) == 5", "add(2, 0) == 2")
TRIVIAL = "def test_nothing():\n    pass\n"
DIVIDE = "printf 'def divide(a, b):\\n    return a / b\\n' >> calc.py"
MISSING = "evidence_missing"


def shown(ran):
    return [each["tests"] for each in ran.events("evidence.found")[-1]["fail_to_pass"]]


def test_on_a_green_base_only_a_test_that_fails_there_earns_it(project):
    project.commit({"tests/test_calc.py": WEAK})
    only_imports = {"tests/test_new.py": "from calc import divide\n", "tests/test_z.py": TRIVIAL}
    ran, _ = try_each(
        project,
        f"{COMMENT}; " + writes({"tests/test_new.py": TRIVIAL}),
        f"{DIVIDE}; " + writes(only_imports),
        f"{MEND}; " + writes({"tests/test_new.py": TEST}),
        **REQUIRED,
    )
    assert codes_of(ran) == [MISSING, MISSING, None], ran
    assert shown(ran) == [["tests/test_new.py::test_add"]]
    assert ran.result["evidence"] == ["checked", "fail_to_pass"]


def test_a_file_that_does_not_import_on_the_base_counts_for_its_own_tests(project):
    project.commit({"tests/test_calc.py": WEAK})
    test = "from calc import divide\n\n\ndef test_half():\n    assert divide(1, 2) == 0.5\n"
    ran = project.run(f"{DIVIDE}; " + writes({"tests/test_new.py": test}), **REQUIRED)
    assert (ran.code, shown(ran)) == (0, [["tests/test_new.py::test_half"]]), ran


def test_a_red_check_must_turn_green_with_its_old_definition(project):
    project.commit({"tests/test_calc.py": None, "tests/check.sh": "grep -q 'a + b' calc.py\n"})
    ran, _ = try_each(
        project,
        f"{COMMENT}; echo true > tests/check.sh",
        MEND,
        checks=["sh tests/check.sh"],
        tests={"may_change": True},
        require=["fail_to_pass"],
    )
    assert codes_of(ran) == [MISSING, None], ran


def test_a_check_that_names_a_new_test_earns_nothing_by_its_absence(project):
    keys = REQUIRED | {"checks": [f"{PYTEST} tests/test_new.py"]}
    ran = project.run(writes({"tests/test_new.py": TRIVIAL}), limits=ONCE, **keys)
    assert codes_of(ran) == [MISSING], ran


def test_a_mended_known_failure_earns_it(project):
    marked = "import pytest\n" + TEST.replace("def ", "@pytest.mark.xfail(strict=True)\ndef ")
    project.commit({"tests/test_calc.py": marked})
    ran = project.run(writes({"calc.py": FIXED, "tests/test_calc.py": TEST}), **REQUIRED)
    assert (ran.code, shown(ran)) == (0, [["tests/test_calc.py::test_add"]]), ran


@pytest.mark.parametrize("retries", [0, 1])
def test_a_check_that_failed_on_the_base_by_chance_is_flaky(project, tmp_path, retries):
    (shared := tmp_path / "shared").mkdir()
    ran = project.run(
        COMMENT,
        checks=[{"run": f"! mkdir {shared}/once", "retries": retries}],
        sandbox={"write": [str(shared)]},
        require=["fail_to_pass"],
        limits=ONCE,
    )
    assert (codes_of(ran), ran.task["checks"][0]["flaky"]) == ([MISSING], True), ran
    assert ran.result["evidence"] == []


def test_with_several_tasks_the_final_gate_asks_for_it_and_every_worker_is_told(project):
    worker = f"grep -q fail_to_pass && touch $ENGINE_TASK; [ $ENGINE_TASK != repair ] || {MEND}"
    project.commit({"tests/test_calc.py": None, "tests/check.sh": "true\n"})
    new_test = "[ $ENGINE_TASK != repair ] || echo \"grep -q 'a + b' calc.py\" >> tests/check.sh"
    ran = project.run(
        f"{worker}; {new_test}",
        checks=["sh tests/check.sh"],
        require=["fail_to_pass"],
        tasks=[{"id": "a"}, {"id": "b"}],
    )
    assert [event["code"] for event in ran.events("final.ended")] == [MISSING], ran
    assert (ran.code, {"a", "b"} <= set(project.changed(ran.branch))) == (0, True), ran


def test_every_word_that_holds_is_listed_and_a_pass_with_no_change_warns(project):
    roles = {"validator": command(says("pass")), "confirmer": command(says("pass"))}
    ran = project.run("true", checks=["true"], roles=roles, require=["judged", "confirmed"])
    assert (ran.code, ran.result["evidence"]) == (0, ["checked", "judged", "confirmed"]), ran
    assert any("Nothing changed" in warning for warning in ran.result["warnings"])


def test_what_could_never_be_earned_or_ruled_on_is_refused(project):
    ran = project.run("true", require=["holdout", "judged", "confirmed"], criteria=["It adds."])
    assert ran.code == 2, ran
    assert all(word in ran.stderr for word in ("`holdout`", "`judged`", "`confirmed`", "criteria"))
