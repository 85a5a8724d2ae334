"""How a Python project is tested, as far as its files tell."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from engine.runners.known.python_environment import PythonProject, find_environment
from engine.runners.project import text_of
from engine.runners.runner import Suite

_PYTHON_TESTS = (
    "test_*.py",
    "*_test.py",
    "test*/**/test*.py",
    "test*/**/*_test.py",
    "*/test*/test_*.py",
    "src/*/test*/test_*.py",
)
_LONE_TESTS = ("test.py", "tests.py")  # pytest collects these only when they are named
# For each linter: files of its own, and the heading that it has in a file of several tools.
_LINTERS = {
    "ruff": (("ruff.toml", ".ruff.toml"), r"\[tool\.ruff"),
    "flake8": ((".flake8",), r"\[flake8\]"),
    "mypy": (("mypy.ini", ".mypy.ini"), r"\[(tool\.)?mypy\]"),
}
_SHARED_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")


def find_suite(folder: Path) -> Suite | None:
    """Propose pytest, or unittest where that finds every test and saves an install."""
    project = PythonProject.read(folder)
    configured = project.at("tool", "pytest") or (folder / "pytest.ini").exists()
    tests = [file for pattern in _PYTHON_TESTS for file in folder.glob(pattern)]
    tests = tests or [folder / name for name in _LONE_TESTS if _has_tests(folder / name)]
    if not (tests or configured):
        return None
    linters = _configured_linters(folder)
    unittest = None if configured else _unittest(folder, tests)
    environment = find_environment(project, list(linters), needs_pytest=unittest is None)
    runner = ["pytest", "-q"]
    if unittest and not environment.has_pytest:
        runner = unittest
    elif not configured and all(file.name in _LONE_TESTS for file in tests):
        runner += sorted(file.relative_to(folder).as_posix() for file in tests)
    lints = [
        environment.prefix + _lint_command(name, settings, project, environment.carry)
        for name, settings in linters.items()
        if name in environment.linters
    ]
    test = f"{environment.prefix}{environment.python} -m {shlex.join(runner)}"
    return Suite(test, environment.setup, environment.install, tuple(lints), environment.carry)


def _configured_linters(folder: Path) -> dict[str, str]:
    """Return each with the text of its settings."""
    shared = "\n".join(text_of(folder / name) for name in _SHARED_SETTINGS)
    found = {}
    for linter, (names, heading) in _LINTERS.items():
        if files := [folder / name for name in names if (folder / name).is_file()]:
            found[linter] = text_of(files[0])
        elif section := re.search(rf"(?ms)^{heading}.*?(?=^\[|\Z)", shared):
            found[linter] = section[0]
    return found


def _lint_command(linter: str, settings: str, project: PythonProject, carry: Sequence[str]) -> str:
    if linter == "ruff":
        return "ruff check --no-fix ."
    if linter == "flake8":
        return "flake8 --extend-exclude " + ",".join((".venv", *carry))
    if re.search(r"(?m)^(files|packages|modules) *=", settings):
        return "mypy"
    name = project.at("project", "name") or project.at("tool", "poetry", "name")
    sources = ("src", re.sub(r"\W", "_", str(name)))
    return "mypy " + next((each for each in sources if (project.folder / each).is_dir()), ".")


def _unittest(folder: Path, tests: list[Path]) -> list[str] | None:
    """Return its command, if it would find all the tests. One it missed would go unseen."""
    homes = {file.parent for file in tests}
    if len(homes) != 1 or not all(map(_is_for_unittest, tests)):
        return None
    start = top = homes.pop().relative_to(folder)
    # Tests in a package may import each other, which works only from above that package.
    while top.name and (folder / top / "__init__.py").exists():
        top = top.parent
    command = ["unittest", "discover", "-s", start.as_posix()]
    return command if top == start else [*command, "-t", top.as_posix()]


def _has_tests(file: Path) -> bool:
    return re.search(r"(?m)TestCase|^ *def test_", text_of(file)) is not None


def _is_for_unittest(file: Path) -> bool:
    text = text_of(file)
    needs_pytest = re.search(r"(?m)^def test|pytest", text)
    return file.name.startswith("test") and "TestCase" in text and not needs_pytest
