import socket
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.agents.roles import ResolvedRoles
from engine.onboarding.agents import KEYS, find_offers
from engine.onboarding.draft import choose_roles, draft_mission
from engine.onboarding.project import Findings, Suite, find_suites
from missions import load_mission, parse_mission
from tests.support.missions import FIX, FIXED, MEND, PASS, command
from tests.support.parts import need_program
from tests.support.terminal import at_its_prompt
from workers import resolve_model

PYTEST = "python -m pytest -q"


def test_each_suggested_model_has_a_list_price():
    assert all(resolve_model(label, {}).price for label in KEYS.values())


def test_judges_come_from_other_makers(newcomer):
    newcomer.write({"bin/claude": "#!/bin/sh\n"})
    keys = dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "XAI_API_KEY"), "made-up")
    roles = choose_roles(find_offers(newcomer.env | keys | {"PATH": str(newcomer.path / "bin")}))
    assert {name: offer.role for name, offer in roles.items()} == {
        "worker": {"backend": "claude"},
        "validator": {"model": "openai/gpt-6.2-sol"},
        "confirmer": {"model": "xai/grok-4.7"},
    }


@pytest.mark.parametrize(("judge", "is_shared"), [("codex", False), ("claude", True)])
def test_clis_that_pick_their_models_share_one_only_within_a_maker(judge, is_shared):
    roles = f"roles: {{worker: {{backend: claude}}, validator: {{backend: {judge}}}}}"
    mission = parse_mission(f"goal: g\n{roles}".encode(), "mission.yaml")
    warnings = ResolvedRoles(mission, (), Path, in_image=True).warnings
    assert any("own model" in warning for warning in warnings) is is_shared


def test_of_two_sign_ins_geminis_is_not_offered(newcomer):
    newcomer.write({"bin/gemini": "#!/bin/sh\n", "bin/codex": "#!/bin/sh\n"})
    newcomer.write({".gemini/oauth_creds.json": "{}", ".codex/auth.json": "{}"})
    machine = {"PATH": str(newcomer.path / "bin"), "HOME": str(newcomer.path)}
    offers = find_offers(newcomer.env | machine)
    assert [offer.role for offer in offers] == [{"backend": "codex", "login": True}]


def test_a_local_server_is_found_and_is_sent_nothing(newcomer):
    assert find_offers(newcomer.env) == []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        roles = choose_roles(find_offers(newcomer.env | {"LLAMA_ARG_PORT": str(port)}))
        with listener.accept()[0] as visitor:
            assert visitor.recv(1) == b""
    text = draft_mission("Go.", Findings([Suite("true")]), roles, {})
    mission = parse_mission(text.encode(), Path("mission.yaml"), inputs={})
    assert mission.models[mission.roles.worker.model].base_url == f"http://127.0.0.1:{port}"
    assert mission.tests.waivers == "judges"
    assert "tests: {waivers: approve}" in draft_mission("Go.", Findings(), {}, {})


@given(st.lists(st.sampled_from([*"a:#'\"\n-{é\t\\ ", "${{", "}}", "null", "\x85"]), min_size=1))
def test_any_goal_is_written_as_it_was_given(bits):
    goal = "".join(bits).strip() or "no"
    text = draft_mission(goal, Findings([Suite("make test")]), {}, {})
    assert parse_mission(text.encode(), Path("mission.yaml"), inputs={}).goal == goal


@pytest.mark.slow
def test_from_init_to_a_delivered_branch(newcomer, server):
    newcomer.env["OLLAMA_HOST"] = server.url
    server.queue("qwen3-coder", FIX, "Done.", PASS, PASS)
    assert newcomer.engine("init", "Make add add").code == 0
    ran = newcomer.engine("run", "--out", newcomer.out)
    assert ran.code == 0, ran
    assert newcomer.git("show", f"{ran.branch}:calc.py") == FIXED
    assert ran.task["confirmed"]


