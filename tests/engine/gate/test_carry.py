"""Checks get the user's ignored files, and still test the commit, under every kind of sandbox."""

import shutil
import subprocess

import pytest

from tests.engine.gate.kit import FORMS, ONCE, make_venv, put_on_path, sandbox_of, try_each
from tests.support.missions import BROKEN, FIXED, MEND, PYTEST
from tests.support.parts import need_program

pytestmark = pytest.mark.slow

ADDS = "python -c 'import calc; assert calc.add(2, 3) == 5'"
BREAK = "sed -i 's/a + b/a - b/' src/calc/__init__.py"
HARMLESS = "echo >> src/calc/__init__.py"
# What setuptools installs for a layout that a line in a .pth file cannot express.
FINDER = """import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "calc":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.append(Finder)
"""


@pytest.fixture
def packaged(project):
    """The code is right, and in `src`: a check that imports the user's tree passes any change."""
    project.commit({"calc.py": None, "src/calc/__init__.py": FIXED, ".gitignore": ".venv\n"})
    return project


def lend_pytest(packages):
    (packages / "pytest.pth").write_text(pytest.__path__[0].removesuffix("/pytest") + "\n")


@pytest.mark.parametrize("form", FORMS)
def test_each_checkout_has_a_private_copy_with_its_editable_install(packaged, form):
    project, top = packaged, packaged.path
    project.commit({".gitignore": ".venv\nnode_modules\n*.gen\n", "web/page": ""})
    (make_venv(top / ".venv") / "calc.pth").write_text(f"{top}/src\n")
    tools = {
        ".venv/bin/adds": f"#!{top}/.venv/bin/python\nimport calc\nassert calc.add(2, 3) == 5\n",
        "web/node_modules/.bin/tool": "#!/bin/sh\ntrue\n",
        "src/version.gen": "1\n",
    }
    project.write(tools | {"src/other.gen": ""})
    spoil = "".join(f"echo > {name}; " for name in tools)
    ran, reasons = try_each(
        project,
        f"{spoil}{BREAK}",
        f"{spoil}{HARMLESS}; : > .gitignore",
        checks=["adds && tool && grep -q 1 src/version.gen && test ! -e src/other.gen"],
        carry=["version.gen"],
        sandbox=sandbox_of(project, form),
    )
    assert "exited with 1" in reasons[0]
    assert ran.code == 0, ran
    assert project.changed(ran.branch) == [".gitignore", "src/calc/__init__.py"]
    assert {name: (top / name).read_text() for name in tools} == tools


@pytest.mark.parametrize("form", ["bwrap", "landlock"])
def test_a_carried_venv_is_on_path_though_git_does_not_ignore_it(packaged, form):
    project, top = packaged, packaged.path
    (make_venv(top / "venv") / "calc.pth").write_text(f"{top}/src\n")
    ran, reasons = try_each(
        project, BREAK, HARMLESS, checks=[ADDS], carry=["./venv"], sandbox=sandbox_of(project, form)
    )
    assert "AssertionError" in ran.events("check.ended")[1]["output"], reasons
    assert ran.code == 0, ran
    assert project.changed(ran.branch) == ["src/calc/__init__.py"]


@pytest.mark.parametrize("name", ["venv", ".venv"])
def test_a_link_in_place_of_a_carried_folders_parent_puts_nothing_on_path(project, name):
    project.commit({"sub/a": ""})
    make_venv(project.path / "sub" / name)
    worker = f"""mv sub .git/sub; ln -s other sub; mkdir -p tools other; ln -s ../tools other/env
        mkdir tools/bin; printf '#!/bin/sh\\n' > tools/bin/cmp; chmod +x tools/bin/cmp
        mv other/env other/{name}; git add -f other"""
    ran = project.run(worker, checks=["cmp calc.py nothing"], carry=["./sub/venv"], limits=ONCE)
    assert (ran.code, ran.task["code"]) == (1, "check_failed"), ran


@pytest.mark.parametrize(
    ("form", "by"),
    [("bwrap", "path"), ("landlock", "path"), ("landlock", "finder"), ("none", "finder")],
)
def test_an_editable_install_outside_the_project_leads_to_the_commit(packaged, form, by):
    project, packages = packaged, make_venv(packaged.root / "env")
    (packages / "finder.py").write_text(FINDER.format(f"{project.path}/src/calc/__init__.py"))
    (packages / "calc.pth").write_text(f"{project.path}/src" if by == "path" else "import finder")
    put_on_path(project, project.root / "env/bin")
    ran, reasons = try_each(project, BREAK, HARMLESS, checks=[ADDS], sandbox={"kind": form})
    assert "exited with 1" in reasons[0]
    assert ran.code == 0, ran


