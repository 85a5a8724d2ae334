"""Real toolchains and servers work inside."""

import hashlib
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from sandbox import Policy, setup_access
from tests.sandbox.forms import ON_THE_HOST, PYTHON, sandbox_of, sh, user_environ, web_server, write
from tests.sandbox.test_setup import tarball
from tests.support.parts import need_part, need_program

pytestmark = pytest.mark.slow


async def passes(sandbox, policy, script, *arguments):
    async with sandbox.open(policy) as box:
        done = await sh(box, script, *arguments, merge_stderr=True, timeout=240)
    assert done.exit_code == 0, done.stdout.decode()


@pytest.mark.parametrize("any_form", ON_THE_HOST)
async def test_git_node_and_pytest(any_sandbox, workspace):
    need_program("node")
    write(workspace / "test_it.py", "def test_it(tmp_path): assert tmp_path.is_dir()")
    write(
        workspace / "server.js",
        """const server = require("http").createServer((_, reply) => reply.end("ok"));
        server.listen(0, async () => {
            const reply = await fetch(`http://localhost:${server.address().port}`);
            process.exit(await reply.text() == "ok" ? 0 : 1);
        });""",
    )
    script = """set -e
    git init -q; git add .; git -c user.name=a -c user.email=a@a.test commit -qm x; git clone -q . c
    node server.js
    python3 -c 'import ssl, sqlite3'
    "$1" -m pytest -q test_it.py
    """
    policy = Policy(workspace=workspace, programs=(sys.executable,))
    await passes(any_sandbox, policy, script, sys.executable)


async def test_a_carried_venv_finds_its_base_interpreter(form, workspace, tmp_path):
    repo = tmp_path / "repo"
    for folder in (repo, workspace):
        subprocess.run([PYTHON, "-m", "venv", "--without-pip", folder / "api/.venv"], check=True)
    sandbox = await sandbox_of(form, user_environ(tmp_path / "home"))
    venv = (repo if sandbox.mounts else workspace) / "api/.venv"
    policy = Policy(workspace=workspace, appears_at=repo, hidden=(repo,), path=(venv / "bin",))
    await passes(
        sandbox, policy, """[ "$(python -c 'import sys; print(sys.prefix)')" = "$1" ]""", venv
    )


async def test_cargo_downloads_in_setup_and_borrows_the_users_crates_offline(form, tmp_path):
    cargo, home = need_program("cargo"), tmp_path / "home"
    workspace = home / "project"
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = tarball(
        {
            "tiny-1.0.0/Cargo.toml": manifest.format("tiny"),
            "tiny-1.0.0/src/lib.rs": "pub const N: u8 = 1;",
        }
    )
    entry = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}}
    entry["cksum"] = hashlib.sha256(crate).hexdigest()
    pages = {"/ti/ny/tiny": json.dumps(entry).encode(), "/tiny/1.0.0/download": crate}
    write(workspace / "Cargo.toml", manifest.format("app") + '[dependencies]\ntiny = "1"')
    write(workspace / "src/lib.rs", "#[test] fn one() { assert_eq!(tiny::N, 1) }")
    token = write(home / ".cargo/credentials.toml", '[registry]\ntoken = "made-up"')
    rustup = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    environ = user_environ(home, cargo.parent, RUSTUP_HOME=rustup)
    sandbox = await sandbox_of(form, environ)
    with web_server(pages) as index:
        url = f"http://127.0.0.1:{index.port}"
        pages["/config.json"] = json.dumps({"dl": url}).encode()
        mirror = f'source.crates-io.replace-with = "m"\nsource.m.registry = "sparse+{url}/"'
        write(home / ".cargo/config.toml", mirror)
        access = setup_access(environ)
        hosts = tuple(host for host in access.hosts if host.startswith("127.0.0.1:"))
        setup = Policy(
            workspace=workspace, home=tmp_path / "kept", env=access.env, allow_hosts=hosts
        )
        await passes(sandbox, setup, "cargo fetch")
    (tmp_path / "kept/.cargo/registry").rename(home / ".cargo/registry")
    await passes(sandbox, Policy(workspace=workspace), 'cargo test --lib && ! cat "$1"', token)


async def test_go_borrows_the_users_modules_offline(form, workspace, tmp_path):
    go, home = need_part("go/env/bin/go"), tmp_path / "home"
    versions = home / "go/pkg/mod/cache/download/a.test/tiny/@v"
    write(versions / "v1.0.0.mod", "module a.test/tiny\n")
    write(versions / "v1.0.0.info", '{"Version": "v1.0.0"}')
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        archive.writestr("a.test/tiny@v1.0.0/tiny.go", "package tiny\nconst N = 1\n")
    write(workspace / "go.mod", "module app\ngo 1.21\nrequire a.test/tiny v1.0.0\n")
    test = 'package app\nimport ("testing"; "a.test/tiny")\nfunc TestN(t *testing.T) { _ = tiny.N }'
    write(workspace / "app_test.go", test)
    sandbox = await sandbox_of(form, user_environ(home, go.parent))
    # One build of the standard library serves every form.
    cache = tmp_path.parent / "go-build"
    cache.mkdir(exist_ok=True)
    policy = Policy(workspace=workspace, write=(cache,), env={"GOCACHE": str(cache)})
    await passes(sandbox, policy, "CGO_ENABLED=0 go test -mod=mod -vet=off -count=1 .")


@pytest.mark.parametrize("form", ["bwrap", "landlock"])
async def test_postgresql_serves_later_commands_even_for_root(form, workspace, tmp_path):
    programs = need_part("postgresql/env/bin/initdb").parent
    sandbox = await sandbox_of(form, user_environ(tmp_path / "home", programs))
    async with sandbox.open(Policy(workspace=workspace)) as box:
        for script in (
            'initdb --no-sync -D ~/db && pg_ctl -D ~/db -o "-k $TMPDIR" -w start',
            'psql -h 127.0.0.1 postgres -c "select 1" && psql -h "$TMPDIR" postgres -c "select 1"',
        ):
            done = await sh(box, script, merge_stderr=True, timeout=120)
            assert done.exit_code == 0, done.stdout.decode()
