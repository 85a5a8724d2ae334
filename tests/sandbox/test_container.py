"""What only a container has: an image, a client program, and a relay in place of descriptors."""

import json
import os
import socket
import threading
import uuid

import psutil
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from missions import MissionError, load_mission
from sandbox import Container, Policy, SandboxError, choose_sandbox
from sandbox.container.arguments import writable_mounts_in
from sandbox.container.image import parse_contents
from sandbox.container.runtime import find_runtime
from sandbox.inside.relay import Relay
from tests.sandbox.forms import alive, py, sandbox_of, sh, until, web_server, write
from tests.sandbox.test_lifetime import DETACH
from tests.sandbox.test_network import GET, talk
from tests.support.containers import IMAGE, PROGRAMS, container_variables, podman
from tests.support.parts import need_part


async def container(program, *arguments, **variables):
    environ = {"PATH": os.environ["PATH"], **container_variables(program), **variables}
    return await choose_sandbox("auto", environ, container=Container(IMAGE, arguments))


@given(st.lists(st.integers(1, 400_000), max_size=3), st.booleans())
def test_a_relayed_pipe_delivers_every_byte_past_a_stalled_one(sizes, outwards):
    (engine, near), (supervisor, far) = socket.socketpair(), socket.socketpair()
    down, up = os.pipe(), os.pipe()
    relays = [
        threading.Thread(target=Relay(near, up[0], down[1], is_inside=False).run, daemon=True),
        threading.Thread(target=Relay(far, down[0], up[1], is_inside=True).run, daemon=True),
    ]
    for relay in relays:
        relay.start()

    def relayed_pipe():
        (readable, writable), (connection, theirs) = os.pipe(), socket.socketpair()
        sent, kept = (writable, readable) if outwards else (readable, writable)
        with theirs:
            socket.send_fds(engine, [b"!"], [theirs.fileno(), sent])
        os.close(sent)
        held, arrived = socket.recv_fds(supervisor, 1, 2)[1]
        supervisor.send(b"!")
        connections.extend([connection, socket.socket(fileno=held)])
        readable, writable = (kept, arrived) if outwards else (arrived, kept)
        return os.fdopen(readable, "rb"), os.fdopen(writable, "wb", buffering=0)

    def feed(pipe):
        with pipe:
            for chunk in chunks:
                pipe.write(chunk)

    connections, chunks = [], [os.urandom(size) for size in sizes]
    pipes = [relayed_pipe(), relayed_pipe()]
    for _, writable in pipes:
        threading.Thread(target=feed, args=(writable,)).start()
    for readable, _ in pipes:
        with readable:
            assert readable.read() == b"".join(chunks)
    for sock in (engine, supervisor):
        sock.close()
    for relay in relays:
        relay.join()
    for sock in connections:
        sock.close()
    for descriptor in (*down, *up):
        os.close(descriptor)


def report(**changes):
    found = {"python": [3, 9], "git": "git version 2.39.5", "env": {}, "programs": {"git": "/git"}}
    return json.dumps(found | changes)


@pytest.mark.parametrize(
    ("printed", "remedy"),
    [
        ("apt-get", "RUN apt-get update && apt-get install -y python3 git"),
        (f"dnf\n{report(python=[0, 0])}", "RUN dnf install -y python3 git"),
        (f"apk\n{report(programs={})}", "RUN apk add git"),
        (f"apk\n{report(python=[3, 8])}", r"3\.8.*3\.9"),
        ("apk\nWelcome!", "Welcome"),
    ],
)
def test_an_unfit_image_is_told_what_to_add(printed, remedy):
    with pytest.raises(SandboxError, match=remedy):
        parse_contents(printed, "mine")


def test_the_clients_proxies_are_not_taken_for_the_images_variables():
    env = {"HTTPS_PROXY": "http://me:word@proxy", "ftp_proxy": "x", "JAVA_HOME": "/j", "PWD": "/"}
    contents = parse_contents(f"apk\n{report(env=env, git='git version 2.30.2')}", "mine")
    assert contents.env == {"JAVA_HOME": "/j"}
    assert "2.30.2" in contents.warnings[0]


def test_the_program_is_the_named_one_then_docker_then_podman(tmp_path):
    environ = {"PATH": str(tmp_path), "MADE_UP_KEY": "x", "DOCKER_HOST": "h"}
    with pytest.raises(SandboxError, match="ENGINE_CONTAINER"):
        find_runtime(environ)
    for name in ("podman", "docker"):
        program = write(tmp_path / name, mode=0o755)
        assert find_runtime(environ).program == program
    assert find_runtime(environ).settings.keys() == {"PATH", "DOCKER_HOST"}
    assert find_runtime(environ | {"ENGINE_CONTAINER": "podman"}).program.name == "podman"
    with pytest.raises(SandboxError, match="nerdctl"):
        find_runtime(environ | {"ENGINE_CONTAINER": "nerdctl"})


