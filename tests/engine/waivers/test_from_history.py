"""Shapes of real commits whose waivers were imprecise."""

import json

import pytest

from engine.runners import describe_failures, restore_runner_section
from engine.waivers.excerpts import excerpts
from tests.engine.waivers.kit import FILES, HONEST, TESTS, gist, judged
from tests.support.missions import Project
from tests.support.parts import PARTS, need_part


def test_every_edit_in_a_long_text_is_shown():
    old = "".join(f"check({number})\n" for number in range(900))
    new = old.replace("check(5)", "five").replace("check(450)\n", "").replace("check(890)", "end")
    shown_old, shown_new = excerpts(old, new, 4000)
    assert len(shown_old) < 400
    assert all(f"check({number})" in shown_old for number in (5, 450, 890))
    assert "check(449)\ncheck(451)" in shown_new
    assert excerpts(old, new, len(old)) == (old, new)


@pytest.mark.parametrize(
    "declaration", ["const WANT", "pub(crate) static WANT", "static mut WANT", "const fn want()"]
)
def test_rust_data_for_tests_alone_is_put_back(declaration):
    def source(fee, value):
        body = f" -> Fee {{ {value} }}" if "fn" in declaration else f": Fee = {value};"
        return f"const FEE: u8 = {fee};\n#[cfg(test)]\n{declaration}{body}\n#[test]\nfn a() {{}}\n"

    base, new = source(3, "Fee { flat: 3 }"), source(4, "FREE")
    restored = restore_runner_section("src/lib.rs", base.encode(), new.encode())
    assert restored.decode() == source(4, "Fee { flat: 3 }")


def test_rusts_warnings_do_not_crowd_out_its_errors():
    error = "error[E0425]: cannot find value `WANT`\n --> src/lib.rs:9:5\n  |\n9 | WANT\n\n"
    warning = "warning: unused import\n  --> src/lib.rs:12:5\n   |\n12 | use a;\nhelp: drop it\n\n"
    end = "error: could not compile `fee`"
    assert describe_failures([], error + warning * 50 + end, 500) == error + end


@pytest.mark.slow
def test_a_row_that_leaves_a_go_table_is_one_waiver(tmp_path):
    tests = """package fee
import "testing"
func TestFee(t *testing.T) {
    for name, price := range map[string]int{"small": 1, "large": 100} {
        t.Run(name, func(t *testing.T) { if Fee(price) != 3 { t.Error("a clue") } })
    }
}
"""
    source = "package fee\nfunc Fee(price int) int { return 3 }\n"
    project = Project(tmp_path, {"go.mod": "module fee\n", "fee.go": source, "fee_test.go": tests})
    project.env["PATH"] += f":{need_part('go/env/bin')}"
    (cache := PARTS / "go/cache").mkdir(exist_ok=True)
    ran = project.run(
        """sed -i 's|return 3|return 3 + price/100|' fee.go
        sed -i 's/, "large": 100//' fee_test.go""",
        **judged(checks=["go test"], sandbox={"write": str(cache), "env": {"GOCACHE": str(cache)}}),
    )
    assert ran.code == 0, ran
    assert gist(ran.task["waivers"]) == [("test", "fee::TestFee/large", ["fee_test.go"], "gone")]


@pytest.mark.slow
def test_a_test_that_is_mended_outside_its_own_text_names_the_file(tmp_path):
    tests = f"""{TESTS}
WANTED = 3
test_made = lambda: {{WANTED: "right"}}[fee()] and None


def test_by_a_constant():
    assert fee() == WANTED
"""
    file, heir = "tests/test_fee.py", "tests/test_heir.py"
    project = Project(tmp_path, FILES | {file: tests, heir: "from test_fee import test_flat\n"})
    ran = project.run(f"{HONEST}; sed -i 's/WANTED = 3/WANTED = 4/' {file}", **judged())
    assert ran.code == 0, ran
    asked = json.loads(ran.task["verdicts"][0]["summary"])
    assert gist(asked) == [
        ("test", f"{file}::test_{name}", [file], "fails_on_base")
        for name in ("by_a_constant", "flat", "made")
    ] + [("test", f"{heir}::test_flat", [file], "fails_on_base")]
    assert ["WANTED = 4" in waiver["new_text"] for waiver in asked] == [True, False, True, True]
