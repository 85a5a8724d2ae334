"""Runners whose files the engine knows, but whose tests it can name only from JUnit XML.

Give one a module of its own when it gains a shim.
"""

import re
from functools import partial
from pathlib import Path

from engine.runners import ini
from engine.runners.known.npm import package_key
from engine.runners.project import text_of
from engine.runners.runner import ManifestPart, PathPatterns, Suite, TestRunner
from engine.runners.sections import Keys, restore_toml

_TOX_OPTIONS = r"testenv\S* (commands\w*|set_?env|ignore_\w+)"


def _pyproject_tool(*keys: str) -> ManifestPart:
    place: Keys = ("tool", *keys)
    return ManifestPart(PathPatterns(r"pyproject\.toml"), partial(restore_toml, [place]))


def _find_make_target(folder: Path) -> Suite | None:
    rules = "\n".join(text_of(folder / name) for name in ("GNUmakefile", "Makefile", "makefile"))
    targets = re.findall(r"(?m)^(\w+)\s*:(?!=)", rules)
    lints = tuple(f"make {name}" for name in ("lint", "typecheck") if name in targets)
    tests = [f"make {name}" for name in ("test", "check") if name in targets]
    return Suite(tests[0], lints=lints) if tests else None


RUNNERS = (
    # Python
    TestRunner(
        name="tox",
        mention="tox",
        configuration=PathPatterns(r"tox\.toml"),
        manifests=(
            _pyproject_tool("tox"),
            ManifestPart(
                PathPatterns(r"setup\.cfg", r"tox\.ini"), partial(ini.restore, _TOX_OPTIONS)
            ),
        ),
    ),
    TestRunner(name="nox", mention="nox", configuration=PathPatterns(r"noxfile\.py")),
    TestRunner(name="pdm", manifests=(_pyproject_tool("pdm", "scripts", "test"),)),
    TestRunner(name="poe", manifests=(_pyproject_tool("poe", "tasks", "test"),)),
    TestRunner(
        name="hatch", manifests=(_pyproject_tool("hatch", "envs", "default", "scripts", "test"),)
    ),
    # JavaScript
    TestRunner(name="tap", configuration=PathPatterns(r"\.taprc"), manifests=(package_key("tap"),)),
    TestRunner(
        name="playwright", configuration=PathPatterns(r"playwright(?:\.[\w-]+)*\.config\.\w+")
    ),
    TestRunner(name="karma", configuration=PathPatterns(r"karma\.conf\.\w+")),
    # Other languages
    TestRunner(
        name="rspec",
        mention="rspec",
        tests=PathPatterns(r"[^/]*_spec\.rb", r"/spec/.+\.rb"),
        configuration=PathPatterns(r"\.rspec"),
        code_suffixes=(".rb",),
    ),
    TestRunner(name="rake", mention="rake(?: run)? test", tests=PathPatterns(r"[^/]*_test\.rb")),
    TestRunner(
        name="phpunit",
        mention="phpunit",
        configuration=PathPatterns(r"phpunit\.xml(?:\.dist)?"),
        code_suffixes=(".php",),
    ),
    TestRunner(name="dotnet", mention="dotnet(?: run)? test"),
    TestRunner(
        name="mix",
        mention="mix(?: run)? test",
        tests=PathPatterns(r"[^/]*_test\.exs"),
        code_suffixes=(".exs",),
    ),
    TestRunner(name="dart", tests=PathPatterns(r"[^/]*_test\.dart")),
    TestRunner(name="ctest", mention="ctest", tests=PathPatterns(r"[^/]*_test\.(?:cc|cpp)")),
    TestRunner(
        name="make", mention="make(?: run)? test", find_suite=_find_make_target, is_last_resort=True
    ),
)
