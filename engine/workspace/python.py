"""Asks the Pythons that commands would use, inside the sandbox, where they find modules."""

import json
import os
import posixpath
import re
from collections.abc import Iterable, Sequence

import attrs

from engine.workspace.checkout import Checkout
from engine.workspace.policies import SandboxPolicies
from sandbox import POETRY_ENVIRONMENTS

# It looks as a program would that was not started from the project's folder.
_PROBE = """
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import importlib.util, json, os, pkgutil
def origin(name):
    try:
        return importlib.util.find_spec(name).origin
    except Exception:
        return None
root = sys.argv[1] + "/"
libraries = [f for f in sys.path if "-packages" in f or not (f + "/").startswith(root)]
modules = [module.name for module in pkgutil.iter_modules(libraries)]
print(json.dumps([sys.path, {name: origin(name) for name in sys.argv[2:]}, modules]))
"""
_START = 'exec "$(command -v "$0python" || command -v "$0python3")" -c "$@"'
_LIST_POETRYS = f'ls -d "$HOME"/{POETRY_ENVIRONMENTS}/*/bin/'
_BY_PATH = re.compile(r"[\w./+-]+/(?:python[\d.]*|pytest)(?![\w./-])")


@attrs.frozen
class Python:
    search_path: list[str]
    origins: dict[str, str | None]  # the file of each module that it was asked about
    modules: list[str]  # all of its standard library and its installed packages


async def ask_python(
    policies: SandboxPolicies, checkout: Checkout, commands: Iterable[str], names: Sequence[str]
) -> list[Python]:
    """The one on PATH, Poetry's, and those that the commands name by a path. There may be none."""
    folders = {posixpath.dirname(path) + "/" for c in commands for path in _BY_PATH.findall(c)}
    found = []
    async with policies.sandbox.open(policies.policy(checkout)) as box:
        listed = await box.run(["sh", "-c", _LIST_POETRYS])
        folders.update(os.fsdecode(listed.stdout).splitlines())
        for folder in ("", *sorted(folders)):
            argv = ["sh", "-c", _START, folder, _PROBE, str(box.root), *names]
            done = await box.run(argv, cwd=policies.mission.workdir, timeout=120)
            try:
                found.append(Python(*json.loads(done.stdout.splitlines()[-1])))
            except (ValueError, IndexError, TypeError):
                continue
    return found
