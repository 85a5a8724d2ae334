"""Running commands: input, output, status and environment."""

import hashlib
import os
import resource

import psutil
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from sandbox import Policy, SandboxError
from sandbox.streams import Excerpt
from tests.sandbox.forms import py, sandbox_of, sh, until, write


async def test_status_and_streams(any_sandbox, workspace):
    write(workspace / "plain.txt")
    async with any_sandbox.open(Policy(workspace=workspace)) as box:
        done = await sh(box, "cat; echo err >/dev/stderr; exit 3", stdin=b"in")
        assert (done.exit_code, done.stdout, done.stderr) == (3, b"in", b"err\n")
        assert (done.truncated, done.timed_out, done.exceeded) == (False, False, None)
        assert (
            await sh(box, "echo a; echo b >&2; echo c", merge_stderr=True)
        ).stdout == b"a\nb\nc\n"
        assert (await sh(box, "kill -TERM $$")).exit_code == 143
        assert (await sh(box, "kill -INT $$")).exit_code == 130
        assert (await sh(box, "yes | head -1")).stderr == b""
        missing = await box.run(["no-such-program"])
        assert missing.exit_code == 127
        assert b"no-such-program" in missing.stderr
        assert (await box.run(["./plain.txt"])).exit_code == 126
        assert (await box.run(["echo", "a\0b"])).exit_code == 126
        assert (await box.run(["echo", "x" * 3_000_000])).exit_code == 126
        assert b"nowhere" in (await box.run(["true"], cwd="nowhere")).stderr


async def test_environment_and_folders(any_sandbox, workspace, monkeypatch):
    monkeypatch.setenv("MADE_UP_KEY", "secret")
    write(workspace / "sub/tool", "#!/bin/sh\necho tool $A $B $MADE_UP_KEY; pwd", 0o755)
    policy = Policy(workspace=workspace, path=(workspace / "sub",), env={"A": "a", "B": "x"})
    async with any_sandbox.open(policy) as box:
        done = await box.run(["tool"], cwd="sub", env={"B": "é"})
        assert done.stdout.decode() == f"tool a é\n{box.root}/sub\n"
        await sh(box, 'echo 1 >"$HOME/a"; echo 2 >"$TMPDIR/b"')
        done = await sh(box, 'cat "$HOME/a" "$TMPDIR/b"; echo "$HOME"')
        assert done.stdout.decode() == f"1\n2\n{box.home}\n"
        assert (box.host_home / "a").exists()
        descriptors = "import os; print([n for n in range(99) if os.path.exists(f'/dev/fd/{n}')])"
        assert (await py(box, descriptors)).stdout == b"[0, 1, 2]\n"
    assert not box.host_home.parent.exists()


async def test_a_named_home_is_kept(any_sandbox, workspace, tmp_path):
    for expected in (b"x\n", b"x\nx\n"):
        async with any_sandbox.open(Policy(workspace=workspace, home=tmp_path / "kept")) as box:
            assert (await sh(box, "echo x >>~/log; cat ~/log")).stdout == expected


async def test_large_input_and_output(any_sandbox, workspace, tmp_path):
    data = os.urandom(3_000_000)
    (tmp_path / "in").write_bytes(data)
    async with any_sandbox.open(Policy(workspace=workspace)) as box:
        done = await box.run(["cat"], stdin=tmp_path / "in", stdout=tmp_path / "out")
        assert (done.stdout, done.truncated) == (b"", False)
        assert (
            hashlib.sha256((tmp_path / "out").read_bytes()).digest()
            == hashlib.sha256(data).digest()
        )
        assert (await box.run(["true"], stdin=data)).exit_code == 0
        flood = "echo first; head -c 20000000 /dev/zero; head -c 9000000 /dev/zero >&2; echo last"
        done = await sh(box, flood, limit=1000)
    assert done.truncated
    assert done.stdout.startswith(b"first\n")
    assert done.stdout.endswith(b"last\n")
    assert max(len(done.stdout), len(done.stderr)) < 1100


