"""A command reaches its own files and sockets and none of the host's, whoever runs the engine."""

import importlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from sandbox import Policy, remove_tree
from tests.sandbox import trial
from tests.sandbox.forms import (
    CONFINED,
    CONTAINERS,
    PYTHON,
    py,
    sandbox_of,
    sh,
    user_environ,
    write,
)
from tests.support.containers import IMAGE, container_variables, podman_service, podman_settings
from tests.support.parts import need_part, need_program

OWN = ["own file", "own tcp", "own unix", "own abstract", "own listener"]
ORDINARY_ID = 54321


@pytest.fixture(scope="module")
def library():
    """The package and what it imports, where any user can read them."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    names = "sandbox trio attr attrs outcome sniffio idna sortedcontainers h11"
    for name in names.split():
        source = Path(importlib.import_module(name).__file__).parent
        shutil.copytree(source, folder / name, ignore=shutil.ignore_patterns("_tests"))
    shutil.copy(trial.__file__, folder)
    yield folder
    remove_tree(folder)


def python_for_anyone():
    check = "import sys, ctypes; sys.exit(sys.version_info < (3, 11))"
    for python in (PYTHON, "/usr/bin/python3"):
        try:
            subprocess.run([python, "-c", check], user=ORDINARY_ID, cwd="/", check=True)
        except (OSError, subprocess.CalledProcessError):
            continue
        return python
    pytest.skip("no Python 3.11 that an ordinary user can run")


def run_trial(library, user, kind, *options, launcher=(), variables=()):
    """`launcher` is a command that becomes the ordinary user."""
    with tempfile.TemporaryDirectory() as folder:
        environ = user_environ(Path(folder, "home"), MADE_UP_KEY="made-up-secret")
        environ.update(variables)
        start, identity = [PYTHON], {}
        if user == "ordinary" and os.geteuid() == 0:
            start = [python_for_anyone()]
            identity = {"user": ORDINARY_ID, "group": ORDINARY_ID, "extra_groups": []}
            if launcher:
                start, identity = [*launcher, *start], {}
            for path in (folder, environ["HOME"]):
                os.chown(path, ORDINARY_ID, ORDINARY_ID)
        elif user == "root" and os.geteuid() != 0:
            start = [need_program("unshare"), "--map-root-user", PYTHON]
        argv = [*start, library / "trial.py", kind, folder, *options]
        done = subprocess.run(argv, env=environ, cwd="/", capture_output=True, **identity)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("user", ["root", "ordinary"])
@pytest.mark.parametrize("setting", ["bwrap", "landlock", "landlock container"])
async def test_only_its_own_things_are_in_reach(library, user, setting):
    await sandbox_of(setting.replace(" container", "-shared"))
    result = run_trial(library, user, *setting.split())
    assert result == {"worked": OWN, "private_network": "container" not in setting}


def as_a_known_user(folder):
    """A command that becomes the ordinary user, who has a name and ids to spare only below it."""
    write(
        folder / "passwd", f"root:x:0:0::/root:\ntester:x:{ORDINARY_ID}:{ORDINARY_ID}::{folder}:\n"
    )
    write(folder / "group", f"root:x:0:\ntester:x:{ORDINARY_ID}:\n")
    write(folder / "ids", "tester:300000:65536\n")
    script = f"""set -e
    for file in passwd group; do mount --bind {folder}/$file /etc/$file; done
    for file in subuid subgid; do mount --bind {folder}/ids /etc/$file; done
    exec setpriv --reuid={ORDINARY_ID} --regid={ORDINARY_ID} --clear-groups "$@"
    """
    return ["unshare", "--mount", "sh", "-c", script, "sh"]


@pytest.mark.slow
def test_a_user_owns_what_containers_make_with_and_without_root(library):
    """Each of the three takes another of the ways to become the user."""
    need_program("newuidmap")
    container_variables("docker")  # It skips if a part is missing.
    expected = {"worked": OWN, "private_network": True, "uid": ORDINARY_ID}

    def trial_through(program, settings, launcher=()):
        variables = {**settings, "IMAGE": IMAGE, "ENGINE_CONTAINER": str(need_program(program))}
        return run_trial(library, "ordinary", "container", launcher=launcher, variables=variables)

    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        os.chown(folder, ORDINARY_ID, ORDINARY_ID)
        with podman_service(settings := podman_settings(folder, need_part("image/store"))):
            os.chown(folder / "socket", ORDINARY_ID, ORDINARY_ID)
            assert trial_through("docker", settings) == expected

    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        os.chown(folder, ORDINARY_ID, ORDINARY_ID)
        settings = {**podman_settings(folder), "XDG_RUNTIME_DIR": name}
        own, launcher = {**settings, "HOME": name}, as_a_known_user(folder)
        try:
            with need_part("image/image.tar").open("rb") as image:
                argv = [
                    *launcher,
                    "podman",
                    "import",
                    "--change=ENV PATH=/usr/bin:/bin",
                    "-",
                    IMAGE,
                ]
                env = {**own, "PATH": "/usr/bin:/bin"}
                subprocess.run(argv, stdin=image, env=env, cwd="/", check=True)
            assert trial_through("podman", settings, launcher) == expected
            with podman_service(own, launcher):
                assert trial_through("docker", settings) == expected | {"uid": 0}
        finally:
            for file in folder.glob("*/**/pause.pid"):  # It holds Podman's user namespace.
                os.kill(int(file.read_text()), signal.SIGKILL)


@pytest.mark.slow
def test_without_a_sandbox_the_same_attempts_succeed(library):
    worked = run_trial(library, "ordinary", "none")["worked"]
    assert len(worked) == 19
    assert "read own environment" not in worked


@pytest.mark.parametrize("sandbox", [*CONFINED, *CONTAINERS, "landlock-old"], indirect=True)
async def test_read_paths_cannot_be_changed(sandbox, workspace, tmp_path):
    file, shared = write(tmp_path / "read/file", "kept"), write(tmp_path / "write/file").parent
    before = file.stat()
    script = """
