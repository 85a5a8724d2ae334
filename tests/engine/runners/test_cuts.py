"""A test's name and output are cut by its runner's probe, its reader and the feedback."""

import pytest

from engine.runners.details import HELD, Detail
from tests.support.parts import PARTS, need_part, need_program
from tests.support.secrets import SECRET, pieces_in, repeated

PYTHON = """
    import unittest
    class Case(unittest.TestCase):
        def test_it(self):
            print(open("flood").read())
            raise ValueError(open("flood").read())
"""
NODE = """
    const flood = require("node:fs").readFileSync("flood", "utf8");
    require("node:test").it(flood, () => { throw new Error(flood); });
"""
GO = """
    package a
    import ("os"; "testing")
    func TestIt(t *testing.T) { flood, _ := os.ReadFile("flood"); t.Error(string(flood)) }
"""


def assert_nothing_leaks(outcome):
    failed = [test for test in outcome.report.tests.values() if test.status == "failed"]
    assert any("[masked:secret:" in test.detail for test in failed)
    assert not [piece for test in failed for piece in pieces_in(f"{test.id}\n{test.detail}")]


@pytest.mark.slow
@pytest.mark.parametrize("length", [5000, 100_000])
@pytest.mark.parametrize(
    "command",
    [
        "python -m pytest",
        "python -m unittest",
        "node --test",
        "go test ./...",
        "go test -json ./...",
    ],
)
def test_no_runners_report_holds_a_piece_of_a_secret(project, command, length):
    if command.startswith("node"):
        need_program("node")
    if command.startswith("go"):
        project.env["PATH"] += f":{need_part('go/env/bin')}"
        project.env |= {
            "GOCACHE": str(PARTS / "go/cache"),
            "GOPROXY": "off",
            "GOTOOLCHAIN": "local",
        }
    project.write({"test_a.py": PYTHON, "a.test.js": NODE, "a_test.go": GO})
    project.write({"go.mod": "module m\ngo 1.21", "flood": repeated(length)})
    assert_nothing_leaks(project.run(command))


@pytest.mark.parametrize("secret", [SECRET, SECRET.replace(",", "\x1b[31m,")])
def test_nor_does_a_junit_report(project, secret):
    flood = repeated(100_000, secret=secret)
    case = f'<testcase name="{flood}"><failure>{flood}</failure></testcase>'
    project.write({"made": f"<testsuite>{case}</testsuite>"})
    assert_nothing_leaks(project.run("cp made junit.xml", junit="junit.xml"))


def test_endless_output_keeps_its_ends_in_bounded_memory():
    detail, lines = Detail(), [f"line {number}\n" for number in range(50_000)]
    for line in lines:
        detail.add(line)
    whole, held = "".join(lines), str(detail)
    assert (held[:HELD], held[-HELD:]) == (whole[:HELD], whole[-HELD:])
    assert len(held) < 2 * HELD + 100
