"""The engine's end of a supervisor: starting it, asking things of it, and ending it."""

import contextlib
import functools
import importlib.util
import marshal
import os
import signal
import socket
import subprocess
from collections.abc import Sequence
from typing import Any

import trio

from sandbox import streams
from sandbox.inside import channel
from sandbox.launch import SupervisorLaunch
from sandbox.policy import Policy, SandboxError

_START_SECONDS = 60
_STOP_SECONDS = 60
BOOTSTRAP = """\
import marshal,posix,sys
fd,size=map(int,sys.argv[1:]);data=b""
while len(data)<size:data+=posix.read(fd,size-len(data)) or sys.exit()
sys.modules["sandbox.inside"]=package=type(sys)("inside")
for name,code in marshal.loads(data):
 module=sys.modules["sandbox.inside."+name]=vars(package)[name]=type(sys)(name)
 exec(code,vars(module))
module.main(fd)"""


def _specs(extra_modules: tuple[str, ...]) -> dict[str, Any]:
    names = ("channel", "processes", *extra_modules, "supervisor", "main")
    return {name: importlib.util.find_spec(f"sandbox.inside.{name}") for name in names}


@functools.cache
def _bytecode(extra_modules: tuple[str, ...]) -> bytes:
    specs = _specs(extra_modules).items()
    return marshal.dumps([(name, spec.loader.get_code(spec.name)) for name, spec in specs])


@functools.cache
def portable_code(extra_modules: tuple[str, ...]) -> bytes:
    """What `BOOTSTRAP` reads, as source, for a Python of another version."""
    first = "from __future__ import annotations;"
    specs = _specs(extra_modules).items()
    return marshal.dumps(
        [(name, first + spec.loader.get_source(spec.name)) for name, spec in specs]
    )


def supervisor_settings(policy: Policy, *, acknowledges: bool) -> dict[str, Any]:
    # The low bits of a mark count the box's commands.
    mark = (1 << 36 | int.from_bytes(os.urandom(4))) << 24
    limits = {"memory": policy.memory, "processes": policy.processes}
    return {**limits, "mark": mark, "acknowledges": acknowledges}


