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

from sandbox.inside import channel
from sandbox.launch import SupervisorLaunch
from sandbox.policy import Policy, SandboxError

_START_SECONDS = 60
_STOP_SECONDS = 60
_BOOTSTRAP = """\
import marshal,posix,sys
fd,size=map(int,sys.argv[1:]);data=b""
while len(data)<size:data+=posix.read(fd,size-len(data)) or sys.exit()
sys.modules["sandbox.inside"]=package=type(sys)("inside")
for name,code in marshal.loads(data):
 module=sys.modules["sandbox.inside."+name]=vars(package)[name]=type(sys)(name)
 exec(code,vars(module))
module.main(fd)"""


@functools.cache
def _bytecode(extra_modules: tuple[str, ...]) -> bytes:
    modules = []
    for name in ("channel", "processes", *extra_modules, "supervisor", "main"):
        spec: Any = importlib.util.find_spec(f"sandbox.inside.{name}")
        modules.append((name, spec.loader.get_code(spec.name)))
    return marshal.dumps(modules)


class SupervisorClient:
    def __init__(self, launch: SupervisorLaunch, policy: Policy) -> None:
        code = _bytecode(launch.modules)
        limits = {"memory": policy.memory, "processes": policy.processes}
        # The low bits of a mark count the box's commands.
        mark = (1 << 36 | int.from_bytes(os.urandom(4))) << 24
        self._greeting = code + channel.frame({**launch.settings, **limits, "mark": mark})
        self._sending = trio.Lock()
        with contextlib.ExitStack() as theirs:
            for descriptor in launch.descriptors:
                theirs.callback(os.close, descriptor)
            ours, control = socket.socketpair()
            theirs.enter_context(control)
            self._control = trio.socket.from_stdlib_socket(ours)
            arguments = ["-I", "-S", "-B", "-c", _BOOTSTRAP, str(control.fileno()), str(len(code))]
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
                await _send_all(connection, channel.frame((verb, arguments)))
        except BaseException as error:
            connection.close()
            theirs.close()
            if isinstance(error, OSError | trio.ClosedResourceError):
                raise lost() from error
            raise
        return connection

    async def borrow_socket(self, port: int | None) -> trio.socket.SocketType:
        """A TCP socket in the box's network. Given a port, or 0 for any, it listens there."""
        with await self.request("socket", {"port": port}) as connection:
            reply, ancillary, _, _ = await connection.recvmsg(1024, channel.ANCILLARY_SIZE)
        for descriptor in channel.detach(ancillary):
            return trio.socket.socket(fileno=descriptor)
        if not reply:
            raise lost()
        raise SandboxError(
            f"cannot open port {port} in the sandbox ({reply.decode(errors='replace')}): "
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
