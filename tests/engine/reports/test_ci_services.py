"""The GitHub Action and the GitLab example: real bash, git, gh and glab, and a host of our own."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
import yaml

from tests.engine.reports.peers import serving
from tests.engine.reports.runner import ACTION, ROOT, Job
from tests.support.missions import FIXED, MEND, command, says
from tests.support.parts import need_part

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "missions/examples/ci"
TOKEN = "made-up-host-token"
TITLE = "@/etc/hostname $(touch pwned) `touch pwned` '\"; touch pwned"
BODY = "--model x\n::error::from the issue\n${{ inputs.issue }} $HOME"
FIX_BUG = {
    "goal": "${{ inputs.issue }}",
    "inputs": {"issue": "Make add add."},
    "checks": ["grep -q 'a + b' calc.py"],
    "roles": {"worker": command(f"cat >prompt; env >variables; {MEND}")},
}
HELD = FIX_BUG | {"tasks": [{"id": "the fix", "approve": True}]}
REVIEW = {"goal": "Be right.", "roles": {"validator": command(says("fail", "It is wrong."))}}


class Host:
    """The API of a code host, and the repository that it keeps."""

    def __init__(self, project):
        self.project, self.posts, self.archive = project, {}, b""
        self.repository = project.root / "origin.git"
        tools = need_part("forge-clis/env/bin/gh").parent
        self.env = project.env | {"PATH": f"{project.env['PATH']}:{tools}", "DO_NOT_TRACK": "1"}

    def holds(self, file, mission):
        self.project.commit({file: json.dumps(mission)})
        self.project.git("clone", "-q", "--bare", ".", self.repository)

    def checkout(self, name, change=None):
        """A job's own clone, with a pull request's change if one is given."""
        path = self.project.root / name
        self.project.git("clone", "-q", self.repository, path)
        if change:
            self.project.git("switch", "-q", "--detach", cwd=path)
            (path / "calc.py").write_text(change)
            self.project.git("commit", "-qam", "A proposal", cwd=path)
        return path

    def pushed(self, branch, file):
        return self.project.git("show", f"{branch}:{file}", cwd=self.repository)

    def answer(self, path, headers, body):
        if TOKEN not in str(headers):
            return 401, b"{}"
        if body:
            self.posts[path] = json.loads(body)
            return 201, b'{"html_url": "http://github.localhost/pull/8"}'
        if path.endswith("/jobs/345/artifacts"):
            return 200, self.archive
        issue = json.dumps({"title": TITLE, "body": BODY, "description": BODY}).encode()
        return (200, issue) if path.endswith("/issues/7") else (404, b"{}")


@pytest.fixture
def host(project):
    yield Host(project)
    assert not list(project.root.rglob("pwned"))


@pytest.fixture
def github(host, project):
    """Runs the action in a workspace. gh is set to send everything to our socket."""

    def run(workspace, inputs, run_id="1", install=False, **variables):
        env = host.env | {
            "RUNNER_TEMP": str(temp),
            "GH_CONFIG_DIR": short,
            "GH_TELEMETRY": "false",
            "GH_NO_UPDATE_NOTIFIER": "1",
            "GITHUB_SERVER_URL": "http://github.localhost",
            "GITHUB_REPOSITORY": "some/project",
            "GITHUB_RUN_ID": run_id,
            **variables,
        }
        context = {"github.token": TOKEN, "github.run_id": run_id}
        context["github.event.pull_request.number"] = "9" if "GITHUB_BASE_REF" in env else ""
        return Job(workspace, env, project.root / "artifacts", context, install).run(inputs)

    (temp := project.root / "runner temp").mkdir()
    with tempfile.TemporaryDirectory() as short, serving(host.answer, Path(short, "s")) as socket:
        Path(short, "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {socket}\n')
        yield run


def test_the_action_and_its_workflows_pass_the_linters(project):
    tools = need_part("actionlint/env/bin/actionlint").parent
    env = project.env | {"PATH": f"{tools}:{project.env['PATH']}"}
    files = {
        f".github/workflows/{path.name}": path.read_text().replace("OWNER/mission-engine@REF", "./")
        for path in EXAMPLES.glob("github-*.yml")
    }
    # actionlint reads no action's steps, so they are given to it as a workflow too.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    as_workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    files[".github/workflows/steps.yml"] = yaml.safe_dump(as_workflow)
    project.write(files | {"action.yml": (ROOT / "action.yml").read_text()})
    by_schema = [sys.executable, "-m", "check_jsonschema", "--builtin-schema"]
    for argv in (
        [tools / "actionlint"],
        [tools / "shellcheck", *(ROOT / "scripts/action").iterdir()],
        [*by_schema, "vendor.github-actions", "action.yml"],
        [*by_schema, "vendor.gitlab-ci", EXAMPLES / "gitlab-ci.yml"],
    ):
        done = subprocess.run(argv, cwd=project.path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert len(files) == 4
    assert not any("${{" in step.get("run", "") for step in job["steps"])


def test_the_action_installs_itself_and_turns_an_issue_into_a_pull_request(host, github):
    host.holds("mission.yaml", FIX_BUG)
    of_pip = re.compile(r"PIP_|SSL_CERT_|REQUESTS_CA_|XDG_CONFIG_DIRS|(?i:\w+_proxy)")
    index = {name: value for name, value in os.environ.items() if of_pip.match(name)}
    inputs = {"issue": "7", "pull-request": "true", "args": "--branch=fix/$(touch${IFS}pwned)"}
    job = github(host.checkout("job"), inputs, install=True, **index)
    assert (job.code, job.outputs["status"]) == (0, "passed"), job

    branch, request = job.outputs["branch"], host.posts["/repos/some/project/pulls"]
    assert (request["title"], request["head"], request["base"]) == (TITLE, branch, "main")
    assert re.fullmatch(r"## Mission: ✅ passed\n.*\nCloses #7\n", request["body"], re.DOTALL)
    assert job.outputs["pull-request"].endswith("/pull/8")
    assert host.pushed(branch, "calc.py") == FIXED
    assert f"{TITLE}\n\n{BODY}" in host.pushed(branch, "prompt")
    assert TOKEN not in host.pushed(branch, "variables")
    assert not re.search(r"^\s*::", job.log, re.MULTILINE)


@pytest.mark.parametrize(
    ("given", "expected"), [("", "{lib}"), ("/project/lib", "/project/lib:{lib}")]
)
def test_a_python_outside_the_usual_tool_cache_is_shown_its_library(tmp_path, given, expected):
    (lib := tmp_path / "tool cache/lib").mkdir(parents=True)
    (lib / "libpython3.12.so.1.0").touch()
    script = ["bash", "-euc", 'source "$0"; printenv LD_LIBRARY_PATH', "scripts/action/python.sh"]
    env = {"PYTHON": f"{lib.parent}/bin/python", "LD_LIBRARY_PATH": given}
    shown = subprocess.check_output(script, cwd=ROOT, env=env, text=True)
    assert shown.strip() == expected.format(lib=lib)


def test_the_action_resumes_a_paused_run_from_its_artifact(host, github):
    host.holds("mission.yaml", HELD)
    first = github(host.checkout("first"), {"pull-request": "true"})
    assert (first.code, first.outputs["status"], host.posts) == (5, "paused", {}), first
    shutil.rmtree(first.workspace)

    inputs = {"command": "resume", "run-id": "1", "approve": "the fix\n", "pull-request": "true"}
    refused = github(host.checkout("second"), inputs | {"args": "--limit=colour=1"}, "2")
    assert (refused.code, refused.outputs["status"], host.posts) == (2, "error", {}), refused
    job = github(refused.workspace, inputs, "3")
    assert job.code == 0, job
    assert host.pushed(host.posts["/repos/some/project/pulls"]["head"], "calc.py") == FIXED


def test_the_action_opens_nothing_for_a_run_that_passed_only_in_part(host, github):
    tasks = [{"id": "good"}, {"id": "bad", "needs": "good", "checks": "false"}]
    host.holds("mission.yaml", FIX_BUG | {"tasks": tasks, "limits": {"attempts": 1}})
    job = github(host.checkout("job"), {"issue": "7", "pull-request": "true", "comment": "true"})
    assert (job.code, bool(job.outputs["branch"])) == (1, True), job
    assert list(host.posts) == ["/repos/some/project/issues/7/comments"]


def test_the_action_opens_nothing_for_a_pass_with_no_change(host, github):
    host.holds("mission.yaml", FIX_BUG | {"checks": ["true"], "roles": {"worker": command("true")}})
    job = github(host.checkout("job"), {"pull-request": "true"})
    assert (job.code, job.outputs["status"], host.posts) == (0, "passed", {}), job


def test_the_action_reviews_a_pull_request(host, github):
    host.holds("mission.yaml", REVIEW)
    inputs = {"command": "review", "comment": "true"}
    job = github(host.checkout("job", FIXED), inputs, GITHUB_BASE_REF="main")
    assert (job.code, job.outputs["status"]) == (1, "failed"), job
    assert "It is wrong." in host.posts["/repos/some/project/issues/9/comments"]["body"]
    assert "\n::error title=engine%3A failed::" in job.log


@pytest.mark.parametrize("name", ["command", "issue", "mission", "args"])
def test_no_input_of_the_action_is_run_as_code(host, github, name):
    host.holds("mission.yaml", FIX_BUG)
    job = github(host.checkout("job"), {name: TITLE, "comment": "true"})
    assert (job.code, job.outputs["status"], host.posts) == (2, "error", {}), job


@pytest.fixture
def gitlab(host):
    """Runs a job's script, without its image and its `before_script`."""
    jobs = yaml.safe_load((EXAMPLES / "gitlab-ci.yml").read_text())

    def run(name, workspace, **variables):
        env = host.env | {
            "GITLAB_HOST": url,
            "GITLAB_TOKEN": TOKEN,
            "GLAB_CHECK_UPDATE": "false",
            "GLAB_SEND_TELEMETRY": "false",
            "CI_PROJECT_ID": "1",
            "CI_PROJECT_URL": str(host.repository.with_suffix("")),
            "CI_COMMIT_BRANCH": "main",
            **variables,
        }
        plain = ["glab", "config", "set", "api_protocol", "http", "--host", url.split("//")[1]]
        subprocess.run(
            plain, executable=shutil.which("glab", path=env["PATH"]), env=env, check=True
        )
        script, after = (
            subprocess.run(
                ["bash", "-eo", "pipefail", "-c", "\n".join(jobs[name].get(key, []))],
                cwd=workspace,
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            for key in ("script", "after_script")
        )
        assert after.returncode == 0, after.stderr
        return script

    with serving(host.answer) as url:
        yield run


def test_gitlab_fixes_an_issue_and_resumes_into_a_merge_request(host, gitlab):
    host.holds(".gitlab/fix-bug.yaml", HELD)
    first = gitlab("fix-issue", workspace := host.checkout("first"), ISSUE="7")
    assert (first.returncode, host.posts) == (5, {}), first.stderr
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for path in (workspace / "engine-run").rglob("*"):
            archive.write(path, path.relative_to(workspace))
    host.archive = packed.getvalue()
    shutil.rmtree(workspace)

    job = gitlab("resume", host.checkout("second"), RESUME_JOB="345", APPROVE="the fix", ISSUE="7")
    assert job.returncode == 0, job.stderr
    request = host.posts["/api/v4/projects/1/merge_requests"]
    assert (request["title"], request["target_branch"]) == (TITLE, "main")
    assert request["description"].endswith("\nCloses #7")
    assert f"{TITLE}\n\n{BODY}" in host.pushed(request["source_branch"], "prompt")


def test_gitlab_reviews_a_merge_request(host, gitlab):
    host.holds(".gitlab/review.yaml", REVIEW)
    variables = {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main", "CI_MERGE_REQUEST_IID": "9"}
    job = gitlab("review", host.checkout("job", FIXED), **variables)
    assert job.returncode == 1, job.stderr
    assert "It is wrong." in host.posts["/api/v4/projects/1/merge_requests/9/notes"]["body"]
