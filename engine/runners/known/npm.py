"""The `test` script of a package.json, which npm, pnpm, Yarn or Bun runs. It starts a runner."""

import json
import re
from functools import partial

from engine.runners import ini
from engine.runners.known.node_project import find_suite
from engine.runners.runner import ManifestPart, PathPatterns, TestRunner
from engine.runners.sections import restore_json, value_at

_PACKAGE_JSON = PathPatterns(r"package\.json")
_NPMRC_OPTIONS = r" (script.shell|node.options|ignore.scripts|if.present|workspaces?)(\[\])?"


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
    find_suite=find_suite,
)
