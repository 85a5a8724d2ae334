"""pytest. It loads our plugin from PYTHONPATH. What is true of all Python is in `unittest.py`."""

import re
import shlex
from functools import partial
from pathlib import Path, PurePosixPath

from engine.runners import ini
from engine.runners.known.python_project import find_suite
from engine.runners.known.unittest import PYTHON
from engine.runners.records import read_records
from engine.runners.runner import (
    PROBES,
    CheckCommand,
    Instrumentation,
    Invocation,
    ManifestPart,
    PathPatterns,
    Shim,
    TestRunner,
)
from engine.runners.sections import restore_toml

# As an entry point: unlike `-p`, that is no error for a pytest that cannot see it.
_METADATA = "python/engine_evidence-1.dist-info"
_PLUGIN: dict[str, Path | str] = {
    "python/engine_evidence.py": PROBES / "engine_evidence.py",
    f"{_METADATA}/METADATA": "Metadata-Version: 2.1\nName: engine-evidence\nVersion: 1\n",
    f"{_METADATA}/entry_points.txt": "[pytest11]\nengine_evidence = engine_evidence\n",
}

# For a command that has replaced PYTHONPATH.
_SHIM = r"""
[ -d "$probes/python" ] || return
export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$probes/python"
"""

_PYPROJECT_KEYS = (
    ("tool", "pytest"),
    ("project", "entry-points", "pytest11"),
    ("tool", "poetry", "plugins", "pytest11"),
)
_INI_OPTIONS = r"(tool:)?pytest .*|options\.entry_points pytest11"


def _instrument(check: CheckCommand) -> Instrumentation:
    invocations = check.starts("pytest")
    if check.starts("unittest") and not invocations:
        return Instrumentation()  # A pytest that unittest's tests start is their subject.
    shims = []
    if "PYTHONPATH=" in check.script:
        shims = [each.program for each in invocations if each.is_found_on_path]
    env, options = {}, {}
    if "no:junitxml" not in check.script:
        # For a pytest that misses the plugin. One that loads it drops this option.
        option = shlex.quote(f"--junitxml={check.fallback_report}")
        env["ENGINE_EVIDENCE_OPTION"] = option
        options["PYTEST_ADDOPTS"] = option
    return Instrumentation(
        files=_PLUGIN, shims=shims, env=env, options=options, search_paths={"PYTHONPATH": "python"}
    )


def _must_report(invocation: Invocation) -> bool:
    may_miss_plugin = re.search(r"(?i)PYTHONPATH|PLUGIN.AUTOLOAD", invocation.script)
    may_miss_fallback = re.search(r"junit-?xml|PYTEST_ADDOPTS", invocation.script)
    return not (may_miss_plugin and may_miss_fallback)


def _is_given(path: str, script: str) -> bool:
    """pytest runs nothing if a file that it is given is missing."""
    return path.endswith(".py") and PurePosixPath(path).name in script


RUNNER = TestRunner(
    name="pytest",
    command=rf"pytest|py\.test|(?:{PYTHON}|(?:{PYTHON} -m )?coverage run(?: -\S+)*) -m pytest",
    must_report=_must_report,
    shim=Shim(
        programs=("python*", "pypy*", "pytest", "py.test", "coverage"),
        script=_SHIM,
        on_request=True,
        on_any_begin='PYTEST_ADDOPTS=${PYTEST_ADDOPTS%"$ENGINE_EVIDENCE_OPTION"}',
    ),
    instrument=_instrument,
    read=read_records,
    could_not_start=r"(?m)^E +fixture '\w+' not found$",
    tests=PathPatterns(r"test_[^/]*\.py", r"[^/]*_test\.py"),
    configuration=PathPatterns(
        r"conftest\.py",
        r"\.?pytest\.(?:ini|toml)",
        # These can declare plugins.
        r"[^/]*\.dist-info/.+",
        r"[^/]*\.egg-info/entry_points\.txt",
        # Found on Python's path before the runner is.
        r"/(?:src/)?(?:pytest|_pytest|pluggy|iniconfig|xdist|engine_evidence)(?:\.py|/.+\.py)",
    ),
    manifests=(
        ManifestPart(PathPatterns(r"pyproject\.toml"), partial(restore_toml, _PYPROJECT_KEYS)),
        ManifestPart(PathPatterns(r"setup\.cfg", r"tox\.ini"), partial(ini.restore, _INI_OPTIONS)),
    ),
    needs_file=_is_given,
    find_suite=find_suite,
)
