"""A box that installs things follows the user's own index settings."""

import io
import json
import sys
import tarfile
import zipfile

import pytest

from sandbox import Policy, setup_access
from tests.sandbox.forms import sandbox_of, user_environ, web_server, write
from tests.support.parts import need_program


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


def wheel():
    files = {
        "tiny.py": "",
        "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
        "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "tiny-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def tarball(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


async def install_then_fail_without_access(form, environ, workspace, index, argv):
    sandbox, access = await sandbox_of(form, environ), setup_access(environ)
    common = {
        "workspace": workspace,
        "programs": (argv[0],),
        "env": access.env,
        "read": access.read,
    }
    own_index = tuple(host for host in access.hosts if host.endswith(f":{index.port}"))
    async with sandbox.open(Policy(**common)) as box:
        assert (await box.run(argv, timeout=120)).exit_code == 1
    assert not index.seen
    async with sandbox.open(Policy(**common, allow_hosts=own_index)) as box:
        done = await box.run(argv, timeout=120)
    assert done.exit_code == 0, done.stderr


# An index on loopback is bridged in, and one with a name is reached through the proxy.
ROUTES = [("bwrap", "127.0.0.1"), ("landlock", "index.test"), ("landlock-shared", "127.0.0.1")]


@pytest.mark.slow
@pytest.mark.parametrize(("form", "host"), ROUTES)
async def test_pip_installs_from_the_users_index(form, host, workspace, home, lookups):
    file = "/tiny-1-py3-none-any.whl"
    with web_server({"/simple/tiny/": f'<a href="{file}">x</a>'.encode(), file: wheel()}) as index:
        write(
            home / ".config/pip/pip.conf",
            f"[global]\nindex-url=http://{host}:{index.port}/simple",
        )
        argv = [sys.executable, "-m", "pip", "install", "--retries=0", "--target=lib", "tiny"]
        argv += ["--disable-pip-version-check", f"--trusted-host={host}"]
        await install_then_fail_without_access(form, user_environ(home), workspace, index, argv)
    assert (workspace / "lib/tiny.py").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("form", "host"), ROUTES)
async def test_npm_installs_from_the_users_registry(form, host, workspace, home, lookups):
    npm, manifest = need_program("npm"), {"name": "tiny", "version": "1.0.0"}
    pages = {"/tiny.tgz": tarball({"package/package.json": json.dumps(manifest)})}
    with web_server(pages) as index:
        place = f"//{host}:{index.port}/"
        version = {**manifest, "dist": {"tarball": f"http:{place}tiny.tgz"}}
        listing = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        pages["/tiny"] = json.dumps(listing).encode()
        write(home / ".npmrc", f"registry=http:{place}\n{place}:_authToken=${{TOKEN}}\n")
        write(workspace / "package.json", "{}")
        environ = user_environ(home, need_program("node").parent, TOKEN="made-up")
        argv = [str(npm), "install", "--no-audit", "--fetch-retries=0", "tiny"]
        await install_then_fail_without_access(form, environ, workspace, index, argv)
    assert (workspace / "node_modules/tiny/package.json").exists()
    assert index.seen[0][2]["Authorization"] == "Bearer made-up"


def test_settings_come_from_variables_and_files(home):
    authority = write(home / "my certificates/ca.pem")
    write(
        home / ".pip/pip.conf", "[global]\nindex-url=https://old.test\nproxy=http://p.test\nuser=1"
    )
    uv = write(home / ".config/uv/uv.toml", '[[index]]\nurl = "https://uv.test/simple"')
    write(home / ".config/go/env", "GOPROXY=https://go.test:8443,direct\nGOBIN=/x")
    write(home / ".cargo/config.toml", '[source.m]\nregistry = "sparse+https://cargo.test/"')
    write(home / ".npmrc", "registry=http://npm.test/\n//elsewhere.test/:_authToken=publishes")
    variables = {"PIP_INDEX_URL": "https://me:pw@pip.test/simple", "SSL_CERT_FILE": str(authority)}
    access = setup_access(user_environ(home, **variables, MADE_UP_KEY="x"))
    expected = {"pip.test:443", "uv.test:443", "go.test:8443", "cargo.test:443", "npm.test:80"}
    assert {host for host in access.hosts if ".test:" in host} == expected
    assert {path for path in access.read if path.is_relative_to(home)} == {authority, uv}
    assert variables.items() <= access.env.items()
    assert access.env["https_proxy"] == "http://p.test"
    assert not {"MADE_UP_KEY", "PIP_USER", "GOBIN"} & set(access.env)
    assert "pw@" not in repr(access)


def test_broken_files_are_passed_over(home):
    for name in (".pip/pip.conf", ".config/uv/uv.toml", ".cargo/config.toml", ".npmrc"):
        write(home / name, "[[[\0=")
    access = setup_access(user_environ(home, PIP_INDEX_URL="http://[bad", GOPROXY="http://a.test"))
    assert [host for host in access.hosts if "bad" in host or ".test" in host] == ["a.test:80"]
