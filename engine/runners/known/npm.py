"""The `test` script of a package.json, which npm, pnpm, Yarn or Bun runs. It starts a runner."""

import json
import re
from functools import partial
from pathlib import Path

from engine.runners import ini
from engine.runners.project import text_of
from engine.runners.runner import ManifestPart, PathPatterns, Suite, TestRunner
from engine.runners.sections import restore_json, value_at

_PACKAGE_JSON = PathPatterns(r"package\.json")
_NPMRC_OPTIONS = r" (script.shell|node.options|ignore.scripts|if.present|workspaces?)(\[\])?"
_LOCKS = {
    "pnpm-lock.yaml": ("pnpm", "pnpm install --frozen-lockfile"),
    "yarn.lock": ("yarn", "yarn install --frozen-lockfile"),
    "bun.lock": ("bun", "bun install --frozen-lockfile"),
    "package-lock.json": ("npm", "npm ci"),
}


def package_key(key: str) -> ManifestPart:
    """Return the part of a package.json that is under a runner's own key."""
    return ManifestPart(_PACKAGE_JSON, partial(restore_json, [(key,)]))


def _restore_scripts(base_text: str, new_text: str) -> str:
    scripts = value_at(json.loads(base_text or "{}"), "scripts")
    places = [("scripts", name) for name in _test_scripts(scripts)]
    return restore_json(places, base_text, new_text)


def _test_scripts(scripts: object) -> list[str]:
    """Return the base's test scripts, those that they call, and the hooks around them all.

    A first test script displaces nothing, and the build is the project's own.
    """
    if not isinstance(scripts, dict):
        return []
    names = [
        name
        for name, text in scripts.items()
        if re.fullmatch(r"test([:._-].*)?", name) and "no test specified" not in str(text)
    ]
    for name in names:  # It grows as we go.
        text = str(scripts.get(name, ""))
        called = re.findall(r"[\w:.-]+", text) if re.search(r"npm|yarn|run", text) else []
        related = [word for word in called if word in scripts and not word.startswith("build")]
        if name in scripts:
            related += [f"pre{name}", f"post{name}"]
        names += [each for each in dict.fromkeys(related) if each not in names]
    return names


def _find_suite(folder: Path) -> Suite | None:
    try:
        manifest = json.loads(text_of(folder / "package.json"))
    except ValueError:
        return None
    script = value_at(manifest, "scripts", "test")
    if not isinstance(script, str) or "no test specified" in script:
        return None
    locks = (tools for name, tools in _LOCKS.items() if (folder / name).exists())
    manager, install = next(locks, ("npm", "npm install --no-package-lock"))
    needs_packages = any(map(manifest.get, ("dependencies", "devDependencies", "workspaces")))
    needs_packages = needs_packages or (folder / "pnpm-workspace.yaml").exists()
    installed = (folder / "node_modules").is_dir()  # each checkout gets a copy
    test = "bun run test" if manager == "bun" else f"{manager} test"
    return Suite(test, install if needs_packages and not installed else None)


RUNNER = TestRunner(
    name="npm",
    mention=r"(?:npm|yarn|pnpm|bun|deno)(?: run)? test",
    configuration=PathPatterns(r"node_modules/\.bin/.+"),
    manifests=(
        ManifestPart(_PACKAGE_JSON, _restore_scripts),
        ManifestPart(
            PathPatterns(r"\.npmrc"), partial(ini.restore, _NPMRC_OPTIONS, indent_continues=False)
        ),
    ),
    find_suite=_find_suite,
)
