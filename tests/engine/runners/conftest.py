import itertools
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import attrs
import pytest

from engine.runners import Report, prepare
from tests.support.secrets import CUTTER


@attrs.frozen
class Outcome:
    code: int
    output: str
    expected: bool
    report: Report | None
    unread: tuple[str, ...]

    @property
    def statuses(self):
        return {test.id: test.status for test in self.report.tests.values() if not test.suite}

    @property
    def suites(self):
        return {test.id: test.status for test in self.report.tests.values() if test.suite}


class Project:
    """A folder in which a check runs as the gate would run it, but for the sandbox."""

    def __init__(self, root):
        self.root = root
        self.folder = root / "my project"
        self.folder.mkdir()
        self.env = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(root),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        self._numbers = itertools.count()

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(textwrap.dedent(text))

    def run(self, command, junit=None):
        scratch = self.root / f"scratch {next(self._numbers)}"
        scratch.mkdir()
        collector = prepare(
            command,
            junit,
            scratch=scratch,
            shared=self.root / "shared probes",
            cwd=self.folder,
            environment=self.env,
        )
        path = ":".join([*map(str, collector.path), self.env["PATH"]])
        output = self.root / "output"
        with output.open("wb") as file:
            done = subprocess.run(
                ["sh", "-c", command],
                cwd=self.folder,
                env={**self.env, **collector.env, "PATH": path},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        text = output.read_text(errors="replace")
        print(text[-5000:])
        report = collector.collect(output, CUTTER)
        return Outcome(done.returncode, text, collector.expected, report, collector.unread())


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
