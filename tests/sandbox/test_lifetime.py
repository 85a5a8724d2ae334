"""No process outlives its timeout, its block or the engine."""

import os
import subprocess
import sys
import uuid

import psutil
import pytest
import trio

from sandbox import Policy, SandboxError
from tests.sandbox.forms import CONFINED, CONTAINERS, alive, py, sandbox_of, sh, until
from tests.support.containers import container_variables

# Leaves its session and its parent, ignores polite signals, and keeps the pipes.
DETACH = """
(setsid sh -c 'trap "" TERM HUP; while :; do echo x >>"$1"; echo x; sleep 0.02; done' sh "$1" &)
until [ -s "$1" ]; do sleep 0.01; done
"""


@pytest.fixture
def word():
    return uuid.uuid4().hex


async def test_a_background_server_lasts_as_long_as_the_box(any_sandbox, workspace, word):
    async with any_sandbox.open(Policy(workspace=workspace)) as box:
        assert (await sh(box, DETACH, word)).exit_code == 0
        assert (await sh(box, "sleep 100", timeout=0.05)).timed_out
        size = (workspace / word).stat().st_size
        await until(lambda: (workspace / word).stat().st_size > size + 4)
    assert not alive(word)


async def test_a_later_command_can_stop_an_earlier_server(sandbox, workspace):
    async with sandbox.open(Policy(workspace=workspace)) as box:
        pid = int((await sh(box, "sleep 100 & echo $!")).stdout)
        stop = 'kill "$1" && while kill -0 "$1"; do sleep 0.01; done'
        assert (await sh(box, stop, pid, timeout=60)).exit_code == 0


async def test_a_timeout_kills_the_whole_tree(any_sandbox, workspace, word):
    async with any_sandbox.open(Policy(workspace=workspace)) as box:
        for seconds in (0.3, 2, 20):
            done = await sh(box, DETACH + "sleep 100", word, timeout=seconds)
            assert (done.timed_out, done.exit_code) == (True, 137)
            assert not alive(word)
            if done.stdout:
                break
        assert done.stdout.startswith(b"x\n")


async def test_a_cancellation_kills_the_whole_tree(any_sandbox, workspace, word):
    async with any_sandbox.open(Policy(workspace=workspace)) as box:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(sh, box, DETACH + "sleep 100", word)
            await until((workspace / word).exists)
            nursery.cancel_scope.cancel()
        assert not alive(word)


async def test_leaving_a_spawn_kills_what_it_detached(any_sandbox, workspace, word):
    async with any_sandbox.open(Policy(workspace=workspace)) as box:
        async with box.spawn(["sh", "-c", DETACH, "sh", word]) as process:
            assert await process.wait() == 0
            assert alive(word)
        assert not alive(word)


async def test_cancelling_at_any_moment_leaves_nothing(any_sandbox, workspace, word):
    me = psutil.Process()
    children, descriptors = me.children(), me.num_fds()
    for milliseconds in (0, 1, 2, 4, 8, 14, 20, 26, 34, 50):
        with trio.move_on_after(milliseconds / 1000):
            async with any_sandbox.open(Policy(workspace=workspace)) as box:
                await sh(box, DETACH + "sleep 100", word)
        assert me.children() == children
    assert not alive(word)
    assert me.num_fds() <= descriptors


async def test_a_box_starts_again_after_a_cancelled_start(any_sandbox, workspace):
    async with any_sandbox.open(Policy(workspace=workspace, public_hosts=True)) as box:
        with trio.move_on_after(0.008):
            await box.run(["true"])
        assert (await box.run(["true"])).exit_code == 0


ENGINE = """
import pathlib, sys, trio
from sandbox import Container, Policy, choose_sandbox
from tests.sandbox.forms import IMAGE, sandbox_of, sh

async def main(form, workspace, script, word):
    if form.startswith("container"):  # With the test's own store and socket.
        sandbox = await choose_sandbox("container", container=Container(IMAGE))
    else:
        sandbox = await sandbox_of(form)
    async with sandbox.open(Policy(workspace=pathlib.Path(workspace))) as box:
        await sh(box, script, word)

trio.run(main, *sys.argv[1:])
"""


@pytest.mark.slow
async def test_nothing_outlives_a_killed_engine(any_sandbox, any_form, workspace, word, request):
    argv = [sys.executable, "-c", ENGINE, any_form, workspace, DETACH + "sleep 100", word]
    environ = {"PATH": os.environ["PATH"], "TMPDIR": str(workspace.parent)}
    if any_sandbox.image:
        environ |= container_variables(any_form.removeprefix("container-"))
    with subprocess.Popen(argv, cwd=request.config.rootpath, env=environ) as engine:
        try:
            await until((workspace / word).exists)
            tree = psutil.Process(engine.pid).children(recursive=True)
        finally:
            engine.kill()
    await until(lambda: not alive(word) and not any(map(is_running, tree)))


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
async def test_a_box_outlasts_the_engines_idle_threads(workspace):
    async with (await sandbox_of("bwrap")).open(Policy(workspace=workspace)) as box:
        assert (await box.run(["sleep", "11"])).exit_code == 0


@pytest.mark.parametrize("sandbox", [*CONFINED, *CONTAINERS, "landlock-old"], indirect=True)
async def test_a_command_cannot_kill_or_open_its_supervisor(sandbox, workspace):
    script = """
    for signal in TERM INT STOP KILL; do kill -$signal $PPID; done
    for file in environ mem fd/0; do (: </proc/$PPID/$file) && echo opened $file; done
    exit 7
    """
    async with sandbox.open(Policy(workspace=workspace)) as box:
        done = await sh(box, script, timeout=60)
        assert (done.exit_code, done.stdout) == (7, b"")


async def test_a_lost_supervisor_is_an_error_and_takes_the_tree_along(workspace, word):
    async with (await sandbox_of("none")).open(Policy(workspace=workspace)) as box:
        with pytest.raises(SandboxError, match="killed its supervisor"):
            await sh(box, DETACH + "kill -KILL $PPID; sleep 100", word)
        with pytest.raises(SandboxError, match="killed its supervisor"):
            await box.run(["true"])
    assert not alive(word)


async def test_the_greedy_command_is_stopped_and_its_neighbour_goes_on(any_sandbox, workspace):
    policy = Policy(workspace=workspace, memory=100 << 20, processes=20)
    async with any_sandbox.open(policy) as box, box.spawn(["cat"]) as neighbour:
        done = await py(box, "import time; x = b'x' * (150 << 20); time.sleep(100)", timeout=60)
        assert (done.exceeded, done.exit_code) == ("memory", 137)
        done = await sh(box, "for n in $(seq 40); do sleep 100 & done; wait", timeout=60)
        assert (done.exceeded, done.exit_code) == ("processes", 137)
        done = await py(box, "import mmap, time; x = mmap.mmap(-1, 1 << 30); time.sleep(0.15)")
        assert (done.exceeded, done.exit_code) == (None, 0)
        await neighbour.stdin.aclose()
        assert await neighbour.wait() == 0