@pytest.mark.parametrize(("form", "where"), [("bwrap", "project/.venv"), ("landlock", "env")])
def test_tests_that_import_an_installed_copy_are_refused(packaged, form, where):
    project, packages = packaged, make_venv(packaged.root / where)
    lend_pytest(packages)
    shutil.copytree(project.path / "src/calc", packages / "calc")
    put_on_path(project, project.root / where / "bin")
    sandbox = {"kind": form, "read": pytest.__path__[0] + "/.."}
    # The first check sees the broken module, and says nothing for the tests.
    checks = ["python src/calc/__init__.py", PYTEST]
    ran = project.run(BREAK, checks=checks, sandbox=sandbox)
    assert ran.code == 2, ran
    assert "the checks do not import src/calc/__init__.py" in ran.stderr


def test_an_editable_install_of_another_clone_is_refused(packaged):
    project, packages = packaged, make_venv(packaged.root / "env")
    lend_pytest(packages)
    other = shutil.copytree(project.path / "src", project.root / "other")
    (packages / "calc.pth").write_text(f"{other}\n")
    check = f"{project.root}/env/bin/python -m pytest -q"
    ran = project.run(BREAK, checks=[check], sandbox={"kind": "none"})
    assert ran.code == 2, ran
    assert f"installed copy at {other}" in ran.stderr


@pytest.mark.parametrize("form", ["bwrap-copies", "none"])
def test_an_installed_copy_gives_way_where_no_test_could_tell(packaged, form):
    project, packages = packaged, make_venv(packaged.path / ".venv")
    shutil.copytree(project.path / "src/calc", packages / "calc")
    tasks = [{"id": "fix", "prompt": "Keep it right.", "checks": [ADDS]}]
    sandbox = sandbox_of(project, form)
    ran, reasons = try_each(project, BREAK, HARMLESS, checks=None, tasks=tasks, sandbox=sandbox)
    assert "exited with 1" in reasons[0]
    assert ran.code == 0, ran


def test_setup_can_mend_an_installed_copy(packaged):
    project, packages = packaged, make_venv(packaged.path / ".venv")
    lend_pytest(packages)
    shutil.copytree(project.path / "src/calc", packages / "calc")
    ran, (reason,) = try_each(
        project,
        BREAK,
        setup=f"cp -r src/calc {packages.relative_to(project.path)}",
        checks=[PYTEST],
        sandbox={"read": pytest.__path__[0] + "/.."},
    )
    assert "1 test failed" in reason, ran


def test_a_failure_on_the_base_that_names_an_ignored_file_suggests_carry(project):
    project.commit({".gitignore": "_version.py\n", "calc.py": "import _version\n" + BROKEN})
    project.write({"_version.py": ""})
    ran = project.run(MEND, checks=[ADDS], limits=ONCE)
    assert ran.code == 1
    assert any("carry: [_version.py]" in warning for warning in ran.result["warnings"])


@pytest.mark.parametrize("form", ["bwrap", "landlock"])
def test_a_carried_build_cache_does_not_pass_broken_code(project, form):
    right = "pub fn two() -> i32 { 2 }\n#[test]\nfn is_two() { assert_eq!(two(), 2); }\n"
    manifest = '[package]\nname = "two"\nversion = "0.1.0"\nedition = "2021"\n'
    project.commit({"Cargo.toml": manifest, "src/lib.rs": right, ".gitignore": "target\n*.lock\n"})
    build = [need_program("cargo"), "test", "--lib"]
    subprocess.run(build, cwd=project.path, env=project.env, check=True, capture_output=True)
    before = {path: path.stat().st_mtime_ns for path in project.path.glob("target/**/*")}
    worker = "cargo test --lib; sed -i 's/{ 2 }/{ 3 }/' src/lib.rs; touch -d 2001-01-01 src/lib.rs"
    check = "test -d target/debug && cargo test --lib"
    _, (reason,) = try_each(project, worker, checks=[check], carry="target", sandbox={"kind": form})
    assert "1 test failed" in reason
    assert {path: path.stat().st_mtime_ns for path in project.path.glob("target/**/*")} == before


def test_a_link_in_the_commit_does_not_lead_carried_files_out_of_the_checkout(project):
    (outside := project.root / "outside").mkdir()
    project.commit({".gitignore": "*.gen\n", "data/kept": ""})
    project.write({"data/table.gen": "1\n"})
    ran = project.run(f"rm -r data; ln -s {outside} data; {MEND}", carry=["*.gen"])
    assert ran.code == 0, ran
    assert not list(outside.iterdir())
