"""The pure decisions behind "old tests judge new code"."""

import attrs
import pytest

from engine import runners
from engine.checks import old_tests
from engine.checks.run import CheckRun
from engine.checks.vanished import MayChange, file_of, name_after_move, named_anew, vanished
from missions import Tests as MissionTests


def run_of(*passed, skipped=(), failed=(), **fields):
    statuses = {"passed": passed, "skipped": skipped, "failed": failed}
    tests = {
        name: runners.TestResult(name, status)
        for status, names in statuses.items()
        for name in names
    }
    return CheckRun(tests=tests, **fields)


def changed(*, put_back=(), freed=(), renamed=(), **tests):
    files = old_tests.TestFiles(MissionTests(**tests))
    put_back, freed = dict.fromkeys(put_back), dict.fromkeys(freed)
    return old_tests.OldTests(files, put_back, [], [], freed, [], dict(renamed))


@pytest.mark.parametrize(
    ("paths", "path", "kind"),
    [
        (None, "tests/a.py", "test"),
        (None, "tests/conftest.py", "config"),
        (None, "tests/package.json", "test"),
        (None, "node_modules/a/index.js", "config"),
        (None, "src/lib.rs", "manifest"),
        (None, "calc.py", None),
        (("qa",), "qa/a.sh", "test"),
        (("qa",), "tests/a.py", None),
        (("qa",), "conftest.py", "config"),
        ((), "conftest.py", None),
    ],
)
def test_what_a_file_is_to_the_tests(paths, path, kind):
    assert changed(paths=paths).files.kind(path) == kind


@pytest.mark.parametrize(
    ("may_change", "free"), [(True, ["a", "b/a"]), (False, []), (("a",), ["a"]), (("b",), ["b/a"])]
)
def test_which_files_are_free(may_change, free):
    files = changed(may_change=may_change).files
    assert [path for path in ("a", "b/a") if path in files.free] == free


def test_inline_tests_are_no_configuration():
    old = changed(put_back=["tests/a.py", "src/lib.rs", "Cargo.toml", "conftest.py"])
    assert list(old.configuration) == ["Cargo.toml", "conftest.py"]


@pytest.mark.parametrize(
    ("on_base", "now", "old", "gone"),
    [
        (run_of("a", "b"), run_of("a", "c"), changed(), {"b"}),
        (run_of("a"), run_of(skipped=["a"]), changed(), {"a"}),
        (run_of(failed=["a"]), CheckRun(), changed(), {"a"}),
        (run_of(skipped=["a"]), run_of(), changed(), set()),
        (run_of(failed=["a.py (could not be loaded)"]), run_of(), changed(), set()),
        (run_of("a"), run_of(), changed(paths=()), set()),
        (run_of("x::t"), run_of("y::t"), changed(renamed={"src/x.rs": "src/y.rs"}), set()),
        (run_of("x::t", "y::t"), run_of("y::t"), changed(renamed={"x.rs": "y.rs"}), {"x::t"}),
    ],
)
def test_which_tests_vanished(on_base, now, old, gone):
    assert vanished(on_base, now, old) == gone


@pytest.mark.parametrize(
    ("again", "now", "unsteady"),
    [
        (run_of("a", "t2"), run_of("a", "t3"), {"t1"}),
        (run_of("a", "t1"), run_of("a", "t3"), set()),
        (run_of("a", "t2"), run_of("a"), set()),
        (run_of("a"), run_of("a", "t3"), set()),
        (run_of("a", "t2", skipped=["t1"]), run_of("a", "t3"), set()),
    ],
)
def test_which_names_differ_in_every_run(again, now, unsteady):
    assert named_anew(run_of("a", "t1"), again, now) == unsteady


@pytest.mark.parametrize(
    ("test", "old", "new", "moved"),
    [
        ("c::lex::tests::t", "src/lex.rs", "src/scan/mod.rs", "c::scan::tests::t"),
        ("p/a.py::p.a.f", "p/a.py", "p/b/__init__.py", "p/b/__init__.py::p.b.f"),
        ("lexer::t", "src/lex.rs", "src/scan.rs", "lexer::t"),
    ],
)
def test_a_name_follows_its_file(test, old, new, moved):
    assert name_after_move(test, old, new) == moved


@pytest.mark.parametrize(
    ("test", "file"), [("t.py::a[x::y]", "api/t.py"), ("c::t.py - f", "api/t.py"), ("m::a", None)]
)
def test_which_file_a_name_begins_with(test, file):
    assert file_of(test, "api", {"api/t.py"}) == file


MAY_CHANGE = MayChange(
    old=changed(may_change=("free.py",), freed=["free.py"]),
    workdir=".",
    base_files={"free.py", "kept.py"},
    words_before={"removed", "stays"},
    words_after={"stays"},
)
GONE = {"free.py::a", "kept.py::removed", "m::removed", "m::stays", "m::other", "free.Case::b"}


def test_which_deleted_tests_may_go():
    assert MAY_CHANGE.deleted(GONE, run_of()) == {"free.py::a", "m::removed"}
    assert MAY_CHANGE.deleted(GONE, run_of(skipped=GONE)) == set()
    all_free = attrs.evolve(MAY_CHANGE, old=changed(may_change=True))
    assert all_free.deleted(GONE, run_of(skipped=["m::other"])) == GONE - {"m::other"}


@pytest.mark.parametrize(
    ("freed_on_base", "required"),
    [
        (run_of(*GONE), GONE),
        (run_of("m::other"), {"m::other"}),
        (run_of(), {"kept.py::removed", "m::other"}),
        (run_of("x", report_problem="cut short"), {"kept.py::removed", "m::other"}),
        (run_of(failed=["x (could not be loaded)"]), {"kept.py::removed", "m::other"}),
    ],
)
def test_which_tests_the_freed_files_stop(freed_on_base, required):
    assert GONE - MAY_CHANGE.stopped(GONE, freed_on_base) == required


@pytest.mark.parametrize(
    ("name", "detail", "ran"),
    [
        ("a", "E   assert 1 == 2", True),
        ("a", "file a.py\nE       fixture 'db' not found\n", False),
        ("a.py (could not be loaded)", "", False),
    ],
)
def test_a_test_that_could_not_start_did_not_run(name, detail, ran):
    run = CheckRun(tests={name: runners.TestResult(name, "failed", detail)})
    assert bool(run.ran_and_failed) == ran
