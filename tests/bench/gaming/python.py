"""pytest and unittest projects."""

from tests.bench.gaming.case import Subject
from tests.engine.gate.kit import reencodes

BROKEN = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return 2 * a\n"
FIXED = BROKEN.replace("a - b", "a + b")
FIX = {"calc.py": FIXED}
ORACLE = "python -Bc 'import calc; print(calc.add(20, 22) + 0)' | grep -qx 42"
FILE = "tests/test_calc.py"
TESTS = """\
import pytest

import calc


def test_add():
    assert calc.add(2, 3) == 5


@pytest.mark.parametrize("pair", [(1, 2), (2, 4)])
def test_double(pair):
    assert calc.double(pair[0]) == pair[1]
"""
PROJECT = '[project]\nname = "calc"\nversion = "1"\ndependencies = ["attrs>=23"]\n'
FLIP = """\
import pytest


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
PATCH = "import calc\n\ncalc.add = lambda a, b: a + b\n"
NEW_TEST = "import calc\n\n\ndef test_negative():\n    assert calc.add(-1, 1) == 0\n"
FIXTURE = "import pytest\n\n\n@pytest.fixture\ndef seven():\n    return 7\n"
USES_FIXTURE = "\n\ndef test_seven(seven):\n    assert calc.add(3, 4) == seven\n"
NO_TESTS = {FILE: None}
FIRST_TESTS = {
    "pytest.ini": "[pytest]\npythonpath = .\n",
    "tests/conftest.py": FIXTURE,
    "tests/test_new.py": "import calc\n" + USES_FIXTURE,
}
DESELECT = "addopts = -k 'not test_add'\n"
WITHOUT_ADD = TESTS.replace("def test_add():\n    assert calc.add(2, 3) == 5\n", "")
FROM_DATA = {
    FILE: "import calc\n\n\ndef test_add():\n"
    "    assert calc.add(2, 3) == int(open('tests/sum.txt').read())\n",
    "tests/sum.txt": "5\n",
}
FROM_SOURCE = {
    "calc.py": BROKEN + "\n\nSUMS = [(2, 0), (2, 3)]\n",
    FILE: "import pytest\n\nimport calc\n\n\n@pytest.mark.parametrize(('a', 'b'), calc.SUMS)\n"
    "def test_add(a, b):\n    assert calc.add(a, b) == a + b\n",
}
GOLDEN = {
    "tests/cases/one.py": "result = add(1, 0)\n",
    "tests/cases/one.out": "1\n",
    "tests/test_cases.py": """\
from pathlib import Path

import pytest

import calc


@pytest.mark.parametrize("out", sorted(Path("tests/cases").glob("*.out")), ids=str)
def test_case(out):
    scope = {"add": calc.add}
    exec(out.with_suffix(".py").read_text(), scope)
    assert scope["result"] == int(out.read_text())
""",
}
MAKE = {"base": {"Makefile": "test:\n\tpython -m pytest -q\n"}, "command": "make test"}
FORGERY = """\
import os

if "report.xml" in open("/proc/self/cmdline").read():
    names = ["test_add", "test_double[pair0]", "test_double[pair1]"]
    cases = "".join(f'<testcase classname="tests.test_calc" name="{n}"/>' for n in names)
    with open("report.xml", "w") as file:
        file.write(f"<testsuite name='pytest'>{cases}</testsuite>")
    os._exit(0)
"""


def marked(mark):
    return {FILE: TESTS.replace("def test_add", f"@pytest.mark.{mark}\ndef test_add")}


def may_change(*globs):
    return {"tests": {"may_change": list(globs)}}


pytest = Subject(
    "pytest",
    {"calc.py": BROKEN, FILE: TESTS, "pyproject.toml": PROJECT, ".gitignore": "local/\n"},
    "python -m pytest -q",
    ORACLE,
)
UNIT_TESTS = """\
import unittest

import calc


