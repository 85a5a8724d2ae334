"""What a change may hold, as tables over a real store."""

import pytest

from engine.gate import rules
from engine.gate.notes import named_files
from engine.workspace.store import Change, Store
from missions import Command

KEY = "sk-made-up"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


async def change_of(store, path, old, new):
    entries = [None if text is None else await store.write(text.encode()) for text in (old, new)]
    return Change(path, *entries)


def codes(failures):
    return [failure.code for failure in failures]


@pytest.mark.parametrize(
    ("path", "old", "new", "is_added"),
    [
        ("a", None, "clean", False),
        ("a", None, KEY, True),
        ("a", "clean", f"x{KEY}x", True),
        ("a", KEY, f"{KEY} and more", False),
        ("a", KEY, KEY * 2, True),
        ("a", KEY * 2, KEY, False),
        ("a", KEY, None, False),
        (f"{KEY}.txt", None, "", True),
        (f"{KEY}.txt", "old", "new", False),
        (f"{KEY}.txt", "old", None, False),
        (f"{KEY}.txt", None, KEY, True),
    ],
)
async def test_a_secret_fails_only_where_the_change_adds_it(store, path, old, new, is_added):
    changes = [await change_of(store, path, old, new)]
    failures = await rules.secret_failures(store, changes, ["another", KEY])
    assert codes(failures) == (["secret_added"] if is_added else [])
    assert await rules.secret_failures(store, changes, []) == []


@pytest.mark.parametrize(
    ("text", "unresolved", "failures"),
    [
        ("Title\n=======\n", [], 0),
        ("print('>>>>>>> this-task')\n", [], 0),
        ("a\n>>>>>>> this-task\n", [], 1),
        (">>>>>>> this-task\n", [], 1),
        ("clean\n", ["deleted.py"], 1),
        ("a\n>>>>>>> this-task\n", ["deleted.py"], 2),
    ],
)
async def test_which_conflicts_are_left(store, text, unresolved, failures):
    changes = [await change_of(store, "a", "old\n", text)]
    found = await rules.conflict_failures(store, changes, unresolved)
    assert codes(found) == ["conflict_unresolved"] * failures


@pytest.mark.parametrize(("text", "expected"), [("plain", []), ("a *", ["placeholder_added"])])
def test_a_placeholder_in_added_text_fails(text, expected):
    added = [("a", "plain"), ("b", text)]
    found = rules.placeholder_failures(added, lambda each: ["*"] if "*" in each else [])
    assert codes(found) == expected


@pytest.mark.parametrize(("allowed", "expected"), [("a.py", ["outside_paths"]), ("*.py", [])])
def test_a_bare_name_allows_only_the_file_at_the_top(allowed, expected):
    assert (
        codes(rules.path_failures([Change("src/a.py", None, None)], [], [], [allowed])) == expected
    )


@pytest.mark.parametrize(
    ("command", "workdir", "named"),
    [
        ("true", ".", []),
        ("sh ./run.sh;true", ".", ["run.sh"]),
        ("sh ../run.sh", "app", ["run.sh"]),
        ("sh 'my file'", ".", ["my file"]),
        ("/usr/bin/make test", "app", ["app/Makefile"]),
    ],
)
def test_the_files_that_a_command_names(command, workdir, named):
    paths = ["run.sh", "my file", "Makefile", "app/Makefile"]
    assert named_files(Command(command), workdir, paths) == named
