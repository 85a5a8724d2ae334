"""A kind is chosen by trying it, and a weaker one never silently."""

import pytest

from sandbox import SandboxError, choose_sandbox, landlock
from tests.sandbox.forms import sandbox_of, user_environ, write
from tests.support.parts import need_program


def with_stub(tmp_path, fails_on, message):
    """An environment whose bubblewrap tells its version, and fails on certain arguments."""
    script = f"""#!/bin/sh
    case "$*" in
        --version) echo bubblewrap 0.11.0 ;;
        {fails_on}) echo "bwrap: {message}" >&2; exit 1 ;;
        *) exec {need_program("bwrap")} "$@" ;;
    esac
    """
    return user_environ(tmp_path / "home", write(tmp_path / "stubs/bwrap", script, 0o755).parent)


@pytest.mark.parametrize(
    ("fails_on", "message", "remedy"),
    [
        ("*", "loopback: Failed RTM_NEWADDR: Operation not permitted", "AppArmor"),
        ("*", "setting up uid map: Permission denied", "AppArmor"),
        ("*--unshare-pid*--proc*", "Can't mount proc on /newroot/proc", "systempaths"),
    ],
)
async def test_a_bubblewrap_that_cannot_launch(tmp_path, fails_on, message, remedy):
    await sandbox_of("landlock-shared")
    environ = with_stub(tmp_path, fails_on, message)
    with pytest.raises(SandboxError, match=f"{message}.*{remedy}"):
        await choose_sandbox("bwrap", environ)
    sandbox = await choose_sandbox("auto", environ)
    assert sandbox.kind == "landlock"
    assert message in sandbox.warnings[0]
    assert "weaker" in sandbox.warnings[1]


async def test_an_old_bubblewrap_does_without_overlays(tmp_path):
    await sandbox_of("bwrap")
    environ = with_stub(tmp_path, "*--overlay-src*", "Unknown option --overlay-src")
    sandbox = await choose_sandbox("auto", environ)
    assert (sandbox.kind, sandbox.mounts, sandbox.overlays) == ("bwrap", True, False)


async def test_auto_never_falls_to_none(tmp_path, monkeypatch):
    def absent():
        raise SandboxError("the kernel does not offer it")

    monkeypatch.setattr(landlock, "abi_version", absent)
    with pytest.raises(SandboxError, match=r"(?s)Install the package.*kernel.*--sandbox none"):
        await choose_sandbox("auto", {"PATH": str(tmp_path)})


async def test_none_warns_and_an_unknown_kind_is_refused():
    assert "no sandbox" in (await choose_sandbox("none")).warnings[0]
    with pytest.raises(SandboxError, match="auto, bwrap, landlock, container or none"):
        await choose_sandbox("docker")
