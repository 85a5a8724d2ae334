"""How a project is set up and tested, as far as its files tell. None of its code is run."""

import json
import re
import shlex
import shutil
import subprocess
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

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
_NODE_LOCKS = {
    "pnpm-lock.yaml": ("pnpm", "pnpm install --frozen-lockfile"),
    "yarn.lock": ("yarn", "yarn install --frozen-lockfile"),
    "bun.lock": ("bun", "bun install --frozen-lockfile"),
    "package-lock.json": ("npm", "npm ci"),
}
_HAS_PACKAGES = "import importlib.metadata as m, sys; [m.version(n) for n in sys.argv[1:]]"


@attrs.frozen
class Suite:
    test: str
    setup: str | None = None


def find_suites(folder: Path) -> list[Suite]:
    """One for each language. A Makefile counts only where nothing more exact is known."""
    found = [suite for find in (_python, _node, _cargo, _go) if (suite := find(folder))]
    return found or list(filter(None, [_make(folder)]))


def _python(folder: Path) -> Suite | None:
    manifest = _toml(folder / "pyproject.toml")
    configured = _at(manifest, "tool", "pytest") or (folder / "pytest.ini").exists()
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
    """What pip is to install, and the packages' names. None where only installing will do."""
    extras = _at(manifest, "project", "optional-dependencies") or {}
    extra = next((name for name in _TEST_GROUPS if name in extras), None)
    groups = _at(manifest, "dependency-groups") or {}
    group = next((_strings(groups[name]) for name in _TEST_GROUPS if name in groups), [])
    files = [name for name in _REQUIREMENTS if (folder / name).is_file()]
    arguments = [*(word for name in files for word in ("-r", name)), *group]
    poetry, legacy = _at(manifest, "tool", "poetry"), (folder / "setup.py").exists()
    if "project" in manifest or poetry or legacy:
        arguments = ["-e", f".[{extra}]" if extra else ".", *arguments]
        if (folder / "src").is_dir() or "project" not in manifest:
            return arguments, None
    wanted = [*_strings(_at(manifest, "project", "dependencies")), *group]
    wanted += _strings(extras[extra]) if extra else []
    wanted += [line for name in files for line in _text(folder / name).splitlines()]
    return arguments, [found[0] for line in wanted if (found := re.match(r"\w[\w.-]*", line))]


def _has_packages(python: str, names: list[str]) -> bool:
    with suppress(OSError, subprocess.SubprocessError):
        asked = [python, "-I", "-c", _HAS_PACKAGES, *names]
        return subprocess.run(asked, capture_output=True, timeout=30).returncode == 0
    return False


def _unittest_start(folder: Path, tests: list[Path]) -> str | None:
    """Their folder, if unittest would find them all. One that it missed would pass unseen."""
    homes = {file.parent for file in tests}
    plain = all(
        file.name.startswith("test")
        and "TestCase" in text
        and not re.search(r"(?m)^def test|pytest", text)
        for file, text in ((file, _text(file)) for file in tests)
    )
    return homes.pop().relative_to(folder).as_posix() if plain and len(homes) == 1 else None


def _node(folder: Path) -> Suite | None:
    try:
        manifest = json.loads(_text(folder / "package.json"))
    except ValueError:
        return None
    script = _at(manifest, "scripts", "test")
    if not isinstance(script, str) or "no test specified" in script:
        return None
    locks = (tools for name, tools in _NODE_LOCKS.items() if (folder / name).exists())
    manager, install = next(locks, ("npm", "npm install --no-package-lock"))
    needs_packages = any(map(manifest.get, ("dependencies", "devDependencies", "workspaces")))
    needs_packages = needs_packages or (folder / "pnpm-workspace.yaml").exists()
    installed = (folder / "node_modules").is_dir()  # each checkout gets a copy
    test = "bun run test" if manager == "bun" else f"{manager} test"
    return Suite(test, install if needs_packages and not installed else None)


def _cargo(folder: Path) -> Suite | None:
    if not (manifest := _text(folder / "Cargo.toml")):
        return None
    needs_crates = re.search(
        r"(?m)^\[(workspace|.*dependencies\..*)\]|dependencies\]\s*^[^\[\s]", manifest
    )
    # Beside a package at the top, cargo would leave the other members' tests out.
    workspace = _toml(folder / "Cargo.toml").get("workspace")
    has_members = isinstance(workspace, dict) and "default-members" not in workspace
    test = "cargo test --workspace" if has_members else "cargo test"
    return Suite(test, "cargo fetch" if needs_crates else None)


def _go(folder: Path) -> Suite | None:
    if not (manifest := _text(folder / "go.mod")):
        return None
    needs_modules = "require" in manifest and not (folder / "vendor").is_dir()
    return Suite("go test ./...", "go mod download" if needs_modules else None)


def _make(folder: Path) -> Suite | None:
    rules = "\n".join(_text(folder / name) for name in ("GNUmakefile", "Makefile", "makefile"))
    targets = (name for name in ("test", "check") if re.search(rf"(?m)^{name}\s*:(?!=)", rules))
    return next((Suite(f"make {target}") for target in targets), None)


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def _toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_text(path))
    except ValueError:
        return {}


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _strings(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
