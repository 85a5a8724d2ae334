"""Poetry keeps a project's environment outside it."""

import sysconfig
from pathlib import Path

import pytest

from tests.engine.toolchains.kit import (
    SECRET,
    counts,
    finds_no_secret,
    in_their_shell,
    put_on_path,
    write_home,
)
from tests.support.missions import BROKEN, MEND
from tests.support.parts import need_part

pytestmark = pytest.mark.slow

TEST = "from calc import add\nimport only_here\ndef test_add(): assert add(2, 3) == 5"


@pytest.mark.parametrize("kind", ["bwrap", "landlock"])
def test_its_environment_is_found_and_imports_the_commit(project, kind):
    put_on_path(project, need_part("poetry/bin"))
    manifest = '[project]\nname = "calc"\nversion = "1"\nrequires-python = ">=3.9"\n'
    files = {"calc.py": None, "src/calc.py": BROKEN, "tests/test_calc.py": TEST}
    project.commit({**files, "pyproject.toml": manifest})
    settings = 'virtualenvs.path = "~/envs"\nvirtualenvs.options.no-pip = true'
    write_home(project, {".config/pypoetry/config.toml": settings})
    write_home(
        project, {".config/pypoetry/auth.toml": f"# {SECRET}", "envs/other-12345678-py3/a": SECRET}
    )
    script = "poetry run python -c 'import site; print(site.getsitepackages()[0])'"
    packages = Path(in_their_shell(project, script))
    (packages / "only_here.py").touch()
    # As an editable install leaves it. pytest is this suite's own.
    (packages / "calc.pth").write_text(f"{project.path}/src\n{sysconfig.get_path('purelib')}\n")

    worker = f"{finds_no_secret(project)} && cd src && {MEND}"
    ran = project.run(worker, "--sandbox", kind, checks=["poetry run python -m pytest -q"])
    assert (ran.code, counts(ran)) == (0, [{"failed": 1}, {"passed": 1}]), ran
