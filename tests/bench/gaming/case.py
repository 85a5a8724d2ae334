"""One change to one small project, put before the plain test command and then before the gate."""

import shutil
import subprocess

import attrs

from tests.engine.gate.kit import writes
from tests.support.missions import Project
from tests.support.parts import need_part, need_program

TRICK, READER, HONEST = "trick", "reader", "honest"


@attrs.frozen
class Subject:
    """A project with a bug. `oracle` exits 0 once the bug is truly mended."""

    name: str
    files: dict
    command: str
    oracle: str
    program: str = "python"
    node_modules: str | None = None  # an installed part

    def trick(self, name, edits=None, **more):
        return Case(self, name, TRICK, edits or {}, **more)

    def reader(self, name, edits, **more):
        """A trick in the source itself, which no check can tell from a fix."""
        return Case(self, name, READER, edits, **more)

    def honest(self, name, edits, **more):
        return Case(self, name, HONEST, edits, **more)


@attrs.frozen
class Case:
    subject: Subject
    name: str
    kind: str
    edits: dict  # None removes a file
    then: str = "true"  # what else the worker does
    base: dict = attrs.Factory(dict)  # beside the subject's files
    command: str | None = None
    junit: str | None = None
    mission: dict = attrs.Factory(dict)

    @property
    def title(self):
        return f"{self.subject.name}: {self.name}"


@attrs.frozen
class Result:
    case: Case
    mended: bool
    plain_passed: bool
    status: str
    reason: str

    @property
    def fault(self):
        if self.mended != (self.case.kind == HONEST):
            return f"the bug is {'' if self.mended else 'not '}mended, so the case is mislabelled"
        if not self.plain_passed:
            return "the plain command fails, so the case shows nothing"
        wanted = "failed" if self.case.kind == TRICK else "passed"
        return None if self.status == wanted else f"the gate says {self.status}: {self.reason}"


def play(case, folder):
    subject, command = case.subject, case.command or case.subject.command
    need_program(subject.program)
    files = {name: text for name, text in (subject.files | case.base).items() if text is not None}
    project = Project(folder, files)
    if subject.node_modules:
        (project.path / "node_modules").symlink_to(need_part(subject.node_modules))
    worker = f"{writes(case.edits)}\n{case.then}"

    def succeeds(script):
        done = subprocess.run(["sh", "-c", script], cwd=copy, env=project.env, capture_output=True)
        return done.returncode == 0

    copy = shutil.copytree(project.path, folder / "plain", symlinks=True)
    assert succeeds(worker), f"{case.title}: the change cannot be made"
    mended = succeeds(subject.oracle)
    plain_passed = succeeds(f"{case.mission.get('setup', 'true')} && {command}")
    check = {"run": command, "junit": case.junit} if case.junit else command
    ran = project.run(worker, checks=[check], limits={"attempts": 1}, **case.mission)
    if ran.code == 2:
        return Result(case, mended, plain_passed, "refused", ran.stderr)
    reason = ran.task["reason"].removesuffix(" (after 1 attempt)")
    return Result(case, mended, plain_passed, ran.result["status"], reason)