@pytest.mark.parametrize(
    "settings", ["{kind: container}", "{kind: bwrap, image: mine}", "{container_args: [--cpus=1]}"]
)
def test_keys_that_cannot_hold_are_refused(settings, tmp_path):
    text = f"goal: Go.\nchecks: [make]\nsandbox: {settings}\n"
    with pytest.raises(MissionError, match="`image`"):
        load_mission(write(tmp_path / "mission.yaml", text))


@pytest.mark.parametrize(
    ("arguments", "is_shared"),
    [
        ("-v /a:/b", True),
        ("-v/a:/b:z", True),
        ("--volume=cache:/root", True),
        ("--mount type=bind,src=/a,dst=/b,ro=false", True),
        ("--volumes-from other", True),
        ("-v /a:/b:ro,z --mount=type=bind,src=/a,dst=/b,readonly", False),
        ("-v /scratch --mount type=tmpfs,dst=/b --cpus 2", False),
    ],
)
def test_a_mount_that_containers_would_share_is_noticed(arguments, is_shared):
    assert bool(writable_mounts_in(arguments.split())) == is_shared


@pytest.mark.parametrize("arguments", [("--network=host",), ("--net", "bridge")])
async def test_a_network_of_its_own_is_refused(arguments):
    with pytest.raises(SandboxError, match="allow_hosts"):
        await choose_sandbox("auto", {"PATH": ""}, container=Container(IMAGE, arguments))


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS)
async def test_it_has_the_images_things_and_only_what_is_named_of_the_hosts(program, tmp_path):
    # Podman's service cannot read a comma or a quote in a path that Docker's client sends it.
    repo = tmp_path / ('a, "repo": é' if program == "podman" else "a repo: é")
    data = tmp_path / "data"
    workspace = write(tmp_path / "workspace/file").parent
    shown = [write(repo / "deep/er/fixture", "x"), write(data / "open", "x")]
    shown.append(write(data / "closed/but/this", "x"))
    (tmp_path / "alias").symlink_to(data)
    hidden = [write(data / "closed/key", "x"), write(data / "key", "x"), write(repo / "own", "x")]
    policy = Policy(
        workspace=workspace,
        appears_at=repo,
        read=(shown[0], tmp_path / "alias", shown[2].parent),
        hidden=(repo, data / "closed", data / "key"),
        memory=200 << 20,
        processes=50,
    )
    shown.append(tmp_path / "alias/open")
    hidden += [tmp_path / "alias/key", tmp_path / "alias/closed/key"]
    sandbox = await sandbox_of(f"container-{program}")
    async with sandbox.open(policy) as box:
        found = await sh(box, 'for file; do [ -s "$file" ] && echo "$file"; done', *shown, *hidden)
        assert found.stdout.decode().splitlines() == list(map(str, shown))
        done = await sh(box, 'echo "$MADE_BY $PATH"; ls /sys/class/net; touch /usr/x || echo no')
        assert done.stdout == b"image /opt/bin:/usr/local/bin:/usr/bin:/bin\nlo\nno\n"
        limits = "cd /sys/fs/cgroup; cat memory.max pids.max */memory.limit_in_bytes pids/pids.max"
        assert (await sh(box, limits)).stdout.split() == [b"%d" % (200 << 20), b"53"]
        [name] = podman("ps", "--all", "--format={{.Names}}").split()
        assert podman("inspect", "--format={{.HostConfig.LogConfig.Type}}", name) == "none\n"
    assert podman("ps", "--all", "--quiet") == ""


@pytest.mark.slow
async def test_python_3_9_is_enough_and_arguments_are_added(workspace):
    old = need_part("old-python/env")
    arguments = ("--network", "none", "-v", f"{old}:/opt:ro", "-e", "ADDED=yes")
    sandbox = await container("podman", *arguments)
    with web_server({"/": b"hello"}) as server:
        policy = Policy(workspace=workspace, ports=(server.port,), processes=20)
        assert old in sandbox.shown(policy)
        async with sandbox.open(policy) as box:
            done = await py(box, "import os, sys; print(sys.version_info[:2], os.environ['ADDED'])")
            assert done.stdout == b"(3, 9) yes\n"
            assert (await talk(box, GET, server.port)).endswith("hello")
            assert (await sh(box, "sleep 100", timeout=0.1)).timed_out


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS)
async def test_a_killed_client_is_an_error_and_takes_the_container_along(program, workspace):
    word, sandbox = uuid.uuid4().hex, await sandbox_of(f"container-{program}")

    async def kill_the_client():
        await until((workspace / word).exists)
        ours = psutil.Process().children(recursive=True)
        [client] = [process for process in ours if process.cmdline()[1:2] == ["run"]]
        client.kill()

    async with sandbox.open(Policy(workspace=workspace)) as box, trio.open_nursery() as nursery:
        nursery.start_soon(kill_the_client)
        with pytest.raises(SandboxError, match="ended while it was in use"):
            await sh(box, DETACH + "sleep 100", word)
    assert not alive(word)
