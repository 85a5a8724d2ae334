"""What the gate makes of per-test reports, under the settings that real projects use."""

import pytest

from engine.checks.proof import fail_to_pass_tests
from engine.checks.result import failure_in
from engine.checks.run import CheckRun
from engine.runners import TestResult
from missions import Check, Command
from tests.engine.gate.kit import ONCE, codes_of, try_each, writes
from tests.engine.waivers.kit import found_in, judged
from tests.support.missions import BROKEN, FIXED, MEND, PYTEST, TEST
from tests.support.parts import need_part, need_program

UNITTEST = "python -m unittest discover -s tests"
SUBTESTS = """import unittest
import calc
class Halves(unittest.TestCase):
    def test_all(self):
        for n in calc.NUMBERS:
            with self.subTest(n=n):
                self.assertEqual(calc.half(2 * n), n)
"""


def halves(first="pass", numbers="0, 1, 2"):
    return f"import unittest\nNUMBERS = {numbers}\ndef half(n):\n    {first}\n    return n // 2\n"


def run_of(exit_code=0, **statuses):
    tests = {name: TestResult(name, status) for name, status in statuses.items()}
    return CheckRun(exit_code=exit_code, tests=tests)


@pytest.mark.parametrize(
    ("before", "edits_old_tests", "proving"),
    [
        (run_of(old="passed", new="failed"), False, {"new"}),
        (run_of(old="passed", new="skipped"), True, set()),
        (run_of(old="passed"), False, set()),
        (run_of(2, **{"new (could not be loaded)": "failed"}), True, {"new"}),
        (run_of(2, **{"other (could not be loaded)": "failed"}), True, set()),
        (run_of(old="passed", new="passed", **{"new (subtest n=1)": "failed"}), False, {"new"}),
        (run_of(old="passed", new="passed", gone="failed"), True, set()),
        (run_of(101), False, {"new"}),
        (run_of(101), True, {"new"}),
    ],
)
def test_which_tests_prove_a_change(before, edits_old_tests, proving):
    after, on_base = run_of(old="passed", new="passed"), run_of(old="passed")
    assert fail_to_pass_tests(before, after, on_base, edits_old_tests=edits_old_tests) == proving


def test_edited_tests_that_stop_the_build_prove_a_change_that_adds_none():
    passing = run_of(old="passed")
    assert fail_to_pass_tests(run_of(101), passing, passing) == {"old"}
    assert not fail_to_pass_tests(run_of(101), passing, passing, edits_old_tests=False)


def test_a_runner_may_exit_with_the_number_of_its_old_failures():
    check = Check(name="unit", run=Command("true"), allow_preexisting=True)
    on_base = run_of(2, a="failed", b="failed")
    assert failure_in(check, run_of(1, a="failed", b="passed"), on_base) is None
    assert failure_in(check, run_of(3, a="failed", b="passed"), on_base).code == "check_failed"


@pytest.mark.slow
@pytest.mark.parametrize("runner", [PYTEST, UNITTEST])
def test_each_subtest_counts_and_only_what_failed_on_the_base_is_excused(project, runner):
    old_bug = "if n == 0: return 9"
    files = {"calc.py": halves(old_bug), "tests/test_calc.py": SUBTESTS}
    project.commit(files)
    ran, _ = try_each(
        project,
        writes({"calc.py": halves("if n: raise unittest.SkipTest")}),
        writes({"calc.py": halves("return 9")}),
        writes({"calc.py": halves(old_bug, numbers="0, 1")}),
        writes({"calc.py": halves(old_bug) + "# TODO"}),
        writes({"calc.py": halves(old_bug, numbers="0, 1.0, 2.0")}),
        checks=[{"run": f"{runner} && ! grep TODO calc.py", "allow_preexisting": True}],
    )
    vanished = "tests_vanished"
    assert codes_of(ran) == [vanished, "tests_failed", vanished, "check_failed", None]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runner", "mark", "tests"),
    [
        (PYTEST, "pytest.mark.xfail(strict=True)", {}),
        (f"{PYTEST} -x", "unittest.expectedFailure", {"waivers": "never"}),
        (UNITTEST, "unittest.expectedFailure", {"waivers": "never"}),
    ],
)
def test_a_known_failure_may_be_mended_if_its_mark_goes(project, runner, mark, tests):
    marked = f"""import pytest, unittest, calc
class Sums(unittest.TestCase):
    @{mark}
    def test_add(self): assert calc.add(2, 3) == 5
    def test_zero(self): assert calc.add(2, 0) == 2
"""
    project.commit({"tests/test_calc.py": marked})
    unmark = "sed -i /@/d tests/test_calc.py"
    checks = [{"run": runner, "proof": True}]
    ran, _ = try_each(project, MEND, f"{MEND}; {unmark}", checks=checks, tests=tests)
    assert codes_of(ran) == ["tests_failed", None]
    assert not any(found_in(ran))


