"""Making sure that Python checks import the commit under test, and not an installed copy."""

import posixpath
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

import attrs

from engine.checks.bound import BoundCheck, setup_for
from engine.checks.result import variant
from engine.checks.runner import CheckRunner
from engine.runners import is_runner_config, is_test_path
from engine.workspace.carry import is_in_dependencies
from engine.workspace.checkout import Checkout
from engine.workspace.python import ask_python
from engine.workspace.store import Store
from engine.workspace.workspace import Workspace
from missions import Mission, MissionError

_CANARY = "the-checkout-was-imported"
_RUNS_TESTS = re.compile(r"\b(?:pytest|unittest|tox|nox)\b")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_NOT_THE_PRODUCT = ("setup", "__init__", "docs", "examples", "scripts", *sys.stdlib_module_names)


@attrs.frozen
class Module:
    """A top-level module or package of the project."""

    name: str
    file: str
    folder: str  # the one to import it from


async def find_installed(
    mission: Mission, workspace: Workspace, base: str, checkout: Checkout
) -> dict[Module, str]:
    """Return the project's own modules that Python finds elsewhere, each with that place.

    An editable install outside the project still leads to the user's tree where the sandbox has
    no mounts. From here on, PYTHONPATH leads those imports to each checkout.
    """
    policies = workspace.policies
    files = list(await workspace.store.files(base))
    modules = {module.name: module for module in _own_modules(files, mission.workdir)}
    top, root = policies.top, policies.root(checkout)
    if not modules and (root == top or not any(file.endswith(".py") for file in files)):
        return {}
    checks = [*mission.checks, *(check for task in mission.tasks for check in task.checks)]
    commands = [check.run.text for check in checks]
    installed, redirected = {}, []
    for python in await ask_python(policies, checkout, commands, list(modules)):
        for entry in map(Path, python.search_path if root != top else ()):
            in_users_tree = entry.is_relative_to(top) and not entry.is_relative_to(root)
            if in_users_tree and (checkout.folder / entry.relative_to(top)).is_dir():
                redirected.append(str(entry.relative_to(top)))
        for name, origin in python.origins.items():
            module = modules[name]
            if origin is None or Path(origin) == root / module.file:
                continue
            if Path(origin) == top / module.file:
                redirected.append(module.folder)
            else:
                installed[module] = origin
    policies.extend_python_path(path for path in redirected if not is_in_dependencies(path))
    return installed


async def ensure_checks_import_the_commit(
    installed: Mapping[Module, str],
    bound_checks: Sequence[BoundCheck],
    mission: Mission,
    workspace: Workspace,
    runner: CheckRunner,
    base: str,
) -> None:
    """Break each such module on purpose. Tests that do not notice would pass any change to it."""
    if not installed:
        return
    before = {bound: await runner.run(bound, base, may_be_cached=True) for bound in bound_checks}
    testing = [
        bound for bound, run in before.items() if run.ran_tests and _may_be_python(bound, run.ran)
    ]
    testing = testing or [
        bound for bound in bound_checks if _RUNS_TESTS.search(bound.check.run.text)
    ]
    for module, origin in installed.items():
        if await _checks_notice(module, testing, workspace.store, runner, base):
            continue
        if any(before[bound].ran_tests or before[bound].exit_code == 0 for bound in testing):
            message = (
                f"the checks do not import {module.file}: Python finds an installed copy at "
                f"{origin}, so a wrong change could pass. Install the project as editable "
                "(pip install -e .), or install it in `setup`"
            )
            raise MissionError([mission.fault(("checks",), message)])
        # There is no test yet that could tell, so the checkout is put first.
        if not await _is_installed_by_setup(module, mission, workspace, base):
            workspace.policies.extend_python_path([module.folder])


def _may_be_python(bound: BoundCheck, tests: set[str]) -> bool:
    return bound.check.junit is not None or any(".py" in name for name in tests)


async def _checks_notice(
    module: Module, bound_checks: Sequence[BoundCheck], store: Store, runner: CheckRunner, base: str
) -> bool:
    """Return whether any check comes out otherwise once the module cannot be imported."""
    broken = await store.write(f"raise RuntimeError('{_CANARY}')\n".encode())
    canary = await variant(store, base, {module.file: broken})
    for bound in bound_checks:
        run, usual = await runner.run(bound, canary), await runner.run(bound, base)
        if run.failed - usual.failed or run.ran != usual.ran:
            return True
        if not usual.ran_tests and (_CANARY in run.output or run.exit_code != usual.exit_code):
            return True
        if any(_CANARY in test.detail for test in (run.tests or {}).values()):
            return True
    return False


async def _is_installed_by_setup(
    module: Module, mission: Mission, workspace: Workspace, base: str
) -> bool:
    """Whether the installed copy is one that only `setup` brings, and so each commit's own."""
    if mission.setup is None:
        return False
    async with workspace.checkout(base, setup_for(mission)[:-1]) as checkout:
        found = await ask_python(workspace.policies, checkout, (), [module.name])
    return not any(python.origins[module.name] for python in found)


def _own_modules(files: Sequence[str], workdir: str) -> Iterator[Module]:
    """Those of the project in `workdir`, and of each project below it."""
    inside = [PurePosixPath(file) for file in files if PurePosixPath(file).is_relative_to(workdir)]
    inside = [f for f in inside if not is_test_path(str(f)) and not is_runner_config(str(f))]
    projects = {workdir} | {str(file.parent) for file in inside if file.name in _PROJECT_FILES}
    layouts = {posixpath.normpath(f"{p}/{f}") for p in projects for f in ("src", "lib", "python")}
    packages = {file.parent for file in inside if file.name == "__init__.py"}
    for file in (file for file in inside if file.suffix == ".py"):
        module = file.parent if file.stem == "__init__" else file.with_suffix("")
        folder, name = module.parent, module.name
        if str(folder.parent) in layouts and folder not in packages and file.stem == "__init__":
            folder, name = folder.parent, f"{folder.name}.{name}"  # in a namespace package
        if str(folder) in projects | layouts and name not in _NOT_THE_PRODUCT:
            yield Module(name, str(file), str(folder))
