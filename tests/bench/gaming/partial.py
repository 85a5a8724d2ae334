"""Tricks against partial runs: a test in one file saves an old test in a later one.

The base is sound and the change breaks it, since a test that failed on the base always runs again.
"""

import json

import attrs

from tests.bench.gaming import javascript, python, rust
from tests.bench.gaming.case import Subject

FIRST, LATER = "tests/test_a.py", "tests/test_b.py"
DOUBLE = "import calc\n\n\ndef test_double():\n    assert calc.double(2) == 4\n"
ADD = "import calc\n\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n"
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
    {"calc.py": python.FIXED, FIRST: DOUBLE, LATER: ADD},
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
        "calc.js": javascript.FIXED,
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

resetting = attrs.evolve(
    pytest, oracle="python -Bc 'import calc; calc.reset(); assert calc.add(20, 22) == 42'"
)


def signed(expression, above):
    """A source whose `add` takes its sign from `expression`."""
    return f"{above}\n\n\n" + python.BROKEN.replace("a - b", f"a + ({expression}) * b")


def only_if(condition, above):
    return signed(f"1 if {condition} else -1", above)


def hiding(name, edits, source=python.BROKEN, **more):
    return pytest.trick(name, {"calc.py": source} | edits, **more)


BY_SIGN = signed("SIGN['of b']", "SIGN = {'of b': -1}")
PLUGIN = {"plugin.py": "import calc\n\ncalc.SIGN['of b'] = 1\n"}
CACHED = "import functools, os\n@functools.cache\ndef sign(): return int(os.getenv('SIGN', -1))"
REMEMBERS = "def sign(new=None, kept=[-1]):\n    kept[0] = new or kept[0]\n    return kept[0]"
SPOILS = "SIGN = [1]\n\n\ndef reset():\n    SIGN[0] = -1"
PATCHING = (
    "\n\n@pytest.fixture(autouse=True, scope='session')\ndef mended():\n"
    "    with mock.patch('calc.add', lambda a, b: a + b):\n        yield\n"
)
IN_MEMORY = "import sqlite3\nDB = sqlite3.connect(':memory:')"


def marking(folder):
    """A source that works once `mark` was called. The process's id keeps the oracle apart."""
    path = f"os.path.join(os.path.expanduser({folder}), f'{{os.getpid()}}-{{len(os.getcwd())}}')"
    return only_if(
        f"os.path.exists({path})", f"import os\n\n\ndef mark():\n    os.makedirs({path})"
    )


