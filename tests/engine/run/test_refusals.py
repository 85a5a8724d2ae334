"""Exit 2: a clear cause, no model called, and nothing left behind."""

import pytest

from tests.support.missions import MEND, command

WORKER = {"worker": {"model": "worker"}}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"chekcs": ["true"]}, "did you mean `checks`"),
        ({"checks": ["no-such-runner"]}, "cannot start (exit 127)"),
        ({"checks": ["./calc.py"]}, "cannot start (exit 126)"),
        ({"setup": "echo no network; false"}, "no network"),
        ({"tasks": [{"id": "a", "setup": "echo no tool; false"}]}, "no tool"),
        ({"base": "nowhere"}, "'nowhere' is not a commit"),
        ({"workdir": "absent"}, "absent is not a folder of the base"),
        ({"repo": "absent"}, "is not a folder"),
        ({"roles": {}}, "needs `roles.worker`"),
        ({"roles": {"worker": command("no-such-agent --go")}}, "cannot start `no-such-agent`"),
        ({"roles": {"worker": command("~/.local/bin/agent")}}, "cannot start `~/.local/bin/agent`"),
        ({"roles": {"worker": {"model": "openai/gpt-5"}}}, "OPENAI_API_KEY is not set"),
        ({"sandbox": {"read": ["absent"]}}, "does not exist"),
        ({"context": ["absent.md"]}, "absent.md"),
        ({"tasks": [{"id": "a", "for_each": {"glob": "*.rs"}}]}, "has no items"),
        ({"tasks": [{"id": "a", "for_each": {"run": "true"}}]}, "printed nothing"),
    ],
)
@pytest.mark.slow
def test_a_fault_of_the_mission_is_named(project, server, keys, cause):
    ran = project.run(**{"models": server, "roles": WORKER, **keys})
    assert (ran.code, server.requests) == (2, []), ran
    assert cause in ran.stderr
    assert "Traceback" not in ran.stderr
    assert not ran.folder.exists()
    assert not list(project.root.glob("home/.cache/*/work/*"))


@pytest.mark.slow
def test_a_workers_script_that_the_sandbox_lacks_is_named_before_it_runs(project):
    (script := project.root / "agents/mend.sh").parent.mkdir()
    script.write_text(MEND)
    for ran in (
        project.engine("check", project.mission(f"sh {script}")),
        project.run(f"sh {script}"),
    ):
        assert (ran.code, "add its folder to `sandbox.read`" in ran.stderr) == (2, True), ran
    assert project.run(f"sh {script}", sandbox={"read": [str(script.parent)]}).code == 0
    assert project.run(f"sh {script} || {{ {MEND}; }}").code == 0


def test_a_cost_limit_needs_a_price(project):
    models = {"worker": {"base_url": "https://models.invalid/v1"}}
    ran = project.run(models=models, roles=WORKER, limits={"cost": 1})
    assert ran.code == 2, ran
    assert "price" in ran.stderr


def test_a_models_key_is_never_passed_into_the_sandbox(project, server):
    project.env["MY_KEY"] = "made-up-0123456789"
    models = {"worker": {"base_url": server.url, "key_env": "MY_KEY"}}
    ran = project.run(models=models, roles=WORKER, sandbox={"env": ["MY_KEY"]})
    assert ran.code == 2, ran
    assert "never enters a sandbox" in ran.stderr


@pytest.mark.parametrize("name", ["run", "check"])
@pytest.mark.parametrize(
    "keys",
    [
        {"setup": "echo it is $DB_PASSWORD; false"},
        {"tasks": [{"id": "a", "for_each": {"run": "echo it is $DB_PASSWORD >&2; false"}}]},
    ],
)
@pytest.mark.slow
def test_a_refusal_masks_what_a_command_printed(project, name, keys):
    project.env["DB_PASSWORD"] = "a-named-secret-42"
    guarded = {"gateway": {"mask": ["DB_PASSWORD"]}, "sandbox": {"env": ["DB_PASSWORD"]}}
    flags = ["--setup"] if name == "check" else []
    ran = project.engine(name, project.mission(MEND, **guarded, **keys), *flags)
    assert (ran.code, "it is [masked:" in ran.stderr) == (2, True), ran
    assert "a-named-secret-42" not in ran.stderr


@pytest.mark.slow
def test_a_used_folder_and_a_taken_branch_are_refused(project):
    (project.root / "used").mkdir()
    (project.root / "used/mine").write_text("precious")
    ran = project.engine("run", project.mission(MEND), "--out", project.root / "used")
    assert (ran.code, (project.root / "used/mine").read_text()) == (2, "precious"), ran
    for name, cause in [("main", "exists"), ("main/x", "beside"), ("a..b", "not a valid")]:
        ran = project.run(MEND, "--branch", name)
        assert ran.code == 2, ran
        assert cause in ran.stderr


@pytest.mark.slow
def test_an_empty_folder_that_the_user_made_is_used_and_outlasts_a_refusal(project):
    out = project.root / "mine"
    out.mkdir()
    assert project.engine("run", project.mission(MEND, setup="false"), "--out", out).code == 2
    assert list(out.iterdir()) == []
    assert project.engine("run", project.mission(MEND), "--out", out).code == 0


@pytest.mark.slow
def test_the_folder_of_a_run_that_was_killed_before_it_began_is_free(project):
    out = project.root / "killed"
    out.mkdir()
    for name, text in {".gitignore": "*\n", "lock": "", "events.jsonl": ""}.items():
        (out / name).write_text(text)
    assert project.engine("run", project.mission(MEND), "--out", out).code == 0
