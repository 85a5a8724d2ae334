"""Each model's key: from a variable, or from a command that is run again when the key expires."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote_plus

import trio

from workers.errors import SetupError
from workers.gateway.secrets.masking import MIN_SECRET_LENGTH
from workers.models import Model

_COMMAND_SECONDS = 60
_MAX_OUTPUT = 64 * 1024
_ONE_LINE = re.compile(r"[ -~]+")
_SECRET_HEADER = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)
_SECRET_PARAMETER = re.compile(
    "auth|key|token|secret|password|credential|sig|^code$", re.IGNORECASE
)
_PUBLISHED_STAND_INS = frozenset({
    "lm-studio", "lmstudio",  # LM Studio
    "sk-no-key-required",  # llama.cpp and llamafile
    "token-abc123",  # vLLM
    "lemonade",  # Lemonade
    "not-needed",  # several
})  # fmt: skip


async def read_key(model: Model, environ: Mapping[str, str]) -> str | None:
    """Raises SetupError."""
    if model.key_command:
        return await _from_command(model, environ)
    if model.key_env is None:
        return None
    key = environ.get(model.key_env, "").strip()
    if _ONE_LINE.fullmatch(key):
        return key
    if key:
        state = "holds a line break or a character that is not ASCII"
    else:
        state = "is empty" if model.key_env in environ else "is not set"
    raise SetupError(
        f"model {model.label} needs a key, but {model.key_env} {state}; export it and run again",
        key="key_env",
    )


def could_be_key(value: str) -> bool:
    """Return whether a value given as a key is to be kept secret.

    A stand-in is not, since masking it would garble ordinary text: a short one such as "none", or
    one that a local server's docs give out.
    """
    return len(value) >= MIN_SECRET_LENGTH and value not in _PUBLISHED_STAND_INS


def keys_in_entry(model: Model) -> list[str]:
    """Return the keys that a model's entry spells out, in its headers or its base URL's query."""
    keys = [
        value.strip().removeprefix("Bearer ")
        for name, value in model.headers.items()
        if _SECRET_HEADER.search(name)
    ]
    for parameter in model.query.split("&"):
        name, _, value = parameter.partition("=")
        if _SECRET_PARAMETER.search(name):
            keys += [value, unquote_plus(value)]
    return keys


async def _from_command(model: Model, environ: Mapping[str, str]) -> str:
    """Nothing that it prints is ever shown, since any of it could be the key."""
    assert model.key_command is not None
    try:
        code, output = await _run(model.key_command.script, {**environ, **model.key_command.env})
    except trio.TooSlowError:
        fault = f"did not end within {_COMMAND_SECONDS}s"
    except OSError as error:
        fault = f"did not start ({error.strerror})"
    else:
        key = output.decode(errors="replace").strip()
        if code == 0 and len(output) <= _MAX_OUTPUT and _ONE_LINE.fullmatch(key):
            return key
        fault = f"exited with status {code}" if code else "did not print one line of ASCII"
    raise SetupError(
        f"the `key_command` of model {model.label} {fault}; run it by hand from the folder /, "
        "and see that it prints the key alone",
        key="key_command",
    )


async def _run(script: str, env: Mapping[str, str]) -> tuple[int, bytes]:
    # It is not sandboxed, so it must not start in a checkout that may be under review.
    process = await trio.lowlevel.open_process(
        ["/bin/sh", "-c", script],
        cwd="/",
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert process.stdout is not None
    output = bytearray()
    try:
        with trio.fail_after(_COMMAND_SECONDS):
            async with process.stdout:
                while len(output) <= _MAX_OUTPUT and (chunk := await process.stdout.receive_some()):
                    output += chunk
            return await process.wait(), bytes(output)
    except BaseException:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with trio.CancelScope(shield=True):
            await process.wait()
        raise