CRATE = '[package]\nname = "{}"\nversion = "1.0.0"\n'
WORKSPACES = {
    "cargo": {
        "Cargo.toml": CRATE.format("top") + '[workspace]\nmembers = ["calc"]\n',
        "src/lib.rs": "",
        "calc/Cargo.toml": CRATE.format("calc") + '[lib]\npath = "calc.rs"\n',
        "calc/calc.rs": "pub fn add(a: i8, b: i8) -> i8 { a - b }\n"
        "#[test] fn adds() { assert_eq!(add(2, 3), 5) }",
    },
    "npm": {
        "package.json": '{"workspaces": ["calc"], "scripts": {"test": "node --test"}}',
        ".npmrc": "offline=true\naudit=false\nupdate-notifier=false\n",
        "calc/package.json": '{"name": "calc", "version": "1.0.0", "main": "calc.js"}',
        "calc/calc.js": "exports.add = (a, b) => a - b",
        "add.test.js": 'require("node:test")("add", () => require("assert")'
        '.equal(require("calc").add(2, 3), 5))',
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("tool", WORKSPACES)
def test_what_is_found_for_a_workspace_tests_its_members(project, tool):
    need_program(tool)
    project.commit({"tests/test_calc.py": None, **WORKSPACES[tool]})
    [suite] = find_suites(project.path)
    install = suite.install
    dependencies = {"files": install.files, "install": install.command} if install.command else None
    worker = MEND.replace("calc.py", "calc/calc.*")
    ran = project.run(worker, checks=suite.test, setup=suite.setup, dependencies=dependencies)
    counts = [event.get("tests") for event in ran.events("check.ended")]
    assert (ran.code, counts) == (0, [{"failed": 1}, {"passed": 1}]), ran


@pytest.mark.slow
def test_init_on_a_bare_machine_passes_check_and_overwrites_nothing(newcomer):
    assert "found no agent CLI" in newcomer.engine("init").stdout
    file = newcomer.path / "mission.yaml"
    assert [check.run.text for check in load_mission(file).checks] == [PYTEST]
    checked = newcomer.engine("check")
    assert (checked.code, "roles.worker" in checked.stdout) == (0, True), checked
    before = file.read_text()
    assert newcomer.engine("init", "Another goal").code == 2
    assert file.read_text() == before


@pytest.mark.slow
def test_with_no_test_command_nothing_can_pass_or_be_spent(newcomer, server):
    newcomer.commit({"tests/test_calc.py": None})
    newcomer.env |= {"OPENAI_API_KEY": "made-up-key-123", "OPENAI_BASE_URL": server.url}
    assert "found no test command" in newcomer.engine("init").stdout
    assert "made-up-key" not in (newcomer.path / "mission.yaml").read_text()
    assert newcomer.engine("check").code == 0
    ran = newcomer.engine("run")
    assert (ran.code, "Put your test command" in ran.stderr) == (2, True), ran
    assert server.requests_for("gpt-6.2-sol") == []


@pytest.mark.slow
def test_init_in_a_folder_of_a_repository_works_there(newcomer):
    newcomer.commit({"sub project/Makefile": "test:\n\ttrue\n"})
    assert newcomer.engine("init", cwd=newcomer.path / "sub project").code == 0
    assert load_mission(newcomer.path / "sub project/mission.yaml").workdir == "sub project"


@pytest.mark.slow
def test_doctor_tries_the_sandbox_and_names_keys_without_their_values(newcomer):
    newcomer.env["OPENAI_API_KEY"] = "made-up-key-123"
    ran = newcomer.engine("doctor")
    assert ran.code == 0, ran
    assert "bwrap     works" in ran.stdout
    assert "OPENAI_API_KEY" in ran.stdout
    assert "made-up-key" not in ran.stdout


@pytest.mark.slow
def test_doctor_gives_remedies(newcomer):
    barred = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
    newcomer.write({"bin/bwrap": barred, "bin/git": "#!/bin/sh\necho git version 2.25.1"})
    newcomer.env["PATH"] = f"{newcomer.path / 'bin'}:{newcomer.env['PATH']}"
    ran = newcomer.engine("doctor")
    assert ran.code == 2, ran
    for advice in ("Permission denied", f"profile bwrap {newcomer.path}/bin/bwrap", "git 2.34"):
        assert advice in ran.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limits", "most"),
    [
        ({"cost": 20, "tokens": "1M"}, "at most $15.00 (limits.tokens"),
        ({"cost": 2, "tokens": "1M"}, "at most $2.00 (limits.cost)"),
        ({}, "NO LIMIT"),
    ],
)
def test_check_shows_the_plan_the_prices_the_reach_and_the_most(project, server, limits, most):
    mission = project.mission(
        models={"big": {"base_url": server.url, "price": {"input": 3, "output": 15}}},
        roles={"worker": {"model": "big"}},
        tasks=[{"id": "a"}, {"id": "b", "needs": "a", "for_each": {"glob": "**/*.py"}}],
        sandbox={"allow_hosts": ["docs.example"]},
        limits=limits,
    )
    ran = project.engine("check", mission)
    assert ran.code == 0, ran
    plan = "2 tasks (calc.py, tests/test_calc.py); after a"
    for fact in (plan, "big ($3 in, $15 out", "docs.example", most):
        assert fact in ran.stdout
    assert server.requests_for("big") == []
    assert project.git("status", "--porcelain", "--ignored") == ""


@pytest.mark.slow
def test_check_runs_setup_only_when_asked_and_masks_secrets(project):
    project.env["TOKEN"] = "made-up-secret-value"
    keys = {"goal": "Use made-up-secret-value.", "gateway": {"mask": ["TOKEN"]}}
    mission = project.mission(
        roles={"worker": command(MEND)}, setup="echo one; echo two; exit 9", **keys
    )
    quick = project.engine("check", mission)
    assert (quick.code, "Not tried: `setup`" in quick.stdout) == (0, True), quick
    assert "made-up-secret" not in quick.stdout
    thorough = project.engine("check", mission, "--setup")
    assert (thorough.code, "exited with 9:\n  one\n  two\n" in thorough.stderr) == (2, True), (
        thorough
    )


@pytest.mark.slow
def test_trying_the_checks_keeps_what_was_edited_meanwhile(newcomer):
    recipes = "test:\n\ttrue\nlint:\n\tfalse\n"
    newcomer.commit({"tests/test_calc.py": None, "Makefile": recipes})
    file = newcomer.path / "mission.yaml"
    init = [sys.executable, "-P", "-m", "engine", "init", "Do it."]
    with at_its_prompt(init, newcomer) as (process, terminal):
        edited = file.read_text() + "title: Mine\n"
        file.write_text(edited)
        terminal.write(b"y\n")
        assert process.wait() == 0
    assert file.read_text() == edited
