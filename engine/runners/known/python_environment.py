"""Where a Python project's packages come from: uv, Poetry, conda, pip, or what is there already."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import attrs
import trio

from engine.runners.project import text_of, toml_of
from engine.runners.sections import value_at
from sandbox import ECOSYSTEMS, Install, Policy, SandboxError, choose_sandbox

_TEST_GROUPS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = (
    "requirements.txt",
    *(form.format(group) for group in _TEST_GROUPS for form in (
        "requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "requirements/{}.txt"
    )),
    "tests/requirements.txt",
)  # fmt: skip
_LOCAL_REQUIREMENT = re.compile(r"(?m)^(?:-e +)?(?:\.|file:)")
_HAS_PACKAGES = "import importlib.metadata as m, sys; [m.version(n) for n in sys.argv[1:]]"
_PIP = ".venv/bin/pip install -q"


@attrs.frozen
class PythonProject:
    folder: Path
    manifest: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(folder, toml_of(folder / "pyproject.toml"))

    def at(self, *keys: str) -> Any:
        return value_at(self.manifest, *keys)

    def table(self, *keys: str) -> dict[str, Any]:
        return value if isinstance(value := self.at(*keys), dict) else {}

    @property
    def is_package(self) -> bool:
        declared = "project" in self.manifest or self.at("tool", "poetry")
        return bool(declared) or (self.folder / "setup.py").exists()


@attrs.frozen(kw_only=True)
class Environment:
    python: str = "python"
    prefix: str = ""  # starts a program in it
    install: Install | None = None
    setup: str | None = None
    carry: tuple[str, ...] = ()
    has_pytest: bool = True
    linters: Sequence[str] = ()  # those that it has, of those that were asked for


def find_environment(
    project: PythonProject, linters: Sequence[str], *, needs_pytest: bool
) -> Environment:
    """A lock file comes first, since it says exactly what to install."""
    return (
        _uv(project, linters)
        or _poetry(project, linters)
        or _existing(project, linters)
        or _conda(project, linters)
        or _pip(project, linters, needs_pytest)
    )


def _uv(project: PythonProject, linters: Sequence[str]) -> Environment | None:
    uv = ECOSYSTEMS["uv"].install
    if not (uv and uv.is_used_in(project.folder) and shutil.which("uv")):
        return None
    lock = text_of(project.folder / "uv.lock")
    flags = "" if project.at("tool", "uv", "conflicts") else " --all-extras"
    for name, group in project.table("dependency-groups").items():
        if name != "dev" and {"pytest", *linters} & set(_names(_strings(group))):
            flags += f" --group {shlex.quote(name)}"
    has_pytest = 'name = "pytest"\n' in lock
    pytest = "" if has_pytest else " && uv pip install -q pytest"
    whole = f"uv sync -q --frozen --inexact{flags}"
    found = [name for name in linters if f'name = "{name}"\n' in lock or shutil.which(name)]
    if re.search(r"(?m)^source = \{ (?:directory|path) =", lock):
        return Environment(setup=whole + pytest, linters=found)
    install = attrs.evolve(uv, command=uv.command + flags + pytest, update=f"{uv.update}{flags}")
    builds = "source = { editable =" in lock
    return Environment(install=install, setup=whole if builds else None, linters=found)


def _poetry(project: PythonProject, linters: Sequence[str]) -> Environment | None:
    poetry, settings = ECOSYSTEMS["poetry"].install, project.table("tool", "poetry")
    if not (poetry and (settings or poetry.is_used_in(project.folder)) and shutil.which("poetry")):
        return None
    declared = text_of(project.folder / "pyproject.toml")
    named = [
        n for n in ("pytest", *linters) if re.search(rf"""(?m)^{n} *=|["']{n} ?[<>=~(]""", declared)
    ]
    flags = " --all-extras"
    for name, group in project.table("tool", "poetry", "group").items():
        if value_at(group, "optional") and set(named) & set(value_at(group, "dependencies") or ()):
            flags += f" --with {shlex.quote(name)}"
    pytest = "" if "pytest" in named else " && poetry run pip install -q pytest"
    command, update = poetry.command + flags + pytest, f"{poetry.update}{flags}"
    builds = settings.get("package-mode", True) or "path =" in declared
    return Environment(
        prefix="poetry run ",
        install=attrs.evolve(poetry, command=command, update=update),
        setup=f"poetry install -n{flags}" if builds else None,
        linters=named,
    )


