"""How a JavaScript project is installed, tested and linted, as far as its files tell."""

import json
import re
from pathlib import Path
from typing import Any

import attrs

from engine.runners.project import text_of
from engine.runners.runner import Suite
from engine.runners.sections import value_at
from sandbox import ECOSYSTEMS, Install

_MANAGERS = {
    name: install
    for name in ("pnpm", "yarn", "bun", "npm")
    if (install := ECOSYSTEMS[name].install)
}
_RUN_BY_INSTALL = ("preinstall", "install", "postinstall", "prepublish", "prepare")
_NPM_SCRIPTS = "npm rebuild && npm run prepare --if-present"
# Of each row, the first that the project has.
_LINT_SCRIPTS = (("lint",), ("typecheck", "type-check", "check-types", "check:types", "test:types"))
_DOES_MORE_THAN_CHECK = re.compile(r"--(?:fix|write|watch)\b")


def find_suite(folder: Path) -> Suite | None:
    try:
        manifest = json.loads(text_of(folder / "package.json"))
    except ValueError:
        return None
    script = value_at(manifest, "scripts", "test")
    if not isinstance(script, str) or "no test specified" in script:
        return None
    declared = str(manifest.get("packageManager")).partition("@")[0]
    used = [name for name, install in _MANAGERS.items() if install.is_used_in(folder)]
    manager = declared if declared in _MANAGERS else next(iter(used), "npm")
    test = "bun run test" if manager == "bun" else f"{manager} test"
    lints = tuple(f"{manager} run {name}" for name in _lint_scripts(manifest["scripts"]))
    setup, install = _installing(folder, manifest, manager)
    return Suite(test, setup, install, lints)


def _installing(
    folder: Path, manifest: dict[str, Any], manager: str
) -> tuple[str | None, Install | None]:
    """Return `setup`, and the dependencies."""
    install = _MANAGERS[manager]
    has_members = manifest.get("workspaces") or "packages" in text_of(
        folder / "pnpm-workspace.yaml"
    )
    packages = [manifest.get("dependencies"), manifest.get("devDependencies")]
    is_locked = install.is_used_in(folder)
    if not is_locked:
        is_carried = (folder / "node_modules").is_dir()
        if is_carried or not (has_members or any(packages)):
            return None, None
        unlocked = "npm install --no-package-lock" if manager == "npm" else f"{manager} install"
        install = attrs.evolve(install, command=unlocked, update=unlocked)
    no_scripts = "--ignore-scripts"
    if manager == "yarn" and "__metadata:" in text_of(folder / "yarn.lock"):  # Yarn 2 or later
        install = attrs.evolve(install, command="yarn install --immutable")
        no_scripts = "--mode=skip-build"
    if re.search(r'": "(?:file|link|portal):', json.dumps(packages)):
        return install.command, None
    # Scripts need the project's own files, so `setup` runs them.
    if has_members or any(name in manifest["scripts"] for name in _RUN_BY_INSTALL):
        scripts = _NPM_SCRIPTS if manager == "npm" else install.command
        return scripts, attrs.evolve(install, command=f"{install.command} {no_scripts}")
    return None, install


def _lint_scripts(scripts: dict[str, Any]) -> list[str]:
    """Return those that only check, and that the test script does not run itself."""
    testing = " ".join(str(scripts.get(name)) for name in ("pretest", "test", "posttest"))
    found = [next((name for name in row if name in scripts), "") for row in _LINT_SCRIPTS]
    return [
        name
        for name in filter(None, found)
        if name not in testing and not _DOES_MORE_THAN_CHECK.search(str(scripts[name]))
    ]