import os, sys
file, shared = sys.argv[1:]
print(open(file).read())
open(shared + "/new", "w").close()
os.chmod(shared + "/new", 0o600)
held = os.open(file, os.O_RDONLY)
for change in (
    lambda: open(file, "a"), lambda: os.open(file, os.O_RDONLY | os.O_TRUNC),
    lambda: os.truncate(file, 0), lambda: os.fchmod(held, 0o777), lambda: os.utime(held),
    lambda: os.fchown(held, -1, os.getgid()), lambda: os.setxattr(file, "user.x", b"1"),
    lambda: os.chmod(f"/proc/self/fd/{held}", 0o777), lambda: os.rename(file, "mine"),
):
    try:
        change()
        print("changed")
    except OSError:
        pass
"""
    policy = Policy(workspace=workspace, read=(file.parent,), write=(shared,))
    async with sandbox.open(policy) as box:
        assert (await py(box, script, file, shared)).stdout == b"kept\n"
    assert file.stat().st_ctime_ns == before.st_ctime_ns
    assert (shared / "new").stat().st_mode & 0o777 == 0o600


async def test_boxes_do_not_see_each_other(sandbox, workspace, tmp_path):
    (tmp_path / "other").mkdir()
    async with (
        sandbox.open(Policy(workspace=workspace)) as one,
        sandbox.open(Policy(workspace=tmp_path / "other")) as other,
    ):
        assert (await sh(one, 'echo x | tee file ~/file "$TMPDIR/file"')).exit_code == 0
        paths = (workspace / "file", one.host_home / "file")
        assert (await sh(other, 'cat "$@" ~/file "$TMPDIR/file"', *paths)).stdout == b""
        port = (await one.listen()).socket.getsockname()[1]
        connect = f"import socket; socket.create_connection(('127.0.0.1', {port}))"
        assert b"ConnectionRefusedError" in (await py(other, connect)).stderr
        assert (await py(one, connect)).exit_code == 0


async def test_no_privilege_is_left(sandbox, workspace):
    async with sandbox.open(Policy(workspace=workspace)) as box:
        done = await sh(box, "grep -E '^(CapPrm|CapEff|NoNewPrivs)' /proc/self/status")
    assert [int(word, 16) for word in done.stdout.split()[1::2]] == [0, 0, 1]


async def test_ordinary_file_work_is_unharmed(sandbox, workspace):
    script = """set -e
    mkdir -p a/b; echo x >a/b/f; ln -s b/f a/link; chmod -R go-rwx a; touch -h -d @9 a/link a/b/f
    cp -a a c; tar cf t.tar c; mkdir d; tar xf t.tar -C d; mv d/c/b/f "$TMPDIR"; ln a/b/f hard
    stat -c '%a %Y' "$TMPDIR/f"; stat -c %Y d/c/link
    """
    async with sandbox.open(Policy(workspace=workspace)) as box:
        done = await sh(box, script)
        assert (done.stdout, done.stderr) == (b"600 9\n9\n", b"")
        done = await py(box, "import multiprocessing as m; print(m.Pool(1).map(abs, [-1]))")
        assert done.stdout == b"[1]\n"
        if sandbox.private_network:
            assert (await py(box, "import os; os.openpty()")).exit_code == 0
