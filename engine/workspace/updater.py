"""Runs `dependencies.update` in a worker's checkout, when a program in its sandbox asks.

The command gets a sandbox of its own, so that the worker's never has the network or credentials.
The program asks through a port, since every kind of sandbox can reach one.
"""

import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import attrs
import trio

from engine.errors import MACHINE_FAULTS
from engine.text import duration
from engine.workspace.checkout import Checkout
from engine.workspace.policies import SandboxPolicies
from engine.workspace.setup_commands import SETUP_TIMEOUT, run_setup_command
from missions import Command
from sandbox import Box, Policy, open_helpers
from workers import UPDATE_PROGRAM

# Without its number a mask is no placeholder, which the gate would refuse in a saved log.
_REFERENCE = re.compile(r"(\[masked:[\w-]+):[0-9a-f]+\]")
# It sends the token. The answer is one byte, the exit code, and then the output.
_PROGRAM = """#!/bin/sh
if [ $# -gt 0 ]; then
    echo "${{0##*/}} takes no arguments. Edit the manifest, and then run it." >&2
    exit 2
fi
# The first python3 on PATH may be the project's, which the update can replace.
python=$(command -pv python3) || python=python3
exec "$python" -I -S -c '
import socket, sys
with socket.create_connection(("127.0.0.1", {port})) as engine:
    engine.sendall(b"{token}")
    answer = engine.makefile("rb").read()
sys.stdout.buffer.write(answer[1:])
sys.exit(answer[0] if answer else "the engine gave no answer")
'
"""


class Updater:
    """Serves one session."""

    def __init__(self, command: Command, policies: SandboxPolicies, checkout: Checkout) -> None:
        self._command, self._policies, self._checkout = command, policies, checkout
        self._folder = checkout.place / "programs"
        self._token = secrets.token_hex(16).encode()  # the port may be open to the whole machine
        self._one_at_a_time = trio.Lock()

    def on_path(self, policy: Policy) -> Policy:
        """Return the worker's policy, with the program on its PATH."""
        self._folder.mkdir(exist_ok=True)
        return attrs.evolve(
            policy, read=(*policy.read, self._folder), path=(self._folder, *policy.path)
        )

    @asynccontextmanager
    async def serving(self, box: Box) -> AsyncIterator[None]:
        """Answer the program for the length of the block. An update under way ends with it."""
        listener = await box.listen()
        port = listener.socket.getsockname()[1]
        program = self._folder / UPDATE_PROGRAM
        program.write_text(_PROGRAM.format(port=port, token=self._token.decode()))
        program.chmod(0o755)
        async with open_helpers() as helpers:
            helpers.start_soon(self._accept, listener, helpers)
            yield

    async def _accept(self, listener: trio.SocketListener, helpers: trio.Nursery) -> None:
        with suppress(trio.ClosedResourceError, OSError):
            while True:
                helpers.start_soon(self._answer, await listener.accept())

    async def _answer(self, stream: trio.SocketStream) -> None:
        with suppress(trio.BrokenResourceError):
            async with stream:
                if await self._has_token(stream):
                    async with self._one_at_a_time:
                        exit_code, output = await self._update()
                    masked = _REFERENCE.sub(r"\1]", self._policies.cutter.mask(output))
                    await stream.send_all(bytes([exit_code]) + masked.encode(errors="replace"))

    async def _has_token(self, stream: trio.SocketStream) -> bool:
        sent = b""
        while missing := len(self._token) - len(sent):
            if not (data := await stream.receive_some(missing)):
                return False
            sent += data
        return secrets.compare_digest(sent, self._token)

    async def _update(self) -> tuple[int, str]:
        policies = self._policies
        try:
            async with policies.sandbox.open(policies.setup_policy(self._checkout)) as box:
                done = await run_setup_command(policies, box, self._command)
        except MACHINE_FAULTS as error:  # the worker may have caused it, and may mend it
            return 1, f"`{self._command.text}` could not be started: {error}\n"
        late = f"\n[stopped after {duration(SETUP_TIMEOUT)}]\n" if done.timed_out else ""
        return done.exit_code, done.stdout.decode(errors="replace") + late
