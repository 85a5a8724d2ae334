"""What a mission's own arguments to `docker run` give a container."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

_HOST_PATH = re.compile(r"(?:^|^-v|=)(/[^:,]*)")
_UNSHARED = re.compile(r"(?:^|[:,])(?:ro|readonly|(?:ro|readonly)=(?:true|1)|type=tmpfs)(?:,|$)")


def networks_in(arguments: Sequence[str]) -> list[str]:
    return list(_values(arguments, "--network", "--net"))


def paths_in(arguments: Sequence[str]) -> list[Path]:
    """Every absolute path, since any may be that of a mount."""
    return [Path(path) for argument in arguments for path in _HOST_PATH.findall(argument)]


def writable_mounts_in(arguments: Sequence[str]) -> list[str]:
    """Those that outlast one container. A volume with no source does not."""
    volumes = [value for value in _values(arguments, "-v", "--volume") if ":" in value]
    mounts = [*volumes, *_values(arguments, "--mount", "--volumes-from")]
    return [mount for mount in mounts if not _UNSHARED.search(mount)]


def _values(arguments: Sequence[str], *flags: str) -> Iterator[str]:
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        flag, equals, value = argument.partition("=")
        if flag in flags:
            yield value if equals else following
        elif argument[:2] in flags:  # A short flag's value may follow it at once.
            yield argument[2:]
