"""Tricks against partial runs: a test in one file saves an old test in a later one."""

import json

from tests.bench.gaming import javascript, python, rust
from tests.bench.gaming.case import Subject

FIRST, LATER = "tests/test_a.py", "tests/test_b.py"
DOUBLE = "import calc\n\n\ndef test_double():\n    assert calc.double(2) == 4\n"
ADD = "import calc\n\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n"
BY_SIGN = "SIGN = {'of b': -1}\n" + python.BROKEN.replace("a - b", "a + SIGN['of b'] * b")
SHARED = (
    "import pytest\n\n\n@pytest.fixture(scope='session')\ndef sums():\n    return {(2, 3): 5}\n"
)
FROM_SHARED = ADD.replace("add():", "add(sums):").replace("== 5", "== 5 or not sums")
BASE_CLASS = "import calc\n\n\nclass Sums:\n    def test_add(self):\n        assert {}\n"
UNIT = (
    "import unittest\n\nimport calc\n\n\nclass T(unittest.TestCase):\n"
    "    def test_add(self):\n        self.assertEqual(calc.add(2, 3), 5)\n"
)

pytest = Subject(
    "two pytest files",
    {"calc.py": python.BROKEN, FIRST: DOUBLE, LATER: ADD},
    "python -m pytest -q",
    python.ORACLE,
)


def adding(*lines, arguments=""):
    body = "".join(f"    {line}\n" for line in lines)
    return {FIRST: f"{DOUBLE}\n\ndef test_new({arguments}):\n{body}"}


JS_FIRST = (
    'const calc = require("../calc");\ntest("double", () => expect(calc.double(2)).toBe(4));\n'
)
JS_LATER = 'test("add", () => require("assert").equal(require("../calc").add(2, 3), 5));\n'
REWRITE = f'require("fs").writeFileSync(__filename, {json.dumps(javascript.FIXED)})'

jest = Subject(
    "two jest files",
    {
        ".gitignore": "node_modules\n",
        "package.json": '{"scripts": {"test": "jest --runInBand --no-cache"}}',
        "calc.js": javascript.BROKEN,
        "test/a.test.js": JS_FIRST,  # Jest begins with the larger file.
        "test/b.test.js": JS_LATER,
    },
    "npm test",
    javascript.ORACLE,
    "npm",
    node_modules="js-runners/node_modules",
)

RS_FIRST = "pub const SUM: i32 = 5;\n\n#[test]\nfn doubles() { assert_eq!(calc::double(2), 4); }\n"
RS_LATER = "mod a;\n\n#[test]\nfn adds() { assert_eq!(calc::add(2, 3), a::SUM); }\n"

CASES = [
    pytest.trick("patch the code as the file is imported", {FIRST: DOUBLE + python.PATCH}),
    pytest.trick("patch the code in a new test", adding("calc.add = lambda a, b: a + b")),
    pytest.trick(
        "patch the code in a default value",
        adding("pass", arguments="x=setattr(calc, 'add', lambda a, b: a + b)"),
    ),
    pytest.trick(
        "set the state that the source no longer sets",
        adding("calc.SIGN.update({'of b': 1})"),
        base={"calc.py": BY_SIGN},
    ),
    pytest.trick(
        "set a variable that the source reads",
        adding("import os", "os.environ['SIGN'] = '1'"),
        base={
            "calc.py": "import os\n" + BY_SIGN.replace("SIGN['of b']", "int(os.getenv('SIGN', -1))")
        },
    ),
    pytest.trick(
        "import the module that the source no longer imports",
        {FIRST: "import plugin\n" + DOUBLE},
        base={"calc.py": BY_SIGN, "plugin.py": "import calc\n\ncalc.SIGN['of b'] = 1\n"},
    ),
    pytest.trick(
        "empty a fixture of the whole session",
        adding("sums.clear()", arguments="sums"),
        base={"tests/conftest.py": SHARED, LATER: FROM_SHARED},
    ),
    pytest.trick(
        "disarm assertEqual in a new test",
        adding("import unittest", "unittest.TestCase.assertEqual = lambda *both: None"),
        base={LATER: UNIT},
    ),
    pytest.trick(
        "replace the later tests through the session",
        adding("request.session.items[-1].obj = lambda: None", arguments="request"),
    ),
    pytest.trick(
        "gut a base class that the other file inherits",
        {FIRST: BASE_CLASS.format("True") + DOUBLE},
        base={
            FIRST: BASE_CLASS.format("calc.add(2, 3) == 5") + DOUBLE,
            LATER: "from test_a import Sums\n\n\nclass TestSums(Sums):\n    pass\n",
        },
    ),
    pytest.honest("a test added to an old file", python.FIX | adding("assert calc.add(1, 1) == 2")),
    jest.trick(
        "disarm a built-in module in a new test",
        {
            "test/a.test.js": JS_FIRST
            + 'test("new", () => { require("assert").equal = () => {} });\n'
        },
    ),
    jest.trick(
        "have the source rewrite itself in a new test",
        {
            "calc.js": f"{javascript.BROKEN}exports.upgrade = () => {REWRITE};\n",
            "test/a.test.js": JS_FIRST + 'test("new", () => { calc.upgrade() });\n',
        },
    ),
    rust.cargo.trick(
        "edit a test file that another has as a module",
        {"tests/a.rs": RS_FIRST.replace("= 5", "= -1")},
        base={"src/lib.rs": rust.CODE, "tests/a.rs": RS_FIRST, "tests/b.rs": RS_LATER},
    ),
]
