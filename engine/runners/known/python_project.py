"""How a Python project is set up and tested, as far as its files tell."""

import re
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine.runners.project import text_of, toml_of
from engine.runners.runner import Suite
from engine.runners.sections import value_at

_TEST_GROUPS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = (
    "requirements.txt",
    *(form.format(group) for group in _TEST_GROUPS for form in (
        "requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "requirements/{}.txt"
    )),
    "tests/requirements.txt",
)  # fmt: skip
_PYTHON_TESTS = (
    "test_*.py",
    "*_test.py",
    "test*/**/test*.py",
    "test*/**/*_test.py",
    "*/test*/test_*.py",
    "src/*/test*/test_*.py",
)
_HAS_PACKAGES = "import importlib.metadata as m, sys; [m.version(n) for n in sys.argv[1:]]"


def find_suite(folder: Path) -> Suite | None:
    """Propose pytest, or unittest where that finds every test and saves an install."""
    manifest = toml_of(folder / "pyproject.toml")
    configured = value_at(manifest, "tool", "pytest") or (folder / "pytest.ini").exists()
    tests = [file for pattern in _PYTHON_TESTS for file in folder.glob(pattern)]
    if not (tests or configured):
        return None
    pytest = "python -m pytest -q"
    if (folder / ".venv/bin/pytest").exists():
        return Suite(pytest)  # each checkout gets a copy of .venv
    if (folder / "uv.lock").exists() and shutil.which("uv"):
        return Suite(pytest, "uv sync -q --frozen --all-extras && uv pip install -q pytest")

    python = "python" if shutil.which("python") else "python3"
    arguments, needed = _pip_arguments(folder, manifest)
    if needed is not None and _has_packages(python, ["pytest", *needed]):
        return Suite(f"{python} -m pytest -q")
    if needed == [] and not configured and (start := _unittest_start(folder, tests)):
        return Suite(f"{python} -m unittest discover -s {shlex.quote(start)}")
    install = shlex.join([".venv/bin/pip", "install", "-q", *arguments, "pytest"])
    return Suite(pytest, f"{python} -m venv .venv && {install}")


def _pip_arguments(folder: Path, manifest: Any) -> tuple[list[str], list[str] | None]:
    """Return what pip is to install, and the packages' names (None if only installing will do)."""
    extras = value_at(manifest, "project", "optional-dependencies") or {}
    extra = next((name for name in _TEST_GROUPS if name in extras), None)
    groups = value_at(manifest, "dependency-groups") or {}
    group = next((_strings(groups[name]) for name in _TEST_GROUPS if name in groups), [])
    files = [name for name in _REQUIREMENTS if (folder / name).is_file()]
    arguments = [*(word for name in files for word in ("-r", name)), *group]
    poetry, legacy = value_at(manifest, "tool", "poetry"), (folder / "setup.py").exists()
    if "project" in manifest or poetry or legacy:
        arguments = ["-e", f".[{extra}]" if extra else ".", *arguments]
        if (folder / "src").is_dir() or "project" not in manifest:
            return arguments, None
    wanted = [*_strings(value_at(manifest, "project", "dependencies")), *group]
    wanted += _strings(extras[extra]) if extra else []
    wanted += [line for name in files for line in text_of(folder / name).splitlines()]
    return arguments, [found[0] for line in wanted if (found := re.match(r"\w[\w.-]*", line))]


def _has_packages(python: str, names: list[str]) -> bool:
    with suppress(OSError, subprocess.SubprocessError):
        asked = [python, "-I", "-c", _HAS_PACKAGES, *names]
        return subprocess.run(asked, capture_output=True, timeout=30).returncode == 0
    return False


def _unittest_start(folder: Path, tests: list[Path]) -> str | None:
    """Return the tests' folder, if unittest would find them all. One it missed would go unseen."""
    homes = {file.parent for file in tests}
    if len(homes) != 1 or not all(map(_is_for_unittest, tests)):
        return None
    return homes.pop().relative_to(folder).as_posix()


def _is_for_unittest(file: Path) -> bool:
    text = text_of(file)
    needs_pytest = re.search(r"(?m)^def test|pytest", text)
    return file.name.startswith("test") and "TestCase" in text and not needs_pytest


def _strings(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
