"""What a box sees: the workspace, hidden folders, layers and toolchains."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox import Layer, Policy, SandboxError, find_program, paths, remove_tree, toolchains
from tests.sandbox.forms import PYTHON, link, sandbox_of, sh, user_environ, write

READABLE = 'for file; do if cat "$file" 2>/dev/null | grep -q .; then echo "$file"; fi; done'


async def readable(box, *files):
    return set((await sh(box, READABLE, *files)).stdout.decode().splitlines())


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


async def test_the_workspace_takes_the_repositorys_place(sandbox, workspace, tmp_path):
    original = write(tmp_path / "my repo/file", "user's")
    write(workspace / "file", "task's")
    policy = Policy(workspace=workspace, appears_at=original.parent, hidden=(original.parent,))
    async with sandbox.open(policy) as box:
        assert box.root == (original.parent if sandbox.mounts else workspace)
        done = await sh(box, 'cat file "$1"', original)
    assert done.stdout == (b"task's" * 2 if sandbox.mounts else b"task's")


async def test_hidden_folders_stay_hidden_inside_a_toolchain(form, workspace, home):
    prefix = home / "conda"
    shown = [write(prefix / "conda-meta/x", "x"), write(prefix / "src/work/objects/x", "x")]
    hidden = [write(prefix / "src/work/x", "x"), write(prefix / "src/repo/bin/tool", "x", 0o755)]
    write(prefix / "bin/conda")
    sandbox = await sandbox_of(form, user_environ(home, prefix / "bin", prefix / "src/repo/bin"))
    policy = Policy(
        workspace=workspace,
        hidden=(prefix / "src/work", prefix / "src/repo", prefix / "absent"),
        read=(prefix / "src/work/objects",),
    )
    async with sandbox.open(policy) as box:
        assert await readable(box, *shown, *hidden) == set(map(str, shown))
        assert b"repo" not in (await sh(box, 'echo "$PATH"')).stdout


async def test_a_program_behind_two_links_runs_and_the_home_stays_hidden(form, workspace, home):
    interpreter = write(home / "lang/1.0/bin/lang", '#!/bin/sh\n. "$1"', 0o755)
    link(home / "lang/current", "1.0")
    script = f"#!/usr/bin/env {home}/lang/current/bin/lang\ncat {home}/apps/cli/2/data"
    write(home / "apps/cli/2/cli", script, 0o755)
    write(home / "apps/cli/2/data", "ran")
    link(home / "apps/latest", "cli/2/cli")
    start = link(home / "links/cli", "../apps/latest")
    private = [write(home / name, "x") for name in ("notes", "apps/other", "links/other", "lang/x")]
    sandbox = await sandbox_of(form, user_environ(home))
    async with sandbox.open(Policy(workspace=workspace, programs=(str(start),))) as box:
        assert (await box.run([start])).stdout == b"ran"
        assert await readable(box, *private) == set()
        assert (await sh(box, 'echo x >>"$1"', interpreter)).exit_code != 0


async def test_folders_on_path_do_not_expose_their_neighbours(form, workspace, home):
    folders = [home / name for name in ("bin", ".local/bin", ".cargo/bin", ".cloud/bin", "env/bin")]
    shown = [write(folder / "tool", "x", 0o755) for folder in folders]
    shown += [write(home / name, "x") for name in ("env/pyvenv.cfg", ".cloud/lib/x")]
    write(home / ".local/share/pipx/venvs/app/bin/app", "x", 0o755)
    shown.append(link(home / ".local/bin/app", "../share/pipx/venvs/app/bin/app"))
    names = ".netrc lib/x .local/share/keyrings/x .cargo/credentials.toml .cloud/token env/pip.conf"
    private = [write(home / name, "x") for name in names.split()]
    private.append(link(home / "bin/not-a-program", "../.netrc"))
    sandbox = await sandbox_of(form, user_environ(home, *folders, home, ".", "/"))
    async with sandbox.open(Policy(workspace=workspace)) as box:
        assert await readable(box, *shown, *private) == set(map(str, shown))


async def test_links_that_a_worker_or_a_repository_made_show_nothing(form, workspace, home):
    private = [write(home / "private/python", "x", 0o755), write(home / "other/run", "x", 0o755)]
    for folder, target in zip((workspace, home / "repo"), private, strict=True):
        write(folder / ".venv/pyvenv.cfg")
        link(folder / ".venv/bin/python", target)
    policy = Policy(
        workspace=workspace,
        hidden=(home / "repo",),
        path=(workspace / ".venv/bin",),
        programs=(str(workspace / ".venv/bin/python"),),
    )
    async with (await sandbox_of(form, user_environ(home))).open(policy) as box:
        assert await readable(box, *private) == set()


async def test_a_read_path_that_a_command_could_redirect_is_refused(sandbox, workspace, home):
    shared = link(home / "shared/data", write(home / "private/x").parent)
    policy = Policy(workspace=workspace, write=(shared.parent,), read=(shared,))
    async with sandbox.open(policy) as box:
        with pytest.raises(SandboxError, match="leads through the link"):
            await box.run(["true"])


async def test_a_linked_resolver_file_is_readable_alone(form, workspace, home, monkeypatch):
    target = write(home / "run/resolve/stub.conf", "nameserver 127.0.0.53")
    resolver = link(home / "etc/resolv.conf", "../run/resolve/stub.conf")
    monkeypatch.setattr(toolchains, "_SETTINGS", f"{toolchains._SETTINGS} ..{resolver}")
    sandbox = await sandbox_of(form, user_environ(home))
    async with sandbox.open(Policy(workspace=workspace, public_hosts=True)) as box:
        neighbour = write(target.with_name("other"), "x")
        assert await readable(box, resolver, neighbour) == {str(resolver)}


async def test_the_engines_python_may_lie_in_the_hidden_tree(sandbox, workspace):
    prefix = Path(PYTHON).parent.parent
    if str(prefix) == "/usr":
        prefix = Path(PYTHON)
    async with sandbox.open(Policy(workspace=workspace, hidden=(prefix,))) as box:
        assert await readable(box, PYTHON, "/bin/sh") == {"/bin/sh"}


async def test_a_layer_keeps_its_changes_apart(workspace, tmp_path):
    sandbox = await sandbox_of("bwrap")
    if not sandbox.overlays:
        pytest.skip("this bubblewrap has no overlays")
    lower = tmp_path / "repo/web/node_modules"
    write(lower / "a", "old\n")
    write(lower / "gone/b")

    def policy(upper):
        layer = Layer(lower, "web/node_modules", tmp_path / upper)
        repo = tmp_path / "repo"
        return Policy(workspace=workspace, appears_at=repo, hidden=(repo,), layers=(layer,))

    async with sandbox.open(policy("one")) as box:
        assert (await sh(box, "cd web/node_modules; echo new >a; rm -r gone")).exit_code == 0
    for upper, expected in (("one", b"new\na\n"), ("two", b"old\na\ngone\n")):
        async with sandbox.open(policy(upper)) as box:
            assert (await sh(box, "cd web/node_modules; cat a; ls")).stdout == expected
    remove_tree(tmp_path / "one")
    remove_tree(workspace / "web")
    link(workspace / "web", tmp_path)
    async with sandbox.open(policy("two")) as box:
        with pytest.raises(SandboxError, match="symbolic link"):
            await box.run(["true"])


async def test_layers_are_refused_where_there_are_no_overlays(workspace):
    policy = Policy(workspace=workspace, layers=(Layer(workspace, "x", workspace),))
    with pytest.raises(SandboxError, match=r"bubblewrap 0\.11"):
        async with (await sandbox_of("none")).open(policy):
            pass


def test_find_program_ignores_relative_folders(tmp_path, monkeypatch):
    tool = write(tmp_path / "tool", mode=0o755)
    monkeypatch.chdir(tmp_path)
    assert find_program("tool", {"PATH": ".::"}) is None
    assert find_program("tool", {"PATH": f"/absent:{tmp_path}"}) == tool
    assert find_program("./tool", {"PATH": ""}) == tool


@pytest.mark.parametrize("threads", [1, 4])
def test_remove_tree_takes_anything_and_follows_nothing(tmp_path, threads):
    kept, top = write(tmp_path / "kept/file", "x"), tmp_path / "top"
    link(top / "link", kept.parent)
    write(top / "locked/inner/file").parent.chmod(0)
    (top / "locked").chmod(0o500)
    os.mkfifo(top / "pipe")
    here = os.open(top, os.O_RDONLY)
    for _ in range(2500):
        os.mkdir("deep", dir_fd=here)
        previous, here = here, os.open("deep", os.O_RDONLY, dir_fd=here)
        os.close(previous)
    os.close(here)
    for path in (top, top, link(tmp_path / "alias", kept.parent)):
        remove_tree(path, threads=threads)
    assert sorted(tmp_path.rglob("*")) == [kept.parent, kept]


@pytest.mark.parametrize("read", [(), (Path("/etc"),)])
async def test_the_systems_settings_are_whole_and_read_only(workspace, read):
    """Small ones are copied in, unless another mount meets /etc."""
    group = Path("/etc/group").read_bytes()
    async with (await sandbox_of("bwrap")).open(Policy(workspace=workspace, read=read)) as box:
        assert (await box.run(["cat", "/etc/group"])).stdout == group
        assert str(box.home).encode() in (await box.run(["cat", "/etc/passwd"])).stdout
        assert b"Read-only" in (await sh(box, "true >> /etc/group")).stderr


@given(st.lists(st.sampled_from(["a", "b", "up", "far", "absent", ".", "..", ""]), max_size=6))
def test_a_path_leads_where_the_standard_library_says(tmp_path_factory, names):
    if not (root := tmp_path_factory.getbasetemp() / "links").exists():
        write(root / "a/b/file")
        link(root / "a/up", "../a/b/..")
        link(root / "far", root / "a/b")
    path = "/".join([str(root), *names])
    assert paths.real(path) == os.path.realpath(path)