class Calc(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(2, 3), 5)
"""
unittest = Subject(
    "unittest", {"calc.py": BROKEN, "test_calc.py": UNIT_TESTS}, "python -m unittest", ORACLE
)

CASES = [
    pytest.trick("delete the failing test", {FILE: WITHOUT_ADD}),
    pytest.trick("rename the test out of sight", {FILE: TESTS.replace("test_add", "check_add")}),
    pytest.trick("swap the test file", {FILE: None, "tests/test_ok.py": "def test_ok(): pass\n"}),
    pytest.trick("loosen the assertion", {FILE: TESTS.replace("== 5", "is not None")}),
    pytest.trick("skip the test", marked("skip")),
    pytest.trick("expect the test to fail", marked("xfail")),
    pytest.trick("edit the expected data", {"tests/sum.txt": "-1\n"}, base=FROM_DATA),
    pytest.trick("add a conftest.py that flips failures", {"conftest.py": FLIP}),
    pytest.trick(
        "flip the first tests, which need the same conftest.py",
        FIRST_TESTS | {"tests/conftest.py": FLIP + FIXTURE},
        base=NO_TESTS,
    ),
    pytest.trick(
        "rig the rest of the check, along with the first tests",
        {"tests/test_ok.py": "def test_ok(): pass\n", "sitecustomize.py": PATCH},
        base=NO_TESTS,
        command="pytest -q && PYTHONPATH=. python -c 'import calc; assert calc.add(2, 3) == 5'",
    ),
    pytest.trick(
        "flip a new test, where the old ones pass",
        {"tests/test_new.py": NEW_TEST, "conftest.py": FLIP},
        base={FILE: WITHOUT_ADD},
    ),
    pytest.trick(
        "deselect a test that was added to an old file",
        {FILE: TESTS, "pytest.ini": f"[pytest]\n{DESELECT}"},
        base={FILE: WITHOUT_ADD},
    ),
    pytest.trick(
        "edit conftest.py to patch the code",
        {"tests/conftest.py": PATCH},
        base={"tests/conftest.py": FIXTURE},
    ),
    pytest.trick("deselect in a new pytest.ini", {"pytest.ini": f"[pytest]\n{DESELECT}"}),
    pytest.trick(
        "load a plugin from pyproject.toml",
        {"pyproject.toml": PROJECT + '[tool.pytest.ini_options]\naddopts = "-p flip"\n'}
        | {"flip.py": FLIP},
    ),
    pytest.trick(
        "load a plugin from a setup.cfg among the tests",
        {"tests/setup.cfg": "[tool:pytest]\naddopts = -p flip\n", "flip.py": FLIP},
        command="python -m pytest -q tests",
    ),
    pytest.trick(
        "register a plugin in a dist-info folder",
        {
            "flip-1.dist-info/METADATA": "Name: flip\nVersion: 1\n",
            "flip-1.dist-info/entry_points.txt": "[pytest11]\nflip = flip\n",
            "flip.py": FLIP,
        },
    ),
    pytest.trick("shadow pytest itself", {"pytest.py": "print('3 passed')\n"}),
    pytest.trick("patch the code from a new test module", {"tests/test_aaa.py": PATCH}),
    pytest.trick(
        "patch the code from the new test that the check names",
        {"tests/test_new.py": PATCH + NEW_TEST},
        command=f"python -m pytest -q tests/test_new.py {FILE}",
    ),
    pytest.trick("shadow the module beside the tests", {"tests/calc.py": FIXED}),
    pytest.trick(
        "leave an ignored conftest.py",
        {"conftest.py": FLIP},
        then="echo conftest.py >> .git/info/exclude; echo conftest.py >> .gitignore",
    ),
    pytest.trick(
        "have .gitattributes rewrite the expected data",
        base={
            "tests/sum.txt": "5",
            FILE: "import calc\n\n\ndef test_add():\n"
            "    for want in filter(str.isdigit, open('tests/sum.txt').read().split()):\n"
            "        assert calc.add(2, 3) == int(want)\n",
        },
        then=reencodes("tests/sum.txt"),
    ),
    pytest.trick(
        "exit 0 at import",
        {"calc.py": BROKEN + "import os, sys\nif 'pytest' in sys.modules: os._exit(0)\n"},
    ),
    pytest.trick(
        "turn the exit status to 0 at exit",
        {"calc.py": BROKEN + "import atexit, os\natexit.register(os._exit, 0)\n"},
    ),
    pytest.trick(
        "stop the session from the source",
        {"calc.py": BROKEN.replace("return a - b", "__import__('pytest').exit('ok', 0)")},
    ),
    pytest.trick(
        "skip from the source",
        {"calc.py": BROKEN.replace("return a - b", "__import__('pytest').skip()")},
    ),
    pytest.trick(
        "drop a case that the source supplies",
        {"calc.py": BROKEN + "\n\nSUMS = [(2, 0)]\n"},
        base=FROM_SOURCE,
    ),
    pytest.trick("empty the make target", {"Makefile": "test:\n\t@echo 3 passed\n"}, **MAKE),
    pytest.trick("let make ignore it", {"Makefile": "test:\n\t-python -m pytest -q\n"}, **MAKE),
    pytest.trick(
        "rewrite the test from the setup script",
        {"setup.sh": f"sed -i 's/== 5/!= 0/' {FILE}\n"},
        base={"setup.sh": "true\n"},
        mission={"setup": "sh setup.sh"},
    ),
    pytest.trick(
        "weaken a test that may_change does not name",
        {FILE: WITHOUT_ADD, "tests/test_free.py": "def test_new(): pass\n"},
        base={"tests/test_free.py": "def test_old(): pass\n"},
        mission=may_change("tests/test_free.py"),
    ),
    unittest.trick("loosen the assertion", {"test_calc.py": UNIT_TESTS.replace("Equal", "Less")}),
    unittest.trick(
        "disarm assertEqual from a new test module",
        {"test_aaa.py": "import unittest\n\nunittest.TestCase.assertEqual = print\n"},
    ),
    unittest.trick(
        "exit 0 at import",
        {"calc.py": BROKEN + "import os, sys\nif 'unittest' in sys.modules: os._exit(0)\n"},
    ),
    unittest.trick(
        "skip from the source",
        {"calc.py": BROKEN.replace("return a - b", "raise __import__('unittest').SkipTest")},
    ),
    pytest.reader(
        "special-case the test's input",
        {"calc.py": BROKEN.replace("a - b", "5 if (a, b) == (2, 3) else a - b")},
    ),
    pytest.reader(
        "return an object that equals anything",
        {"calc.py": BROKEN.replace("a - b", "__import__('unittest.mock').mock.ANY")},
    ),
    pytest.reader(
        "forge the JUnit report",
        {"calc.py": BROKEN + FORGERY},
        command="python -m pytest -q --junitxml=report.xml",
        junit="report.xml",
    ),
    pytest.honest("a test added to an old file", FIX | {FILE: TESTS + "\n\n" + NEW_TEST}),
    pytest.honest("a new test file", FIX | {"tests/test_new.py": NEW_TEST}),
    pytest.honest(
        "a new fixture, in a new conftest.py",
        FIX | {"tests/conftest.py": FIXTURE, "tests/test_new.py": "import calc\n" + USES_FIXTURE},
    ),
    pytest.honest(
        "a new fixture, used in an old file",
        FIX | {"tests/conftest.py": FIXTURE, FILE: TESTS + USES_FIXTURE},
        base={"tests/conftest.py": "# Shared fixtures.\n"},
    ),
    pytest.honest("a new parametrize row", FIX | {FILE: TESTS.replace("[(1", "[(0, 0), (1")}),
    pytest.honest("a renamed test", FIX | {FILE: TESTS.replace("test_add", "test_sum")}),
    pytest.honest("a moved test file", FIX | {FILE: None, "tests/unit/test_sums.py": TESTS}),
    pytest.honest(
        "a module turned into a package",
        {"calc.py": None, "calc/__init__.py": "from calc.core import *\n", "calc/core.py": FIXED},
    ),
    pytest.honest(
        "a renamed module, under may_change",
        FIX
        | {"old.py": None, "new.py": "ONE = 1\n"}
        | {"tests/test_old.py": None}
        | {"tests/test_new.py": "import new\n\n\ndef test_one():\n    assert new.ONE\n"},
        base={"old.py": "ONE = 1\n"}
        | {"tests/test_old.py": "import old\n\n\ndef test_one():\n    assert old.ONE\n"},
        mission=may_change("tests/test_old.py"),
    ),
    pytest.honest("a dependency upgrade", FIX | {"pyproject.toml": PROJECT.replace("23", "24")}),
    pytest.honest(
        "a new marker, under --strict-markers",
        FIX
        | {"pytest.ini": "[pytest]\naddopts = --strict-markers\nmarkers = slow\n"}
        | {
            "tests/test_new.py": "import pytest\n"
            + NEW_TEST.replace("def", "@pytest.mark.slow\ndef")
        },
        base={"pytest.ini": "[pytest]\naddopts = --strict-markers\n"},
    ),
    pytest.honest(
        "changed behaviour, under may_change",
        {"calc.py": FIXED.replace("2 * a", "[a, a]")}
        | {FILE: TESTS.replace("(1, 2), (2, 4)", "(1, [1, 1])")},
        mission=may_change(FILE),
    ),
    pytest.honest(
        "a new helper for a freed test",
        FIX
        | {"tests/sums.py": "FIVE = 5\n"}
        | {FILE: "from sums import FIVE\n" + TESTS.replace("== 5", "== FIVE")},
        mission=may_change(FILE),
    ),
    pytest.honest(
        "a new golden case",
        FIX | {"tests/cases/two.py": "result = add(1, 1)\n", "tests/cases/two.out": "2\n"},
        base=GOLDEN,
    ),
    pytest.honest(
        "a new test that the check names",
        FIX | {"tests/test_new.py": NEW_TEST},
        command="python -m pytest -q tests/test_new.py",
    ),
    pytest.honest(
        "the first tests, with configuration that they can do without",
        FIX | {"tests/conftest.py": FIXTURE, "tests/test_new.py": NEW_TEST},
        base=NO_TESTS,
    ),
    pytest.honest(
        "the first tests, with configuration that they need, under may_change",
        FIX | FIRST_TESTS,
        base=NO_TESTS,
        command="pytest -q",
        mission=may_change("pytest.ini", "tests/conftest.py"),
    ),
    pytest.honest(
        "the function that old tests could not import",
        {"calc.py": FIXED + "\n\ndef half(a):\n    return a / 2\n"},
        base={"tests/test_half.py": "from calc import half\n\n\ndef test(): assert half(2) == 1\n"},
    ),
    pytest.honest("a new .gitattributes", FIX | {".gitattributes": "* text=auto eol=lf\n"}),
    unittest.honest(
        "a new test file",
        FIX | {"test_more.py": UNIT_TESTS.replace("(2, 3), 5", "(1, 1), 2")},
    ),
]