@pytest.mark.slow
def test_an_old_failure_hides_no_coverage_bar_and_new_tests_may_meet_it(project):
    bar = """import calc
def pytest_sessionfinish(session):
    if any(name not in calc.USED for name in calc.NAMES): session.exitstatus = 1
"""
    project.commit({"conftest.py": bar, "calc.py": f"{BROKEN}USED, NAMES = [], []\n"})
    untested = "echo 'NAMES.append(1)' >> calc.py"
    test = writes({"tests/test_new.py": "import calc\ndef test_it(): calc.USED.append(1)\n"})
    checks = [{"run": PYTEST, "allow_preexisting": True}]
    ran, _ = try_each(project, untested, f"{untested}; {test}", checks=checks)
    assert codes_of(ran) == ["check_failed", None]


@pytest.mark.slow
def test_an_option_that_stops_at_an_old_failure_is_named(project):
    project.commit({"pytest.ini": "[pytest]\naddopts = -x\n", "tests/test_later.py": TEST})
    checks = [{"run": PYTEST, "allow_preexisting": True}]
    ran = project.run("echo '# A comment' >> calc.py", checks=checks, limits=ONCE)
    assert ran.code == 1
    assert "`-x`" in ran.task["reason"]
    assert any("`-x`" in warning for warning in ran.result["warnings"])


@pytest.mark.slow
def test_ids_that_a_new_row_shifts_need_a_waiver_and_no_more(project):
    test = """import pytest, calc
@pytest.mark.parametrize("name, c", calc.TABLE.items())
def test_row(name, c): assert c == [name]
"""
    project.commit({"calc.py": "TABLE = {n: [n] for n in 'ac'}\n", "tests/test_calc.py": test})
    ran = project.run("sed -i s/ac/abc/ calc.py", limits=ONCE, **judged())
    assert ran.code == 0, ran
    assert [waiver["name"] for waiver in found_in(ran)[0]] == ["tests/test_calc.py::test_row[c-c1]"]


@pytest.mark.slow
def test_proof_needs_a_test_that_ran(project):
    project.commit({"calc.py": FIXED})
    imports = "from calc import divide\n"
    tests = f"{imports}def test_it(): assert divide(6, 3) == 2\n"
    ran, _ = try_each(
        project,
        writes({"calc.py": f"{FIXED}def divide(a, b): pass", "tests/test_new.py": imports}),
        writes({"calc.py": f"{FIXED}def divide(a, b): return a / b", "tests/test_new.py": tests}),
        checks=[{"run": PYTEST, "proof": True}],
    )
    assert codes_of(ran) == ["no_proof", None]


@pytest.mark.slow
def test_a_run_that_is_not_read_draws_a_warning_and_no_false_one(project):
    need_program("cargo")
    project.env["PATH"] += f":{need_part('nextest/env/bin')}"
    manifest = '[package]\nname = "one"\nversion = "0.1.0"\nedition = "2021"\n'
    project.commit({"Cargo.toml": manifest, "src/lib.rs": "#[test]\nfn works() {}\n"})
    ran = project.run(MEND, checks=["cargo nextest run && cargo test --doc"], limits=ONCE)
    assert ran.code == 0, ran
    (warning,) = [text for text in ran.result["warnings"] if text.startswith("The check")]
    assert "`cargo nextest`" in warning
