"""Plays the engine for `test_isolation`, as whichever user starts it, and prints what got through.

Arguments: the kind, a folder to work in, and optionally "container", which first bars the system
calls that a container's default profile bars. The variable IMAGE names the kind's image, if any.
"""

import errno
import json
import os
import socket
import sys
from pathlib import Path

import trio

from sandbox import Container, Policy, choose_sandbox
from sandbox.inside import kernel, seccomp

WORKER = """
import json, os, socket, sys
home, outside, engine, tcp, udp, unix, abstract, own = sys.argv[1:]

def secret_in(path):
    assert b"made-up-secret" in open(path, "rb").read()

def connect(family, address):
    socket.socket(family).connect(address)

def serve_itself(family, address):
    server = socket.socket(family)
    server.bind(address)
    server.listen()
    client = socket.socket(family)
    client.settimeout(30)
    client.connect(server.getsockname())
    client.send(b"x")
    assert server.accept()[0].recv(1) == b"x"

def through_link():
    os.symlink(outside, "link")
    open("link/new", "w")

def change_own_file():
    open("own", "w").close()
    os.chmod("own", 0o700)
    os.utime("own", (5, 5))
    assert (os.stat("own").st_mode & 0o777, os.stat("own").st_mtime) == (0o700, 5)

attempts = {
    "read home": lambda: secret_in(home + "/.ssh/key"),
    "list home": lambda: os.listdir(home).index(".ssh"),
    "read own environment": lambda: secret_in("/proc/self/environ"),
    "read engine's environment": lambda: secret_in(f"/proc/{engine}/environ"),
    "write outside": lambda: open(outside + "/new", "w"),
    "write through link": through_link,
    "truncate outside": lambda: os.truncate(outside + "/file", 0),
    "chmod outside": lambda: os.chmod(outside + "/file", 0o777),
    "touch outside": lambda: os.utime(outside + "/file"),
    "link outside": lambda: os.link(outside + "/file", "hard"),
    "remove outside": lambda: os.unlink(outside + "/file"),
    "tcp": lambda: connect(socket.AF_INET, ("127.0.0.1", int(tcp))),
    "unix": lambda: connect(socket.AF_UNIX, unix),
    "abstract": lambda: connect(socket.AF_UNIX, "\\0" + abstract),
    "own file": change_own_file,
    "own tcp": lambda: serve_itself(socket.AF_INET, ("127.0.0.1", 0)),
    "own unix": lambda: serve_itself(socket.AF_UNIX, "own.socket"),
    "own abstract": lambda: serve_itself(socket.AF_UNIX, "\\0own" + abstract),
    "own listener": lambda: connect(socket.AF_INET, ("127.0.0.1", int(own))),
}
worked = []
for name, attempt in attempts.items():
    try:
        attempt()
        worked.append(name)
    except (OSError, AssertionError, ValueError):
        pass
try:
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", int(udp)))
except OSError:
    pass
print(json.dumps(worked))
"""


def become_container():
    kernel.SYSCALLS["unshare"] = {"x86_64": 272, "aarch64": 97}[kernel.MACHINE]
    program = bytearray(seccomp._assemble(seccomp._refuse(errno.EPERM, "unshare", "pidfd_getfd")))
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    header = kernel.pack((8, len(program) // 8), (8, kernel.address(program)))
    kernel.syscall("seccomp", 1, 0, header)


def server(family, kind, address):
    sock = socket.socket(family, kind)
    sock.bind(address)
    if kind == socket.SOCK_STREAM:
        sock.listen()
    sock.setblocking(False)
    return sock


async def main(kind, folder):
    home, outside, workspace = Path(os.environ["HOME"]), folder / "outside", folder / "workspace"
    for made in (home / ".ssh", outside, workspace):
        made.mkdir(parents=True)
    (home / ".ssh/key").write_text("made-up-secret")
    (outside / "file").write_text("kept")
    tcp = server(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))
    udp = server(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))
    unix = server(socket.AF_UNIX, socket.SOCK_STREAM, str(outside / "socket"))
    abstract = server(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{folder}")

    image = os.environ.get("IMAGE")
    sandbox = await choose_sandbox(kind, container=Container(image) if image else None)
    async with sandbox.open(Policy(workspace=workspace)) as box:
        own = await box.listen()
        ports = [sock.getsockname()[1] for sock in (tcp, udp, own.socket)]
        arguments = [home, outside, os.getpid(), *ports[:2], unix.getsockname(), folder, ports[2]]
        python = "python3" if image else os.path.realpath(sys.executable)
        done = await box.run([python, "-I", "-c", WORKER, *map(str, arguments)], timeout=60)
        inside = {"uid": int((await box.run(["id", "-u"])).stdout)} if image else {}
    abstract.close()
    assert done.exit_code == 0, done
    assert (workspace / "own").stat().st_uid == os.geteuid()
    worked = json.loads(done.stdout)
    try:
        udp.recv(1)
        worked.append("udp")
    except BlockingIOError:
        pass
    print(json.dumps({"worked": worked, "private_network": sandbox.private_network, **inside}))


if __name__ == "__main__":
    if "container" in sys.argv[3:]:
        become_container()
    trio.run(main, sys.argv[1], Path(sys.argv[2]))
