"""`engine gateway`: serves a policy file on loopback, and follows its changes."""

import argparse
import json
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import attrs
import trio

from engine.cli.output import show
from engine.errors import Refusal
from missions import Caller, GatewayPolicy, MissionError, load_gateway_policy
from sandbox import open_nursery
from workers import Grant, Model, Receipt, Service, SetupError, open_service, resolve_model

_LOOK_EVERY = 0.2


def gateway(arguments: argparse.Namespace) -> int:
    return trio.run(_serve, arguments)


async def _serve(arguments: argparse.Namespace) -> int:
    """Until SIGINT or SIGTERM. Requests that it cuts short still get their receipts."""

    async def add_receipt(receipt: Receipt) -> None:
        line = json.dumps(attrs.asdict(receipt)).encode() + b"\n"
        try:
            if receipts.write(line) != len(line):
                raise OSError(0, "the disk is full")
        except OSError as error:  # nothing may go on without a receipt
            raise Refusal(f"cannot write to {arguments.receipts}: {error.strerror}") from None

    opening = open_service(
        os.environ, on_receipt=add_receipt, show_provider_errors=arguments.show_provider_errors
    )
    with ExitStack() as stack:
        signals = stack.enter_context(trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM))
        async with opening as service:
            policy = _PolicyFile(arguments.policy, service)
            await policy.apply()
            try:
                receipts = stack.enter_context(arguments.receipts.open("ab", buffering=0))
            except OSError as error:
                raise Refusal(f"cannot open {arguments.receipts}: {error.strerror}") from None
            socket = await _listen(arguments.port)
            show([f"http://127.0.0.1:{socket.socket.getsockname()[1]}"])
            show([f"The gateway is serving. Receipts go to {arguments.receipts}."], sys.stderr)
            async with open_nursery() as nursery:
                nursery.start_soon(service.serve, socket, policy.catch_up)
                nursery.start_soon(policy.follow)
                number = await anext(signals)
                nursery.cancel_scope.cancel()
    return 128 + number


async def _listen(port: int) -> trio.SocketListener:
    try:
        [socket] = await trio.open_tcp_listeners(port, host="127.0.0.1")
    except OSError as error:
        raise Refusal(
            f"cannot listen on port {port} ({error.strerror}); choose another with --port"
        ) from None
    return socket


class _PolicyFile:
    def __init__(self, path: Path, service: Service) -> None:
        self._path = path
        self._service = service
        self._stamps: dict[Path, object] = {}  # of the policy and its token files, when last read
        self._reading = trio.Lock()

    async def follow(self) -> None:
        while True:
            await trio.sleep(_LOOK_EVERY)
            await self.catch_up()

    async def catch_up(self) -> None:
        if not self._reading.locked() and not self._has_changed():
            return
        async with self._reading:
            if not self._has_changed():
                return
            try:
                await self.apply()
            except (MissionError, Refusal) as error:
                report = [*str(error).splitlines(), "The earlier policy stays in force."]
            else:
                report = [f"Read {self._path} again."]
            show(map(self._service.gateway.mask, report), sys.stderr)

    async def apply(self) -> None:
        """Raises MissionError or Refusal, and has then changed nothing."""
        self._stamps = {path: _stamp(path) for path in (self._path, *self._stamps)}
        policy = load_gateway_policy(self._path)
        files = (caller.token_file for caller in policy.callers.values())
        self._stamps |= {path: _stamp(path) for path in files if path}
        settings = policy.gateway
        try:
            await self._service.set_policy(
                [_grant(name, caller, policy) for name, caller in policy.callers.items()],
                secrets=[os.environ[name] for name in settings.mask if name in os.environ],
                patterns=settings.patterns,
                mode=settings.mode,
                compress=settings.compress,
            )
        except SetupError as error:
            raise Refusal(f"{self._path}: {error}") from None

    def _has_changed(self) -> bool:
        return any(_stamp(path) != stamp for path, stamp in self._stamps.items())


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _grant(name: str, caller: Caller, policy: GatewayPolicy) -> Grant:
    labels = policy.models if caller.models is None else caller.models
    return Grant(
        name=name,
        token=_token(name, caller).strip(),
        models=tuple(_model(label, policy) for label in labels),
        max_cost=caller.max_cost,
        context_budget=caller.context_budget,
    )


def _token(name: str, caller: Caller) -> str:
    if caller.token_file:
        try:
            return caller.token_file.read_text(errors="replace")
        except OSError as error:
            fault = f"cannot read {caller.token_file} ({error.strerror})"
    elif token := os.environ.get(caller.token_env or ""):
        return token
    else:
        fault = f"{caller.token_env} is not set"
    raise SetupError(f"the caller {name} has no token: {fault}")


def _model(label: str, policy: GatewayPolicy) -> Model:
    entry = policy.models.get(label)
    given = entry and {k: v for k, v in attrs.asdict(entry).items() if v not in (None, {})}
    model = resolve_model(label, os.environ, given or None)
    if model.api == "embedded":
        raise SetupError(f"model {label} is `embedded`, which only a run can serve")
    return model
