"""What a real run leaves in its folder, and tells the CI service around it."""

import json
import re
import shlex
import shutil

import pytest

from tests.engine.reports.journals import HOSTILE
from tests.support.missions import BROKEN, FIX, FIXED, MEND, command

pytestmark = pytest.mark.slow

REPORTS = ("junit.xml", "summary.md", "findings.sarif", "report.html")
SECRET = "made-up-" + "0123456789" * 4


def hostile_judge():
    finding = {"severity": "blocker", "file": "calc.py", "line": 2, "message": HOSTILE}
    verdict = json.dumps({"verdict": "fail", "summary": HOSTILE, "findings": [finding]})
    return {"validator": command(f"printf %s {shlex.quote(verdict)}")}


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_github_gets_annotations_and_a_summary_and_no_other_command(project, flags):
    summary = project.root / "step-summary"
    summary.write_text("An earlier step.")
    project.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    ran = project.run(MEND, *flags, roles=hostile_judge(), limits={"attempts": 1})
    assert ran.code == 1, ran
    assert summary.read_text().startswith("An earlier step.\n## Mission: ❌ failed")
    assert re.findall(r"^\s*::([\w-]+(?: [^:]*)?)::", ran.stderr, re.MULTILINE) == [
        "error title=engine%3A failed",
        "error file=calc.py,line=2,title=validator%3A blocker",
    ]
    assert not re.search(r"^\s*::", ran.stdout, re.MULTILINE)
    assert not re.search(r"##\[|\x1b", ran.stdout + ran.stderr)


def test_no_report_holds_a_secret_of_the_base_even_when_made_again_without_it(project):
    # One copy is a context line. The other is a hunk's title, which git cuts at 80 bytes.
    far = f"{'x' * 45} = '{SECRET}'\n" + "\n" * 9
    project.commit({"calc.py": f"KEY = '{SECRET}'\n{BROKEN}", "far.py": far})
    project.env["MY_SECRET"] = SECRET
    leak_once = 'test "$ENGINE_ATTEMPT" = 1 && cp far.py copy.py || rm copy.py'
    ran = project.run(f"{MEND}; {leak_once}; echo 1 >>far.py", gateway={"mask": ["MY_SECRET"]})
    assert ran.code == 0, ran
    assert [saved["withheld"] for saved in ran.events("attempt.saved")] == [True, False]
    written = {name: (ran.folder / name).read_text() for name in REPORTS}

    del project.env["MY_SECRET"]
    shutil.rmtree(project.path)
    for name in REPORTS:
        (ran.folder / name).unlink()
    again = project.engine("report", ran.folder, cwd=project.root)
    assert again.stdout == f"{ran.folder / 'report.html'}\n", again
    assert {name: (ran.folder / name).read_text() for name in REPORTS} == written
    assert "KEY = '[masked:" in written["report.html"]
    assert "copy.py" in written["report.html"]
    for name in (*REPORTS, "diffs.jsonl", "change.patch"):
        assert SECRET[:20] not in (ran.folder / name).read_text(), name
    assert (ran.folder / "change.patch").read_text().startswith("Secrets are masked")


def test_a_report_that_cannot_be_written_costs_only_itself(project, server):
    def block_two_files(_):
        for name in ("junit.xml", "diffs.jsonl"):
            (project.out / name).mkdir()
        return FIX

    server.queue("worker", block_two_files, "Done.")
    project.env["GITHUB_STEP_SUMMARY"] = str(project.root / "no/such/folder")
    ran = project.run(models=server, roles={"worker": {"model": "worker"}})
    assert (ran.code, ran.result["status"]) == (0, "passed"), ran
    assert "could not write junit.xml" in ran.stderr
    assert "could not write the step summary" in ran.stderr
    assert "passed" in (ran.folder / "summary.md").read_text()
    assert "passed" in (ran.folder / "report.html").read_text()
    project.git("apply", ran.folder / "change.patch")
    assert (project.path / "calc.py").read_text() == FIXED
