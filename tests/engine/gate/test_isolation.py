"""When the old tests need no whole run. The tricks against that are in the gaming benchmark."""

import pytest

from engine.checks.builds import builds_follow_changes
from engine.runners.known.python_tests import imports_if_inert, new_tests
from engine.runners.runner import unless_changed
from tests.engine.gate.kit import writes
from tests.support.missions import Project

OLD = (
    "from calc import add\n\n\nclass TestAdd:\n    def test_one(self):\n        assert add(1, 0)\n"
)


@pytest.mark.parametrize(
    ("text", "only_adds"),
    [
        (OLD + "\n    def test_two(self): pass\n", True),
        (OLD.replace("import add", "import add, double") + "def test_two(): pass\n", True),
        (OLD.replace("assert add(1, 0)", "pass"), False),
        (OLD.replace("from calc import add", ""), False),
        (OLD + "add(1, 1)\n", False),
        (OLD + "def test_(", False),
        (OLD + "from calc import add\nLIMIT = 1\ndef test_one(): pass\n", True),
        (OLD + "\n    def test_one(self): pass\n", False),
        (OLD + "class TestAdd: pass\n", False),
        (OLD + "from operator import add\n", False),
    ],
)
def test_an_edit_may_only_add_tests(text, only_adds):
    assert (new_tests(OLD, text) is not None) is only_adds


@pytest.mark.parametrize(
    ("text", "imports"),
    [
        ('"""Text."""\nimport a.b\nN: int = 1\nclass C:\n    def f(self, x=1): g()', {"a", "b"}),
        ("import calc\ncalc.SIGN = 1", None),
        ("@register\ndef f(): pass", None),
        ("class C(Registered): pass", None),
        ("X = register()", None),
    ],
)
def test_a_module_that_only_defines_things(text, imports):
    assert imports_if_inert(text) == imports


def test_one_more_copy_of_an_old_line_is_an_added_line():
    read, line = unless_changed(r"\bfs\b"), "fs.rmSync(name);\n"
    assert read(line, line + "expect(1);\n") is not None
    assert read(line, line + line) is None


@pytest.mark.parametrize(
    ("paths", "follows"),
    [
        (["src/lib.rs", "native/sum.c"], True),
        (["src/lib.rs", "vendor/sum/.cargo-checksum.json"], False),
        (["sum/sum.go"], True),
        (["sum/sum.go", "include/sum.h"], False),
    ],
)
def test_a_build_that_could_miss_an_edit_is_no_start(paths, follows):
    assert builds_follow_changes(paths) is follows


@pytest.mark.slow
def test_a_file_that_passed_on_the_base_too_does_not_run_again(tmp_path):
    (shared := tmp_path / "shared").mkdir()
    note = (
        "import calc, pytest\n\n\ndef test_it():\n    open({!r}, 'a').write({!r})\n    assert {}\n"
    )
    holds = {"edited": "True", "mended": "calc.ONE or pytest.skip()", "other": "True"}
    tests = {
        f"tests/test_{name}.py": note.format(str(shared / "runs"), f"{name}\n", claim)
        for name, claim in holds.items()
    }
    project = Project(tmp_path, {"calc.py": "import dataclasses, json, re\nONE = 0\n"} | tests)
    new_test = "\n\ndef test_new(tmp_path):\n    assert half.of(2) == 1\n"
    change = {
        "calc.py": "import dataclasses, json, re\nONE = 1\n",
        "half.py": "def of(number):\n    return number / 2\n",
        "tests/test_edited.py": "import half\n" + tests["tests/test_edited.py"] + new_test,
    }
    ran = project.run(writes(change), checks=["python -m pytest"], sandbox={"write": [str(shared)]})
    assert ran.code == 0, ran
    runs = (shared / "runs").read_text().split()
    assert (runs.count("mended"), runs.count("other")) == (3, 2)