class SupervisorClient:
    def __init__(self, launch: SupervisorLaunch, policy: Policy) -> None:
        code = _bytecode(launch.modules)
        common = supervisor_settings(policy, acknowledges=launch.acknowledges)
        self._greeting = code + channel.frame({**launch.settings, **common})
        self._acknowledges = launch.acknowledges
        self._sending = trio.Lock()
        with contextlib.ExitStack() as theirs:
            for descriptor in launch.descriptors:
                theirs.callback(os.close, descriptor)
            ours, control = socket.socketpair()
            theirs.enter_context(control)
            self._control = trio.socket.from_stdlib_socket(ours)
            arguments = ["-I", "-S", "-B", "-c", BOOTSTRAP, str(control.fileno()), str(len(code))]
            try:
                self._process = subprocess.Popen(
                    [*launch.argv, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    cwd="/",
                    env=_loader_variables(),
                    pass_fds=(control.fileno(), *launch.descriptors),
                    start_new_session=True,
                )
            except OSError:
                self._control.close()
                raise

    async def wait_ready(self) -> None:
        with trio.move_on_after(_START_SECONDS), contextlib.suppress(ConnectionError):
            await _send_all(self._control, self._greeting)
            if await self._control.recv(1):
                self._complaint()  # It has none, and the pipe is a descriptor to spare.
                return
        raise SandboxError(f"the sandbox did not start: {await self.close() or 'no answer'}")

    async def request(
        self, verb: str, arguments: dict[str, Any], descriptors: Sequence[int] = ()
    ) -> trio.socket.SocketType:
        """Send a request, and return the connection on which its replies come."""
        connection, theirs = trio.socket.socketpair()
        try:
            async with self._sending:
                with theirs:
                    attached = channel.attach([theirs.fileno(), *descriptors])
                    await self._control.sendmsg([b"!"], attached)
                    if self._acknowledges:
                        with trio.move_on_after(_STOP_SECONDS, shield=True):
                            await self._control.recv(1)
                await _send_all(connection, channel.frame((verb, arguments)))
        except BaseException as error:
            connection.close()
            theirs.close()
            if isinstance(error, OSError | trio.ClosedResourceError):
                raise lost() from error
            raise
        return connection

    async def listen(self, port: int) -> trio.SocketListener:
        """Listen on a port of the box's loopback, or with 0 on any."""
        sock, _ = await self._borrow_socket({"port": port})
        return trio.SocketListener(sock)

    async def connect(self, port: int) -> trio.socket.SocketType:
        """Connect to a port of the box's loopback."""
        sock, _ = await self._borrow_socket({"port": None})
        with contextlib.ExitStack() as unused:
            unused.enter_context(sock)
            await sock.connect(("127.0.0.1", port))
            unused.pop_all()
        return sock

    async def collect_rest(self, outputs: list[streams.Output]) -> None:
        """Read what an ended command left in its pipes.

        A background process may still write to one, so the supervisor goes on draining that.
        """
        still_open = [pipe.fileno() for pipe, sink in outputs if streams.collect_rest(pipe, sink)]
        if still_open:
            connection = await self.request("drain", {}, still_open)
            connection.close()

    async def _borrow_socket(self, how: dict[str, Any]) -> tuple[trio.socket.SocketType, int]:
        """A TCP socket in the box's network, with its own port."""
        with await self.request("socket", how) as connection:
            reply, ancillary, _, _ = await connection.recvmsg(1024, channel.ANCILLARY_SIZE)
        for descriptor in channel.detach(ancillary):
            return trio.socket.socket(fileno=descriptor), int(reply)
        if not reply:
            raise lost()
        raise SandboxError(
            f"cannot open port {how['port']} in the sandbox ({reply.decode(errors='replace')}): "
            "use a port from 1024 up"
        )

    async def close(self) -> str:
        """End every process of the box, and return the first process's complaint, if any."""
        with trio.CancelScope(shield=True):
            # A forked child of the engine may hold a copy of the socket, so closing is not enough.
            with contextlib.suppress(OSError):
                self._control.shutdown(socket.SHUT_RDWR)
            self._control.close()
            with trio.move_on_after(_STOP_SECONDS):
                await self._wait()
            if self._process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)
                await self._wait()
                self._complaint()
                # Carrying on would treat files as settled that something may still be writing.
                raise SandboxError(
                    f"a sandbox's processes did not end within {_STOP_SECONDS} s: "
                    "look for what is left of them, and for a stalled disk"
                )
        return self._complaint()

    def _complaint(self) -> str:
        stderr = self._process.stderr
        if stderr is None or stderr.closed:
            return ""
        with stderr:
            os.set_blocking(stderr.fileno(), False)
            return (stderr.read() or b"")[-2000:].decode(errors="replace").strip()

    async def _wait(self) -> None:
        if self._process.poll() is None:
            with contextlib.suppress(OSError, AttributeError):  # Where there is no pidfd.
                handle = os.pidfd_open(self._process.pid)
                try:
                    await trio.lowlevel.wait_readable(handle)
                finally:
                    os.close(handle)
        while self._process.poll() is None:  # noqa: ASYNC110
            await trio.sleep(0.005)


def lost() -> SandboxError:
    return SandboxError(
        "the sandbox ended while it was in use: something killed its supervisor, perhaps for "
        "want of memory. Try again"
    )


def _loader_variables() -> dict[str, str]:
    """All of the environment that the interpreter may need in order to start."""
    return {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}


async def _send_all(sock: trio.socket.SocketType, data: bytes) -> None:
    remaining = memoryview(data)
    while remaining:
        remaining = remaining[await sock.send(remaining) :]
