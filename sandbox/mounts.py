"""What holds for the mounts of every kind that has them."""

import functools
import os
import pwd
from collections.abc import Iterable, Mapping

from sandbox.launch import NOBODY
from sandbox.paths import lineage, real, within
from sandbox.policy import Policy, SandboxError
from sandbox.view import View

HOME = "/run/sandbox/home"


def root_of(policy: Policy) -> str:
    """Where the workspace is seen."""
    return real(policy.appears_at or policy.workspace)


def innermost(path: str, places: Mapping[str, object]) -> str | None:
    """The place of the mount that a path lies in."""
    return next((folder for folder in lineage(path) if folder in places), None)


def to_cover(view: View, sources: Mapping[str, str | None]) -> dict[str, bool]:
    """Each place where a mount would show a hidden path, and whether that is a folder.

    `sources` has the host folder that shows through at each mount's place, if one does.
    """
    found: dict[str, bool] = {}
    places = dict(sources)
    for hidden in sorted(set(view.hidden), key=len):
        for place, source in sources.items():
            if source is None or not within(hidden, source):
                continue
            at = os.path.normpath(f"{place}/{os.path.relpath(hidden, source)}")
            if innermost(at, places) == place and place not in found:
                found[at] = os.path.isdir(hidden)  # noqa: PTH112
                places[at] = None
    return found


def refuse_linked_mount_points(places: Iterable[str], view: View, root: str) -> None:
    """Mount points are made with the host in reach, and a link could lead there."""
    for place in places:
        if place != root and within(place, root):
            point = view.workspace + place.removeprefix(root)
            if real(point) != point:
                raise SandboxError(
                    f"cannot mount at {os.path.relpath(place, root)}, because a symbolic link "
                    "in the workspace is in the way: remove the link"
                )


@functools.cache
def passwd(uid: int, gid: int) -> bytes:
    """One entry that fits the box, also for a user whom only a directory service knows."""
    try:
        name = "nobody" if uid == NOBODY else pwd.getpwuid(uid).pw_name
    except KeyError:
        name = "user"
    root = "root:x:0:0::/root:/bin/sh\n" if uid else ""
    return os.fsencode(f"{root}{name}:x:{uid}:{gid}::{HOME}:/bin/sh\n")
