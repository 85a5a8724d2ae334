"""pytest. It loads our plugin from PYTHONPATH. What is true of all Python is in `unittest.py`."""

import re
import shlex
from collections.abc import Mapping
from functools import partial
from pathlib import Path, PurePosixPath

from engine.runners import ini
from engine.runners.known.python_project import find_suite
from engine.runners.known.python_tests import imports_if_inert, new_tests
from engine.runners.known.unittest import PYTHON
from engine.runners.nearby import Nearby
from engine.runners.records import read_records
from engine.runners.runner import (
    PROBES,
    CheckCommand,
    Instrumentation,
    Invocation,
    ManifestPart,
    PathPatterns,
    Selection,
    Shim,
    TestRunner,
)
from engine.runners.sections import restore_toml

# As an entry point: unlike `-p`, that is no error for a pytest that cannot see it.
_METADATA = "python/engine_evidence-1.dist-info"
_PLUGIN: dict[str, Path | str] = {
    **{f"python/{file.name}": file for file in PROBES.glob("engine_evidence*.py")},
    f"{_METADATA}/METADATA": "Metadata-Version: 2.1\nName: engine-evidence\nVersion: 1\n",
    f"{_METADATA}/entry_points.txt": "[pytest11]\nengine_evidence = engine_evidence\n",
}

_TESTS = PathPatterns(r"test_[^/]*\.py", r"[^/]*_test\.py")
_LOAD_OPTION = "-p engine_evidence"
_PROGRAMS = ("python", "python3", "pytest", "py.test", "coverage")

# For a command that has replaced PYTHONPATH, or a pytest that loads no plugin by itself.
# With -I or -E, Python ignores that variable.
_SHIM = rf"""
[ -f "$probes/load-pytest-plugin" ] || return
export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}$probes/python"
case "$name $* " in
    py*" -"[IE]*" pytest "* | py*" -"?[IE]*" pytest "*) ;;
    py*test" "* | *" -m pytest "*) export PYTEST_ADDOPTS="${{PYTEST_ADDOPTS-}} {_LOAD_OPTION}" ;;
esac
"""

_LOSES_PATH = re.compile(r"PYTHONPATH|\bpy[\w.]* (?:-\w+ )*-[A-Za-z]*[IE]")
_STOPS_AUTOLOAD = re.compile(r"(?i)disable.plugin.autoload")
_CHOOSES_JUNIT = re.compile(r"no:junitxml|--junit-?xml")
_MAY_PREPEND_PATH = re.compile(r"\b(?:uv|poetry|pdm|pipenv) run ")
_SETTINGS_FILES = (
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("pyproject.toml", "setup.cfg", "tox.ini"),
)

_PYPROJECT_KEYS = (
    ("tool", "pytest"),
    ("project", "entry-points", "pytest11"),
    ("tool", "poetry", "plugins", "pytest11"),
)
_INI_OPTIONS = r"(tool:)?pytest .*|options\.entry_points pytest11"


def _instrument(check: CheckCommand) -> Instrumentation:
    """Get the plugin loaded by means that cannot make pytest fail, or change what it writes."""
    invocations = check.starts("pytest")
    if check.starts("unittest") and not invocations:
        return Instrumentation()  # A pytest that unittest's tests start is their subject.
    nearby = Nearby.read(check.script, check.cwd, _SETTINGS_FILES)
    settings = "\n".join([nearby.scripts, nearby.settings, *_own_variables(check.environment)])
    may_lose_path = _LOSES_PATH.search(nearby.scripts) is not None
    stops_autoload = _STOPS_AUTOLOAD.search(settings) is not None

    files, shims = dict(_PLUGIN), []
    if may_lose_path or stops_autoload:
        files["load-pytest-plugin"] = ""
        shims = [name for name in _PROGRAMS if check.has_program(name)]
        shims += [each.program for each in invocations if each.is_found_on_path]

    option = ""
    if stops_autoload and invocations and not may_lose_path:
        option = _LOAD_OPTION  # It is an error where the plugin cannot be imported.
    elif not _CHOOSES_JUNIT.search(settings):
        # For a pytest that misses the plugin. One that loads it drops this option.
        option = shlex.quote(f"--junitxml={check.fallback_report}")
    return Instrumentation(
        files=files,
        shims=shims,
        env={"ENGINE_EVIDENCE_OPTION": option},
        options={"PYTEST_ADDOPTS": option} if option else {},
        search_paths={"PYTHONPATH": "python"},
    )


def _own_variables(environment: Mapping[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in environment.items() if name.startswith("PYTEST_")]


def _must_report(invocation: Invocation) -> bool:
    """A command that replaces our variables is sure to report only by way of the shim."""
    if not _LOSES_PATH.search(invocation.script) and "PYTEST_ADDOPTS" not in invocation.script:
        return True
    ignores_path = re.search(r" -[A-Za-z]*[IE]", invocation.text)
    is_wrapped = _MAY_PREPEND_PATH.search(invocation.text)
    return invocation.reaches_shim() and not ignores_path and not is_wrapped


def _is_given(path: str, script: str) -> bool:
    """pytest runs nothing if a file that it is given is missing."""
    return path.endswith(".py") and PurePosixPath(path).name in script


RUNNER = TestRunner(
    name="pytest",
    command=rf"pytest|py\.test|(?:{PYTHON}|(?:{PYTHON} -m )?coverage run(?: -\S+)*) -m pytest",
    must_report=_must_report,
    mention="pytest",
    shim=Shim(
        programs=("python*", "pypy*", "pytest", "py.test", "coverage"),
        script=_SHIM,
        on_request=True,
        on_any_begin='PYTEST_ADDOPTS=${PYTEST_ADDOPTS%"$ENGINE_EVIDENCE_OPTION"}',
    ),
    instrument=_instrument,
    read=read_records,
    could_not_start=r"(?m)^E +fixture '\w+' not found$",
    tests=_TESTS,
    selection=Selection(
        files=_TESTS,
        new_tests=new_tests,
        imported_as="{stem}([^[:alnum:]_]|$)",
        modules=PathPatterns(r"[^/]*\.py"),
        imports_if_inert=imports_if_inert,
    ),
    configuration=PathPatterns(
        r"conftest\.py",
        r"\.?pytest\.(?:ini|toml)",
        # These can declare plugins.
        r"[^/]*\.dist-info/.+",
        r"[^/]*\.egg-info/entry_points\.txt",
        # Found on Python's path before the runner is.
        r"/(?:src/)?(?:pytest|_pytest|pluggy|iniconfig|xdist|engine_evidence\w*)(?:\.py|/.+\.py)",
    ),
    manifests=(
        ManifestPart(PathPatterns(r"pyproject\.toml"), partial(restore_toml, _PYPROJECT_KEYS)),
        ManifestPart(PathPatterns(r"setup\.cfg", r"tox\.ini"), partial(ini.restore, _INI_OPTIONS)),
    ),
    needs_file=_is_given,
    find_suite=find_suite,
)