async def test_commands_run_side_by_side(any_sandbox, workspace):
    results = {}

    async def run(number):
        results[number] = await sh(box, 'echo "$1"; exit "$1"', number)

    async with any_sandbox.open(Policy(workspace=workspace)) as box, trio.open_nursery() as nursery:
        for number in range(30):
            nursery.start_soon(run, number)
    assert {n: (done.exit_code, int(done.stdout)) for n, done in results.items()} == {
        n: (n, n) for n in range(30)
    }


async def test_talking_to_a_process(any_sandbox, workspace):
    async with any_sandbox.open(Policy(workspace=workspace)) as box:
        async with box.spawn(["cat"]) as process:
            await process.stdin.send_all(b"hello")
            assert await process.stdout.receive_some() == b"hello"
            await process.stdin.aclose()
            assert await process.wait() == 0
        async with box.spawn(["cat"]) as process, trio.open_nursery() as nursery:
            nursery.start_soon(process.wait)
            await trio.sleep(0.01)
            await process.kill()
            assert await process.wait() == 137


async def test_a_box_costs_nothing_until_used_and_leaves_nothing(any_sandbox, workspace):
    me = psutil.Process()
    children, descriptors = me.children(), me.num_fds()
    async with any_sandbox.open(Policy(workspace=workspace, public_hosts=True)) as box:
        assert me.children() == children
        await box.listen()
        await sh(box, "sleep 100 &")
    assert me.children() == children
    assert me.num_fds() <= descriptors
    with pytest.raises(SandboxError, match="closed"):
        await box.run(["true"])


@pytest.mark.slow
async def test_a_hundred_busy_boxes_fit_the_usual_descriptor_limit(workspace):
    sandbox, limits = await sandbox_of("bwrap"), resource.getrlimit(resource.RLIMIT_NOFILE)
    started, running, go = [], [], trio.Event()

    async def session():
        async with sandbox.open(Policy(workspace=workspace)) as box:
            started.append(await box.listen())
            await go.wait()
            async with box.spawn(["cat"]) as process:
                running.append(process)
                await trio.sleep_forever()

    resource.setrlimit(resource.RLIMIT_NOFILE, (800, limits[1]))
    try:
        async with trio.open_nursery() as nursery:
            for _ in range(100):
                nursery.start_soon(session)
            await until(lambda: len(started) == 100)
            go.set()
            await until(lambda: len(running) == 100)
            nursery.cancel_scope.cancel()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert {await process.wait() for process in running} == {137}


async def test_errors_leave_the_block_as_they_were_raised(any_sandbox, workspace):
    with pytest.raises(KeyError):
        async with any_sandbox.open(Policy(workspace=workspace)) as box, box.spawn(["cat"]):
            raise KeyError


async def test_a_missing_path_is_named(any_sandbox, workspace):
    async with any_sandbox.open(Policy(workspace=workspace, read=(workspace / "gone",))) as box:
        with pytest.raises(SandboxError, match=r"read path .*gone does not exist"):
            await box.run(["true"])


@given(st.lists(st.binary(max_size=30)), st.integers(0, 60))
def test_an_excerpt_is_the_head_and_the_tail(chunks, limit):
    excerpt, whole = Excerpt(limit), b"".join(chunks)
    for chunk in chunks:
        excerpt.add(chunk)
    if len(whole) <= limit:
        assert bytes(excerpt) == whole
    else:
        marker = b"\n[... %d bytes left out ...]\n" % (len(whole) - limit)
        tail = whole[len(whole) - (limit - limit // 2) :]
        assert bytes(excerpt) == whole[: limit // 2] + marker + tail


async def test_a_box_is_never_handed_over_and_goes_on_working(any_sandbox, workspace):
    async with any_sandbox.open(Policy(workspace=workspace)) as box:
        await box.run(["true"])
        assert await box.hand_over() is False
        assert (await sh(box, "echo on")).stdout == b"on\n"
