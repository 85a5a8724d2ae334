"""Tells "the tests could not run here" from "the tests fail", by what a check printed."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

import attrs

from engine.checks.run import CheckRun
from engine.preflight.declared import is_declared
from engine.text import one_line

_INSTALL = (
    "Install it with `dependencies.install` or `setup`. If it is installed outside the project, "
    "name that folder in `sandbox.read`."
)
_DOWNLOAD = (
    "A check has no network, so download them with `dependencies.install` or `setup`, or build "
    "the project once in your own shell."
)
_GENERATE = "Unless the goal is to add it, have `setup` install or make it, or name it in `carry`."
_MEND = "Unless the goal is to add that, mend the command or `workdir`."
_RUNNERS = ("pytest", "tox", "nox", "coverage", "mypy", "ruff", "flake8", "pylint", "black")
_TOOLS = (
    *("python", "python3", "uv", "poetry", "node", "npm", "npx", "pnpm", "yarn", "jest", "vitest"),
    *("mocha", "tsc", "eslint", "go", "cargo", "nextest", "clippy", "java", "mvn", "gradle"),
)

# Each has one group, for the name. A test that is skipped for want of a module matches none.
_PYTHON_RUNNER = r"(?m)^\S*python[\d.]*: No module named (\w+)$"
_PYTHON_MODULE = r"""(?:ModuleNotFound|Import)Error:.* No module named '?([\w.]+)"""
_NODE_PACKAGE = (
    r"""(?:Cannot find (?:module|package)|Failed to resolve import) """
    r"""['"]((?:@[\w.-]+/)?\w[\w./-]*)['"]"""
)
_PROGRAM = (
    r"(?m)^(?:/\S*/)?(?:ba|da)?sh: (?:(?:line )?\d+: )?([\w.+-]+): (?:command )?not found$",
    r"(?m)^make(?:\[\d+\])?: ([\w.+-]+): (?:No such file or directory|Command not found)$",
    r"(?m)^(?:Command not found: |error: Failed to spawn: `|error: no such command: `)([\w.+-]+)",
    r'(?m)^\s*(?:error|ERR_PNPM_\w+)\s+Command "([\w.+-]+)" not found',
)
_NOT_DOWNLOADED = (
    r"(?m)^(?!.*cannot find module providing)"  # Then no manifest declares it.
    r"(?:.*: module lookup disabled by GO.*|.*: Get \"https?://\S+\.(?:zip|mod|info)\".*"
    r"|error: (?:no matching package named|failed to (?:download|get) ).*"
    r"|\[ERROR\].*(?:Could not resolve dependencies|could not be resolved|in offline mode).*"
    r"|npm (?:error|ERR!) (?:network )?request to \S+ failed.*"
    r"|.*Error when performing the request to http.*|.*Couldn't find the node_modules state file.*"
    r"| *(?:error:|cause:|Caused by:|\u00d7) Failed to (?:fetch:|download) .*"
    r"|.*Could not resolve all (?:files|dependencies|artifacts) for configuration.*)$"
)
_WRONG_PATH = (
    r"(?:ERROR: file or directory not found: |Start directory is not importable: '"
    r"|can't open file '|pattern |sh: \d+: cannot open |No rule to make target '"
    r"""|Missing script: ")([^\s'":]+)(?:$|['"]|: lstat|: No such)"""
)
_NO_TESTS = r"(?im)^(?:=* ?no tests ran in|No tests? (?:files )?found|Error: No test files found)"


@attrs.frozen
class Obstacle:
    """Why a check's tests could not run."""

    text: str  # the cause and the remedy, to follow the check's name
    is_refused: bool  # under `strict_base`, since no worker is likely to mend it


NO_TEST_FOUND = Obstacle(f"finds no test on the base. {_MEND}", False)


def find_obstacle(run: CheckRun, files: Collection[str], packages: set[str]) -> Obstacle | None:
    """Explain a check that failed on a commit that has these files and declares these packages."""
    if run.failure and run.failure.code == "check_timeout":
        remedy = "Raise its `timeout`, or have it end by itself if it watches for changes."
        return Obstacle(f"{run.failure.reason} on the base. {remedy}", True)
    details = (test.detail for test in (run.tests or {}).values())
    output = "\n".join([run.output, *details])
    return (
        _missing_tool(run, output, packages)
        or _missing_module(output, files, packages)
        or _no_tests(run)
    )


def _missing_tool(run: CheckRun, output: str, packages: set[str]) -> Obstacle | None:
    if run.ran_tests:  # Then a test printed it, and the runner did not.
        return None
    for pattern in _PROGRAM:
        if found := re.search(pattern, output):
            # Any other may be a slip in a script of the project's, which is the fault to mend.
            is_a_tool = found[1] in (*_RUNNERS, *_TOOLS) or is_declared(found[1], packages)
            remedy = _INSTALL if is_a_tool else _GENERATE
            return Obstacle(f"cannot find `{found[1]}` on the base. {remedy}", is_a_tool)
    if found := re.search(_NOT_DOWNLOADED, output):
        said = one_line(found[0].strip())
        return Obstacle(f"lacks its dependencies on the base ({said}). {_DOWNLOAD}", True)
    return None


def _missing_module(output: str, files: Collection[str], packages: set[str]) -> Obstacle | None:
    runners = re.findall(_PYTHON_RUNNER, output)
    modules = [*runners, *re.findall(_PYTHON_MODULE, output), *re.findall(_NODE_PACKAGE, output)]
    if not modules:
        return None
    own = {PurePosixPath(part).stem for path in files for part in path.split("/")}
    for module in modules:
        is_a_runner = module in runners and module in _RUNNERS
        if is_a_runner or (module not in own and is_declared(module, packages)):
            return Obstacle(f"cannot import `{module}` on the base. {_INSTALL}", True)
    return Obstacle(f"cannot import `{modules[0]}` on the base. {_GENERATE}", False)


def _no_tests(run: CheckRun) -> Obstacle | None:
    if run.ran_tests:
        return None
    if found := re.search(_WRONG_PATH, run.output, re.MULTILINE):
        return Obstacle(f"names `{one_line(found[1])}`, which the base lacks. {_MEND}", False)
    if re.search(_NO_TESTS, run.output):
        return NO_TEST_FOUND
    return None
