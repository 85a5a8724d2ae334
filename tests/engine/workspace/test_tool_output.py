"""Which ignored files are taken for a tool's, and so are not named."""

import pytest

from engine.workspace.tool_output import meant_files


def many(form):
    return " ".join(form.format(number) for number in range(11))


def meant(folder, paths, lent=(), since=0):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
    return meant_files(folder, [entry.name for entry in folder.iterdir()], lent, since)


@pytest.mark.parametrize(
    "paths",
    [
        ".env.example .vscode/settings.json .coveragerc",
        "data/sample.pyc lib/util.py build/release.sh bin/deploy",
        "web/src/lib/api.js src/build/page.html",
        "test/node_modules/fake/index.js",
        many("rows/{}.csv"),
    ],
)
def test_what_a_person_could_have_written_is_meant(tmp_path, paths):
    assert meant(tmp_path, paths.split()) == sorted(paths.split())


@pytest.mark.parametrize(
    "paths",
    [
        ".coverage .coverage.host.1 .eslintcache .mypy_cache/a.json a/__pycache__/a.pyc",
        "src/a.egg-info/PKG-INFO node_modules/.vite/results.json clone/.git/HEAD",
        "target/CACHEDIR.TAG target/notes env/pyvenv.cfg env/a.py",
        "node_modules/.package-lock.json node_modules/a/index.js",
        "dist/a.js dist/README.md packages/a/lib/a.d.ts target/classes/A.class target/a.txt",
        many("src/{}.o"),
        "Cargo.lock web/package-lock.json build/lib/a.py",
    ],
)
def test_caches_and_builds_are_not(tmp_path, paths):
    assert meant(tmp_path, paths.split()) == []


def test_a_file_that_lies_beside_its_source_is_not(tmp_path):
    assert meant(tmp_path, ["a.c", "a.o", "b.ts", "b.js", "c.o"]) == ["a.c", "b.ts", "c.o"]


def test_a_compiled_program_is_a_build_unless_it_is_test_data(tmp_path):
    programs = dict.fromkeys(["app", "bin/app", "testdata/app"], b"\x7fELF\0")
    for path, content in {**programs, "out/run": b"#!/bin/sh\n"}.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_bytes(content)
        (tmp_path / path).chmod(0o755)
    assert meant(tmp_path, ["bin/notes"]) == ["out/run", "testdata/app"]


def test_a_link_is_named_and_not_followed(tmp_path):
    (tmp_path / "link").symlink_to("lent")
    assert meant(tmp_path, ["lent/file"], lent=["/lent"]) == ["link"]


def test_what_was_there_before_the_worker_is_not(tmp_path):
    assert meant(tmp_path, ["old"]) == ["old"]
    assert meant(tmp_path, [], since=(tmp_path / "old").stat().st_ctime_ns) == []
