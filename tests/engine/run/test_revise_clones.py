"""Revisions in partial and shallow clones, beside a submodule, and in a plain folder."""

import shutil

import pytest

from tests.engine.run.test_revise import push, revise, tip
from tests.support.missions import FIXED, MEND, Project

pytestmark = pytest.mark.slow

LONG = "".join(f"line {number}\n" for number in range(100))  # so git sends an edit as a delta


def clone(project, name, *flags):
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", *flags, f"file://{project.path}", path := project.root / name)
    return path


def test_a_partial_clone_fetches_what_a_revision_needs_and_a_shallow_one_is_told_to(project):
    project.commit({"docs/long": LONG, "src/long": f"{LONG}old\n"})
    project.git("branch", "feature")
    push(project, "feature", {"src/long": f"feature\n{LONG}old\n"})
    project.commit({"src/long": f"{LONG}main\n"})
    first = project.run(f"{MEND}; echo more >> docs/long", "--branch", "fix", base="feature")
    push(project, "fix", {"src/by-hand": "one\n"})
    push(project, "fix", {"src/by-hand": "two\n"})

    partial = clone(project, "partial", "--filter=tree:0", "--sparse")
    project.git("branch", "fix", "origin/fix", cwd=partial)
    second = revise(project, first, "--merge", "origin/main", cwd=partial)
    assert (second.code, second.events("session.started")) == (0, []), second
    assert project.git("show", "fix:src/long", cwd=partial) == f"feature\n{LONG}main\n"
    assert any("origin/main lacks 1 commit " in each for each in second.result["warnings"])

    refused = revise(project, second, cwd=clone(project, "shallow", "--depth=1"))
    assert (refused.code, "--unshallow" in refused.stderr) == (2, True), refused


def test_a_pin_that_main_moved_is_fetched_by_the_command_that_is_named(project):
    library = Project(project.root / "library", {"data": "old\n"})
    project.git("config", "--global", "protocol.file.allow", "always")
    project.git("submodule", "add", "-q", library.path, "lib")
    project.commit({})
    first = project.run(MEND, "--branch", "fix", checks=["test -s lib/data"])
    pinned = library.commit({"data": "new\n"})
    project.git("switch", "-qc", "next")
    project.git("update-index", "--cacheinfo", f"160000,{pinned},lib")
    project.git("commit", "-qm", "Move the pin")
    project.git("switch", "-q", "main")

    refused = revise(project, first, "--merge", "next")
    assert refused.code == 2, refused
    project.git(*refused.stderr.rpartition(": git ")[2].split())
    second = revise(project, first, "--merge", "next")
    assert (second.code, tip(project, "fix:lib")) == (0, pinned), second


def test_a_revision_is_applied_whether_or_not_its_parent_was(project):
    shutil.rmtree(project.path / ".git")
    untouched = shutil.copytree(project.path, project.root / "untouched")
    worker = f"{MEND}; echo $ENGINE_TASK > notes; [ -e scratch ] && rm scratch || touch scratch"
    first = project.run(worker)
    assert project.engine("apply", first.folder).code == 0
    second = revise(project, first, "Tidy up.")
    for folder in (project.path, untouched):
        applied = project.engine("apply", second.folder, "--repo", folder)
        files = {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}
        assert files == {"calc.py": FIXED, "notes": "revise\n"}, applied
