"""The GitHub Action and the GitLab example: real bash, git, gh and glab, and a host of our own."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from tests.engine.reports.runner import ACTION, ROOT, Job
from tests.support.forge import GITHUB, HIDDEN, LOGS, THREADS, TOKEN
from tests.support.missions import FIXED, MEND, command, read_lines, says, wait_until
from tests.support.parts import need_part

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "missions/examples/ci"
HEADER, PIPELINE = yaml.safe_load_all((EXAMPLES / "gitlab-ci.yml").read_text())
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


@pytest.fixture
def host(project, forge):
    forge.issue = {"title": TITLE, "body": BODY}
    yield forge
    assert not list(project.root.rglob("pwned"))


def holds(host, file, mission):
    host.project.commit({file: json.dumps(mission)})
    host.adopt()


def proposal(host):
    """A job's own clone, with a pull request's change."""
    path = host.clone("job")
    host.project.git("switch", "-q", "--detach", cwd=path)
    (path / "calc.py").write_text(FIXED)
    host.project.git("commit", "-qam", "A proposal", cwd=path)
    return path


def pushed(host, file):
    return host.git("show", f"{host.request['head']}:{file}")


@pytest.fixture
def github(host, project):
    """Runs the action in a workspace."""

    def run(workspace, inputs, run_id="1", install=False, **variables):
        env = project.env | {
            "RUNNER_TEMP": str(temp),
            "GITHUB_SERVER_URL": GITHUB,
            "GITHUB_REPOSITORY": "some/project",
            "GITHUB_RUN_ID": run_id,
            **variables,
        }
        context = {"github.token": env.pop("GH_TOKEN"), "github.run_id": run_id}
        context["github.event.pull_request.number"] = "9" if "GITHUB_BASE_REF" in env else ""
        return Job(workspace, env, project.root / "artifacts", context, install).run(inputs)

    (temp := project.root / "runner temp").mkdir()
    host.as_github()
    return run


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
    project.write({"header.json": json.dumps(HEADER), "pipeline.json": json.dumps(PIPELINE)})
    by_schema = [sys.executable, "-m", "check_jsonschema", "--builtin-schema"]
    for argv in (
        [tools / "actionlint"],
        [tools / "shellcheck", *(ROOT / "scripts/action").iterdir()],
        [*by_schema, "vendor.github-actions", "action.yml"],
        [*by_schema, "vendor.gitlab-ci", "header.json", "pipeline.json"],
    ):
        done = subprocess.run(argv, cwd=project.path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert len(files) == 5
    assert not any("${{" in step.get("run", "") for step in job["steps"])


def test_the_action_installs_itself_opens_a_pull_request_and_revises_it(host, github, project):
    holds(host, "mission.yaml", FIX_BUG)
    of_pip = re.compile(r"PIP_|SSL_CERT_|REQUESTS_CA_|XDG_CONFIG_DIRS|(?i:\w+_proxy)")
    index = {name: value for name, value in os.environ.items() if of_pip.match(name)}
    inputs = {"issue": "7", "pull-request": "true", "args": "--branch=fix/$(touch${IFS}pwned)"}
    job = github(host.clone("job"), inputs, install=True, **index)
    assert (job.code, job.outputs["status"]) == (0, "passed"), job

    branch, request = job.outputs["branch"], host.request
    assert (request["head"], request["base"]) == (branch, "main")
    assert request["title"].replace("\u2060", "") == TITLE
    assert re.fullmatch(r".*\n## Mission: ✅ passed\n.*\nCloses #7\n", request["body"], re.DOTALL)
    assert job.outputs["pull-request"].endswith("/pull/8")
    assert pushed(host, "calc.py") == FIXED
    assert f"{TITLE}\n\n{BODY}" in pushed(host, "prompt")
    assert TOKEN not in pushed(host, "variables")
    assert not re.search(r"^\s*::", job.log, re.MULTILINE)

    # It stops after three revisions in a row that no person asked for.
    workspace, host.logs = job.workspace, LOGS
    inputs = {"command": "revise", "branch": branch, "pull-request": "true", "comment": "true"}

    def revise(run_id, event, actor="maintainer"):
        before = host.tip(branch)
        job = github(workspace, inputs, run_id, GITHUB_EVENT_NAME=event, GITHUB_ACTOR=actor)
        assert job.code == 0, job
        return job.outputs["status"], host.tip(branch) != before

    def count_of(run_id):
        return project.root / "artifacts" / run_id / "engine-run/unasked"

    shutil.rmtree(workspace)
    host.clone("job")
    assert revise("2", "workflow_run") == ("passed", True)
    assert count_of("2").read_text() == "1\n"
    assert "E501" in pushed(host, "prompt")
    assert TOKEN not in pushed(host, "variables")
    count_of("2").write_text("2\n")  # in place of another whole run
    assert revise("3", "workflow_run") == ("passed", True)
    assert revise("4", "workflow_run") == ("skipped", False)
    assert revise("5", "pull_request_review", "reader") == ("skipped", False)
    assert revise("6", "pull_request_review") == ("passed", True)
    assert (count_of("3").read_text(), count_of("6").read_text()) == ("3\n", "0\n")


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
    holds(host, "mission.yaml", HELD)
    first = github(host.clone("first"), {"pull-request": "true"})
    assert (first.code, first.outputs["status"], host.requests) == (5, "paused", []), first
    shutil.rmtree(first.workspace)

    inputs = {"command": "resume", "run-id": "1", "approve": "the fix\n", "pull-request": "true"}
    refused = github(host.clone("second"), inputs | {"args": "--limit=colour=1"}, "2")
    assert (refused.code, refused.outputs["status"], host.requests) == (2, "error", []), refused
    job = github(refused.workspace, inputs, "3")
    assert job.code == 0, job
    assert pushed(host, "calc.py") == FIXED


def test_the_action_opens_nothing_for_a_run_that_passed_only_in_part(host, github):
    tasks = [{"id": "good"}, {"id": "bad", "needs": "good", "checks": "false"}]
    holds(host, "mission.yaml", FIX_BUG | {"tasks": tasks, "limits": {"attempts": 1}})
    job = github(host.clone("job"), {"issue": "7", "pull-request": "true", "comment": "true"})
    assert (job.code, bool(job.outputs["branch"])) == (1, True), job
    assert (host.requests, list(host.notes)) == ([], ["7"])


def test_the_action_opens_nothing_for_a_pass_with_no_change(host, github):
    holds(
        host, "mission.yaml", FIX_BUG | {"checks": ["true"], "roles": {"worker": command("true")}}
    )
    job = github(host.clone("job"), {"pull-request": "true"})
    assert (job.code, job.outputs["status"], host.requests) == (0, "passed", []), job


def test_the_action_reviews_a_pull_request(host, github):
    holds(host, "mission.yaml", REVIEW)
    inputs = {"command": "review", "comment": "true"}
    job = github(proposal(host), inputs, GITHUB_BASE_REF="main")
    assert (job.code, job.outputs["status"]) == (1, "failed"), job
    assert "It is wrong." in host.notes["9"]
    assert "\n::error title=engine%3A failed::" in job.log


@pytest.mark.parametrize("name", ["command", "issue", "mission", "args"])
def test_no_input_of_the_action_is_run_as_code(host, github, name):
    holds(host, "mission.yaml", FIX_BUG)
    job = github(host.clone("job"), {name: TITLE, "comment": "true"})
    assert (job.code, job.outputs["status"], host.notes) == (2, "error", {}), job


class GitLabJob:
    """Runs a job's script as the runner would, without its image and its `before_script`."""

    def __init__(self, host, name, number, workspace=None, **variables):
        self.host, self.number = host, number
        self.workspace = workspace or host.clone(f"job-{number}")
        self.scripts = [_setting(name, key) for key in ("script", "after_script")]
        self.env = host.project.env | {
            "CI_PROJECT_ID": "1",
            "CI_PROJECT_URL": host.url.removesuffix(".git"),
            "CI_JOB_ID": number,
            "ENGINE_TIME": PIPELINE[".engine"]["variables"]["ENGINE_TIME"],
            **variables,
        }
        with_jobs_token = host.root.replace("//", "//gitlab-ci-token:the-jobs-token@")
        rule = (f"url.{with_jobs_token}.insteadOf", host.root)
        host.project.git("config", *rule, cwd=self.workspace)

    def start(self, which=0):
        self.process = subprocess.Popen(
            ["bash", "-eo", "pipefail", "-c", "\n".join(self.scripts[which])],
            cwd=self.workspace,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return self

    def finish(self):
        self.log, self.code = self.process.communicate()[0], self.process.returncode
        after, _ = self.start(1).process.communicate()
        assert self.process.returncode == 0, after
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for path in (self.workspace / "engine-run").rglob("*"):
                archive.write(path, path.relative_to(self.workspace))
        self.host.archives[self.number] = packed.getvalue()
        shutil.rmtree(self.workspace)
        return self

    def __repr__(self):
        return self.log


def _setting(job, key):
    settings = PIPELINE[job]
    if key in settings or "extends" not in settings:
        return settings.get(key, [])
    return _setting(settings["extends"], key)


@pytest.fixture
def gitlab(host):
    host.as_gitlab()
    return lambda *about, **variables: GitLabJob(host, *about, **variables).start().finish()


def test_gitlab_fixes_an_issue_within_the_jobs_time_and_resumes_into_a_merge_request(host, gitlab):
    given = json.dumps(PIPELINE["variables"])
    assert all(f"$[[ inputs.{name} ]]" in given for name in HEADER["spec"]["inputs"])
    assert (_setting("revise", "timeout"), _setting("resume", "variables")["ENGINE_TIME"]) == (
        "1h",
        "50m",
    )

    worker = command(f"cat >prompt; sleep ${{NAP:-0}}; {MEND}")
    mission = HELD | {"roles": {"worker": worker}, "sandbox": {"env": {"NAP": None}}}
    holds(host, ".gitlab/fix-bug.yaml", mission)
    job = GitLabJob(host, "fix-issue", "345", ISSUE="7", NAP="600").start()
    events = job.workspace / "engine-run/events.jsonl"
    wait_until(lambda: any(each["type"] == "session.started" for each in read_lines(events)))
    timer = Path(f"/proc/{job.process.pid}/task/{job.process.pid}/children").read_text()
    os.kill(int(timer), signal.SIGALRM)  # as when its time is up
    assert (job.finish().code, host.requests) == (143, []), job
    result = zipfile.ZipFile(io.BytesIO(host.archives["345"])).read("engine-run/result.json")
    assert json.loads(result)["status"] == "interrupted"

    job = gitlab("resume", "346", RESUME_JOB="345", APPROVE="the fix", ISSUE="7")
    assert job.code == 0, job
    request = host.request
    assert (request["title"].replace("\u2060", ""), request["base"]) == (TITLE, "main")
    assert request["body"].endswith("\nCloses #7\n")
    assert f"{TITLE}\n\n{BODY}" in pushed(host, "prompt")


def test_gitlab_revises_until_three_in_a_row_were_not_asked_for(host, gitlab):
    holds(host, ".gitlab/fix-bug.yaml", FIX_BUG)
    assert gitlab("fix-issue", "1", ISSUE="7").code == 0
    branch, host.logs = host.request["head"], LOGS
    host.threads = [*THREADS, (False, [("project_1_bot_0", HIDDEN)])]

    def count_of(number):
        return zipfile.ZipFile(io.BytesIO(host.archives[number])).read("engine-run/unasked")

    def set_count(number, count):
        old = zipfile.ZipFile(io.BytesIO(host.archives[number]))
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as new:
            for each in old.infolist():
                new.writestr(each, count if each.filename.endswith("/unasked") else old.read(each))
        host.archives[number] = packed.getvalue()

    def moves(name, number, **variables):
        before = host.tip(branch)
        job = gitlab(name, number, CI_MERGE_REQUEST_IID="8", **variables)
        assert job.code == 0, job
        return host.tip(branch) != before

    assert moves("revise-after-failure", "2")
    prompt = pushed(host, "prompt")
    assert all(each in prompt for each in ("calc.py:2", "Say why", "E501 line"))
    assert HIDDEN not in prompt
    assert count_of("2") == b"1\n"
    set_count("2", "2\n")  # in place of another whole run
    assert moves("revise-after-failure", "3")
    assert not moves("revise-after-failure", "4")
    assert moves("revise", "5", CI_JOB_MANUAL="true")
    assert (count_of("3"), count_of("5")) == (b"3\n", b"0\n")
    assert host.request["body"].endswith("\nCloses #7\n")


def test_gitlab_reviews_a_merge_request(host, gitlab):
    holds(host, ".gitlab/review.yaml", REVIEW)
    variables = {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main", "CI_MERGE_REQUEST_IID": "9"}
    job = gitlab("review", "1", proposal(host), **variables)
    assert job.code == 1, job
    assert "It is wrong." in host.notes["9"]
