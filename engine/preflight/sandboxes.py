"""The sandbox that a mission and the command line ask for."""

from collections.abc import Callable, Sequence

import attrs

from engine.journal.folder import cache_folder
from engine.text import listing
from engine.workspace.carry import Carried
from missions import SandboxSettings
from sandbox import Container, Sandbox, choose_sandbox


def image_of(settings: SandboxSettings, flag: str | None) -> str | None:
    """The image that commands run in, unless `--sandbox` names a kind that has none."""
    return settings.image if flag in (None, "auto", "container") else None


async def choose_for(settings: SandboxSettings, flag: str | None) -> Sandbox:
    image = image_of(settings, flag)
    container = Container(image, settings.container_args, cache_folder()) if image else None
    sandbox = await choose_sandbox(flag or settings.kind, container=container)
    if settings.image and not image:
        unused = (
            f"With --sandbox {flag}, commands run on this machine, and not in {settings.image}."
        )
        return attrs.evolve(sandbox, warnings=(*sandbox.warnings, unused))
    return sandbox


def fit_for(
    sandbox: Sandbox, carried: Sequence[Carried], warn: Callable[[str], None]
) -> list[Carried]:
    """Leave out of an image the packages that were installed for this machine."""
    left = [item.path for item in carried if item.is_dependencies and sandbox.image]
    if left:
        warn(
            f"Your own {listing(left)} will not be in the container. Have the mission or the "
            "image install what checks need."
        )
    return [item for item in carried if item.path not in left]