def _existing(project: PythonProject, linters: Sequence[str]) -> Environment | None:
    """The project's own, of which each checkout gets a copy, or an activated environment."""
    activated = [os.environ.get("VIRTUAL_ENV")]
    if os.environ.get("CONDA_DEFAULT_ENV") != "base":
        activated.append(os.environ.get("CONDA_PREFIX"))
    theirs = [Path(folder) for folder in activated if folder and _serves(Path(folder), project)]
    hidden, venv = project.folder / ".venv", project.folder / "venv"
    own = venv if (venv / "pyvenv.cfg").is_file() and not hidden.exists() else hidden
    for folder in (own, *theirs):
        if (folder / "bin/pytest").exists():
            found = [n for n in linters if (folder / "bin" / n).exists() or shutil.which(n)]
            return Environment(linters=found, carry=(venv.name,) if folder == venv else ())
    return None


def _serves(environment: Path, project: PythonProject) -> bool:
    """One inside the project is hidden from the sandbox. Any other may be for another project."""
    if environment.is_relative_to(project.folder):
        return False
    if (name := project.at("project", "name")) is None:
        return True
    wanted = re.sub(r"[-.]", "_", str(name)).lower()
    installed = environment.glob("lib/python*/site-packages/*.dist-info")
    return any(each.name.lower().startswith(f"{wanted}-") for each in installed)


def _conda(project: PythonProject, linters: Sequence[str]) -> Environment | None:
    conda = ECOSYSTEMS["conda"].install
    program = next(filter(shutil.which, ("conda", "mamba", "micromamba")), None)
    if not (conda and program and conda.is_used_in(project.folder)):
        return None
    file = next(name for name in conda.marks if (project.folder / name).exists())
    names = _names(re.findall(r"(?m)^ *- *(.*)", text_of(project.folder / file)))
    command = conda.command.replace("conda", program, 1).replace(conda.marks[0], file)
    pytest = "" if "pytest" in names else " && .venv/bin/python -m pip install -q pytest"
    return Environment(
        install=attrs.evolve(conda, command=command + pytest),
        setup="python -m pip install -q -e ." if project.is_package else None,
        linters=[name for name in linters if name in names],
    )


def _pip(project: PythonProject, linters: Sequence[str], needs_pytest: bool) -> Environment:
    folder, pip = project.folder, ECOSYSTEMS["pip"].install
    assert pip is not None
    extras = project.table("project", "optional-dependencies")
    extra = next((name for name in _TEST_GROUPS if name in extras), "")
    groups = project.table("dependency-groups")
    group = next((_strings(groups[name]) for name in _TEST_GROUPS if name in groups), [])
    files = [name for name in _REQUIREMENTS if (folder / name).is_file()]
    listed = "\n".join(text_of(folder / name) for name in files)
    wanted = [
        *_strings(project.at("project", "dependencies")),
        *_strings(extras.get(extra)),
        *group,
    ]
    names = _names([*wanted, *listed.splitlines()])

    python = "python" if shutil.which("python") else "python3"
    on_path = list(filter(shutil.which, linters))
    is_importable = not (folder / "src").is_dir() and "project" in project.manifest
    if is_importable or not project.is_package:
        if trio.run(_has_packages, folder, python, ["pytest", *names]):
            return Environment(python=python, linters=on_path)
        if not (names or needs_pytest):
            return Environment(python=python, has_pytest=False, linters=on_path)

    # What names a folder of the project can be installed only in a whole checkout.
    early, late = [*group, "pytest"], []
    if project.is_package:
        late += ["-e", f".[{extra}]" if extra else "."]
    for name in files:
        (late if _LOCAL_REQUIREMENT.search(listed) else early).extend(("-r", name))
    command = f"{pip.command.replace('python', python, 1)} {shlex.join(early)}"
    return Environment(
        install=attrs.evolve(pip, command=command, update=f"{_PIP} {shlex.join(early + late)}"),
        setup=f"{_PIP} {shlex.join(late)}" if late else None,
        linters=[name for name in linters if name in (*names, *on_path)],
    )


async def _has_packages(folder: Path, python: str, names: list[str]) -> bool:
    """Ask in a sandbox: that Python may be a version manager's shim, which obeys the folder."""
    try:
        sandbox = await choose_sandbox("auto", os.environ)
        with tempfile.TemporaryDirectory() as empty:
            for ecosystem in ECOSYSTEMS.values():
                if (name := ecosystem.version_file) and (text := text_of(folder / name)):
                    Path(empty, name).write_text(text)
            async with sandbox.open(Policy(workspace=Path(empty), appears_at=folder)) as box:
                done = await box.run([python, "-I", "-c", _HAS_PACKAGES, *names], timeout=30)
    except SandboxError:
        return False
    return done.exit_code == 0


def _names(requirements: Iterable[str]) -> list[str]:
    return [found[0] for line in requirements if (found := re.match(r"\w[\w.-]*", line))]


def _strings(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
