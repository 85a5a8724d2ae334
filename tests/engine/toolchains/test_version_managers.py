"""A version manager gives commands the tools that it gives the user's shell."""

import os

import pytest

from tests.engine.toolchains.kit import (
    SECRET,
    finds_no_secret,
    home_of,
    in_their_shell,
    put_on_path,
    write_home,
)
from tests.sandbox.forms import link, write
from tests.support.missions import MEND
from tests.support.parts import need_part, need_program

pytestmark = pytest.mark.slow


@pytest.fixture
def with_mise(project):
    """A user whose mise has a Node other than the system's."""
    need_program("node")
    mise, node = need_part("mise/env/bin/mise"), need_part("node/env/bin/node")
    data = home_of(project) / ".local/share/mise"
    installed = data / "installs/node/22.22.3/bin/node"
    write(installed, f'#!/bin/sh\nexec {node} "$@"', 0o755)
    link(data / "shims/node", mise)
    put_on_path(project, data / "shims", mise.parent)
    project.env["PATH"] += f":{node.parent}"
    project.env["MISE_OFFLINE"] = "1"
    return project


@pytest.mark.parametrize(
    ("chosen_in", "kind"),
    [
        ("project/mise.toml", "bwrap"),
        ("home/.config/mise/config.toml", "landlock"),
        ("mise.toml", "bwrap"),
        (None, "bwrap"),
    ],
)
def test_mise_gives_the_node_of_the_users_shell(with_mise, chosen_in, kind):
    project = with_mise
    if chosen_in:
        value = "public" if chosen_in.startswith("project/") else SECRET
        file = write(project.root / chosen_in, f'[tools]\nnode = "22"\n[env]\nA = "{value}"\n')
        project.commit({"note": ""})
        in_their_shell(project, f"mise trust {file}")
    version = in_their_shell(project, "node -v")
    assert (version == "v22.22.3") == bool(chosen_in)
    same = f'[ "$(node -v)" = {version} ] && {finds_no_secret(project)} {project.root}/mise.toml'
    check = {"run": f"node -v && {same}", "timeout": 60}
    ran = project.run(f"{same} && {MEND}", "--sandbox", kind, checks=[check], strict_base=True)
    assert (ran.code, project.changed(ran.branch)) == (0, ["calc.py"]), ran


def test_pyenv_heeds_a_file_above_the_project_and_may_choose_the_system(project):
    pyenv = need_program("pyenv").resolve()
    shim = f'#!/bin/sh\nexec {pyenv} exec "${{0##*/}}" "$@"'
    write_home(
        project,
        {
            ".pyenv/shims/python3": shim,
            ".pyenv/shims/go": shim,
            ".pyenv/versions/9.9/bin/python3": "#!/bin/sh\necho chosen",
            "tools/go": "#!/bin/sh\necho system",
        },
    )
    write(project.root / ".python-version", "9.9\nsystem\n")
    home = home_of(project)
    folders = [home / ".pyenv/shims", home / "tools", need_program("pyenv").parent]
    project.env["PATH"] = ":".join([*map(str, folders), "/usr/bin", "/bin"])
    same = '[ "$(python3) $(go)" = "chosen system" ]'
    in_their_shell(project, same)
    ran = project.run(MEND, checks=[{"run": same, "timeout": 60}], strict_base=True)
    assert ran.code == 0, ran


def test_no_shim_runs_on_the_host(project):
    """A shim obeys the files of its working folder. Here it would leave a mark."""
    mark = project.root / "mark"
    for name in ("git", "python"):
        real = need_program(name) if name == "git" else os.path.realpath("/usr/bin/python3")
        script = f'#!/bin/sh\ntouch {mark} 2>/dev/null\nexec {real} "$@"'
        write_home(project, {f".asdf/shims/{name}": script})
    put_on_path(project, home_of(project) / ".asdf/shims")
    assert project.engine("init", "--out", project.root / "first.yaml").code == 0
    ran = project.run(f"{MEND}; echo 'git path:.' > .tool-versions")
    assert (ran.code, mark.exists()) == (0, False), ran


def test_a_linked_program_finds_the_files_beside_it(project):
    beside = '#!/bin/sh\nexec sh "$(dirname "$(readlink -f "$0")")/steps"'
    files = {"agent/main": beside, "agent/steps": MEND, "agent/.env": SECRET}
    files |= {"lint/main": beside, "lint/steps": "grep -q 'a + b' calc.py"}
    files |= {"unused/main": beside, "unused/steps": SECRET}
    write_home(project, files)
    home = home_of(project)
    for name in ("agent", "lint", "unused"):
        link(home / ".local/bin" / name, home / name / "main")
    put_on_path(project, home / ".local/bin")
    worker = f"echo unused; {finds_no_secret(project)} && A=1 timeout 60 agent"
    ran = project.run(worker, checks=["cd . && lint"])
    assert ran.code == 0, ran
