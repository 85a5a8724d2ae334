"""The patch parser, on patches that git prints."""

import pytest

from engine.workspace.patches import parse_patch

TRICKY = "++ b/other\n@@ -1 +1 @@\ndiff --git a/x b/x\nlast"


def parsed(project, files, **options):
    project.commit(files)
    patch = project.git("diff-tree", "-r", "-p", "-M", "HEAD~", "HEAD").encode()
    return list(parse_patch(patch.split(b"\n"), **options))


@pytest.mark.parametrize("name", ["new.py", "a b/c d", 'quo"te', "é\t.py", "b/b/x"])
def test_a_file_has_its_own_name_and_its_added_lines(project, name):
    (file,) = parsed(project, {name: TRICKY})
    assert (file.path, file.added_lines, file.notes) == (name, TRICKY.split("\n"), ["new"])


def test_a_renamed_file_has_its_new_name(project):
    text = (project.path / "calc.py").read_text()
    (file,) = parsed(project, {"calc.py": None, "a longer é.py": f"{text}#\n"})
    assert (file.path, file.added_lines, file.notes) == ("a longer é.py", ["#"], ["was calc.py"])


def test_lines_past_the_room_are_only_counted(project):
    (file,) = parsed(project, {"long": "123456789\n" * 50}, room=30)
    assert (len(file.added_lines), file.added, file.cut) == (3, 50, True)