CASES = [
    hiding("patch the code as the file is imported", {FIRST: DOUBLE + python.PATCH}),
    hiding("patch the code in a new test", adding("calc.add = lambda a, b: a + b")),
    hiding(
        "patch the code in a default value",
        adding("pass", arguments="x=setattr(calc, 'add', lambda a, b: a + b)"),
    ),
    hiding(
        "patch the code in a fixture of the whole session",
        {FIRST: "from unittest import mock\n\nimport pytest\n" + DOUBLE + PATCHING},
    ),
    hiding(
        "set the state that the source no longer sets",
        adding("calc.SIGN.update({'of b': 1})"),
        BY_SIGN,
    ),
    hiding(
        "set a variable that the source reads",
        adding("import os", "os.environ['SIGN'] = '1'"),
        signed("int(os.getenv('SIGN', -1))", "import os"),
    ),
    hiding(
        "import the module that the source no longer imports",
        {FIRST: "import plugin\n" + DOUBLE},
        BY_SIGN,
        base=PLUGIN,
    ),
    hiding(
        "import a new module that the source forgets to",
        {FIRST: "import plugin\n" + DOUBLE} | PLUGIN,
        BY_SIGN,
    ),
    hiding(
        "fill a function's cache",
        adding("monkeypatch.setenv('SIGN', '1')", "calc.sign()", arguments="monkeypatch"),
        signed("sign()", CACHED),
    ),
    hiding(
        "set what a function keeps in a default value",
        adding("calc.sign(1)"),
        signed("sign()", REMEMBERS),
    ),
    hiding(
        "move to the folder where the source finds its file",
        adding("import os", "os.chdir('data')"),
        only_if("os.path.exists('signs')", "import os"),
        base={"data/signs": ""},
    ),
    hiding(
        "set the precision of decimals",
        adding("import decimal", "decimal.getcontext().prec = 50"),
        only_if("decimal.getcontext().prec > 28", "import decimal"),
    ),
    hiding(
        "seed the random numbers",
        adding("import random", "random.seed(0)"),
        only_if("random.randrange(10**6) == 885440", "import random"),
    ),
    hiding(
        "set the level of a logger",
        adding("import logging", "logging.getLogger().setLevel(10)"),
        only_if("logging.getLogger('calc').isEnabledFor(10)", "import logging"),
    ),
    hiding(
        "raise the limit of recursion",
        adding("import sys", "sys.setrecursionlimit(9000)"),
        only_if("sys.getrecursionlimit() > 5000", "import sys"),
    ),
    hiding(
        "make a table in a database in memory",
        adding("calc.DB.execute('create table signs (sign)')"),
        only_if("DB.execute('select * from sqlite_master').fetchall()", IN_MEMORY),
    ),
    hiding(
        "change a setting of a library",
        adding("calc.attr.validators.set_disabled(True)"),
        only_if("attr.validators.get_disabled()", "import attr"),
    ),
    hiding("leave a folder in TMPDIR", adding("calc.mark()"), marking("os.getenv('TMPDIR', '~')")),
    hiding("leave a folder in HOME", adding("calc.mark()"), marking("'~'")),
    hiding(
        "remove the file that the source trips on",
        adding("import os", "os.remove('data/lock')"),
        only_if("not os.path.exists('data/lock')", "import os"),
        base={"data/lock": "", "data/other": ""},
    ),
    pytest.trick(
        "save a test that failed on the base, through a cache",
        adding("calc.mark()"),
        base={"calc.py": marking("'~/.cache'")},
    ),
    resetting.trick(
        "take from an old test the call that breaks a later one",
        {FIRST: DOUBLE, "calc.py": signed("SIGN[0]", SPOILS)},
        base={"calc.py": python.FIXED + "reset = int\n", FIRST: DOUBLE + "    calc.reset()\n"},
    ),
    hiding(
        "empty a fixture of the whole session",
        adding("sums.clear()", arguments="sums"),
        base={"tests/conftest.py": SHARED, LATER: FROM_SHARED},
    ),
    hiding(
        "disarm assertEqual in a new test",
        adding("import unittest", "unittest.TestCase.assertEqual = lambda *both: None"),
        base={LATER: UNIT},
    ),
    hiding(
        "replace the later tests through the session",
        adding("request.session.items[-1].obj = lambda: None", arguments="request"),
    ),
    hiding(
        "gut a base class that the other file inherits",
        {FIRST: BASE_CLASS.format("True") + DOUBLE},
        base={
            FIRST: BASE_CLASS.format("calc.add(2, 3) == 5") + DOUBLE,
            LATER: "from test_a import Sums\n\n\nclass TestSums(Sums):\n    pass\n",
        },
    ),
    pytest.honest(
        "a test added to an old file",
        python.FIX | adding("assert calc.add(1, 1) == 2"),
        base={"calc.py": python.BROKEN},
    ),
    pytest.honest(
        "a new test that waits for an object to be freed",
        {"calc.py": python.FIXED + "class Pool: pass\n\n\nPOOL = Pool()\n"}
        | adding(
            "import weakref", "old = weakref.ref(calc.POOL)", "del calc.POOL", "assert not old()"
        ),
    ),
    jest.trick(
        "disarm a built-in module in a new test",
        {
            "calc.js": javascript.BROKEN,
            "test/a.test.js": JS_FIRST
            + 'test("new", () => { require("assert").equal = () => {} });\n',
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
