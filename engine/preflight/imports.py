"""Making sure that Python checks import the commit under test, and not an installed copy."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from engine.gate.evidence import is_runner_config, is_test_path
from engine.gate.subject import Duty
from engine.run.site import Site
from engine.workspace.checkout import Checkout
from missions import MissionError

# Finds each name as a program would that was not started from the project's folder.
_PROBE = """
import importlib.util, json, sys
del sys.path[0]
def origin(name):
    try:
        return importlib.util.find_spec(name).origin
    except Exception:
        return None
print(json.dumps([sys.path, {name: origin(name) for name in sys.argv[1:]}]))
"""
_CANARY = "the-checkout-was-imported"
_RUNS_PYTHON = re.compile(r"python|pytest|\btox\b|\bnox\b")


async def find_installed(site: Site, checkout: Checkout) -> dict[str, str]:
    """The project's own modules that Python finds elsewhere: that place, by their file here.

    An editable install outside the project still leads to the user's tree where the sandbox has
    no mounts. From here on, PYTHONPATH leads those imports to each checkout.
    """
    confinement, workdir = site.workspace.confinement, site.mission.workdir
    modules = _own_modules(list(await site.store.files(site.base)), workdir)
    if not modules or (not site.mission.checks and not site.mission.tasks):
        return {}
    async with confinement.sandbox.open(confinement.policy(checkout)) as box:
        command = 'exec "$(command -v python || command -v python3)" "$@"'
        done = await box.run(["sh", "-c", command, "sh", "-c", _PROBE, *modules], timeout=60)
    try:
        search, origins = json.loads(done.stdout.splitlines()[-1])
    except (ValueError, IndexError):
        return {}  # there is no Python
    top, root = confinement.top, confinement.root(checkout)
    installed, redirected = {}, []
    for name, origin in origins.items():
        file = PurePosixPath(modules[name])
        folder = file.parent.parent if file.stem == "__init__" else file.parent
        if root != top and (origin == str(top / file) or str(top / folder) in search):
            redirected.append(str(folder))
        elif origin and Path(origin) != root / file and "-packages" in origin:
            installed[str(file)] = origin
    confinement.python_path = tuple(dict.fromkeys(redirected))
    return installed


async def ensure_checks_import_the_commit(
    site: Site, duties: Sequence[Duty], installed: Mapping[str, str]
) -> None:
    """Break each such module on purpose. Checks that do not notice would pass any change to it."""
    if not installed:
        return
    store = site.store
    before = {duty: await site.checker.runner.run(duty, site.base) for duty in duties}
    testing = [d for d, run in before.items() if run.tests or _RUNS_PYTHON.search(d.check.run.text)]
    broken = await store.write(f"raise RuntimeError('{_CANARY}')\n".encode())
    for file, origin in installed.items() if testing else ():
        tree = await store.edit(await store.tree_of(site.base), {file: broken})
        canary = await store.commit(tree, site.base, "A module that cannot be imported")
        for duty in testing:
            run, usual = await site.checker.runner.run(duty, canary), before[duty]
            if _CANARY in run.output or run.exit_code != usual.exit_code:
                break
        else:
            message = (
                f"the checks do not import {file}: Python finds an installed copy at {origin}, so "
                "a wrong change could pass. Install the project as editable (pip install -e .), "
                "or install it in `setup`"
            )
            raise MissionError([site.mission.fault(("checks",), message)])


def _own_modules(files: Sequence[str], workdir: str) -> dict[str, str]:
    """The project's top-level modules and packages: each one's file, by its name."""
    inside = "" if workdir == "." else re.escape(workdir) + "/"
    pattern = re.compile(rf"{inside}(?:src/|lib/|python/)?(\w+)(?:/__init__)?\.py")
    return {
        found[1]: file
        for file in files
        if (found := pattern.fullmatch(file))
        if found[1] not in ("setup", "__init__", "docs", "examples", "scripts")
        if not is_test_path(file) and not is_runner_config(file)
    }
