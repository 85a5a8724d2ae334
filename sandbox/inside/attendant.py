"""Stays on the host beside a container: starts its client, relays to it, and sees to its end.

It is a process of its own, so that it can still do the last once the engine has been killed.
"""

import _socket
import contextlib
import resource
import subprocess
import tempfile

from sandbox.inside.relay import Relay

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_END_SECONDS = 20
_MOST_DESCRIPTORS = 10240  # macOS starts a process with 256, and refuses more than this.


def attend(control: _socket.socket, settings: "dict[str, Any]") -> None:
    """Raise OSError with the client's own words if it fails."""
    with tempfile.TemporaryFile() as errors:
        pipe, env = subprocess.PIPE, settings["env"]
        client = subprocess.Popen(settings["run"], stdin=pipe, stdout=pipe, stderr=errors, env=env)
        assert client.stdin
        assert client.stdout
        try:
            _allow_descriptors()
            streams = client.stdout.fileno(), client.stdin.fileno()
            Relay(control, *streams, is_inside=False, first=settings["greeting"]).run()
        finally:
            _end(client, settings)
        if client.returncode:
            errors.seek(0)
            said = errors.read()[-1500:].decode(errors="replace").strip()
            raise OSError(said or f"{settings['run'][0]} exited with {client.returncode}")


def _end(client: "subprocess.Popen[bytes]", settings: "dict[str, Any]") -> None:
    """A container ends when its input does. Only the client's clean exit shows that it has."""
    try:
        client.communicate(timeout=_END_SECONDS)
    except subprocess.TimeoutExpired:
        client.kill()
    if client.wait():
        subprocess.run(settings["remove"], env=settings["env"], capture_output=True)


def _allow_descriptors() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _MOST_DESCRIPTORS)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
