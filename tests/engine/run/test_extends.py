"""A mission that extends a team's file, through the commands that read a mission."""

import json
import shutil

import pytest
import trio

from engine.preflight.source import for_review
from tests.support.missions import CHECK, FIXED, MEND, command, says

pytestmark = pytest.mark.slow

OWN = "goal: Make add add.\nextends: {}\nlimits: {{attempts: 1}}\n"
GATE = {"checks": [{"name": "adds", "run": CHECK}], "tests": {"waivers": "never"}}


def checks_of(ran):
    return [check["name"] for check in ran.task["checks"]]


def test_check_lists_what_was_replaced_and_the_files_are_protected(project):
    own = OWN.format("team/gate.yaml") + "tests: {waivers: approve}\n"
    worker = command(f"{MEND}; echo 'checks: x' > team/gate.yaml")
    gate = {**GATE, "roles": {"worker": worker}}
    project.commit({"mission.yaml": own, "team/gate.yaml": json.dumps(gate), "team/tell.sh": ""})

    checked = project.engine("check", "mission.yaml")
    assert checked.code == 0, checked
    assert "tests.waivers: `never`" in checked.stdout

    ran = project.engine("run", "mission.yaml", "--out", project.new_out())
    assert (ran.code, ran.task["code"]) == (1, "protected_path"), ran

    project.write({"team/gate.yaml": json.dumps({**gate, "notify": "sh tell.sh"})})
    refused = project.engine("check", "mission.yaml")
    assert refused.code == 2
    assert "team/gate.yaml:1:" in refused.stderr


def test_resume_and_revise_keep_the_gate_that_the_run_began_with(project):
    team, clone = project.root / "team.yaml", project.root / "clone"
    roles = {"worker": command(MEND), "validator": command(says("pass"))}
    team.write_text(json.dumps({**GATE, "roles": roles}))
    own = OWN.format("../team.yaml") + "tasks: [{id: main, approve: true}]\n"
    project.commit({"mission.yaml": own})
    assert project.engine("run", "mission.yaml", "--out", project.new_out()).code == 5
    first = project.out

    team.write_text(json.dumps({"checks": {"name": "newer", "run": "true"}, "roles": roles}))
    held = project.resume()
    assert held.code == 5, held
    assert any(str(team) in each and "--mission" in each for each in held.result["warnings"])
    changed = project.engine(
        "revise", first, "--mission", "mission.yaml", "--out", project.new_out()
    )
    assert checks_of(changed) == ["newer"], changed

    team.unlink()
    project.git("clone", "-q", project.path, clone)
    shutil.rmtree(project.path)
    project.path, project.out = clone, first
    assert project.engine("approve", first, "main").code == 0
    passed = project.resume("--repo", clone)
    assert (passed.code, checks_of(passed)) == (0, ["adds"]), passed
    revised = project.engine("revise", first, "--out", project.new_out())
    assert revised.events("run.started")[0]["checks"] == ["adds"], revised
    assert (revised.folder / "files/extended-1.yaml").is_file()


@pytest.mark.parametrize("is_inside", [True, False])
def test_a_review_reads_extended_files_from_the_ref(project, is_inside):
    file = project.path / "mission.yaml" if is_inside else project.root / "mission.yaml"
    file.write_text(OWN.format(project.path / "team/gate.yaml"))
    project.commit({"team/gate.yaml": json.dumps(GATE)})
    project.git("switch", "-qc", "change")
    project.commit({"calc.py": FIXED})
    project.write({"team/gate.yaml": "not: [a mission"})

    ran = project.engine("review", file, "--base", "main", "--out", project.new_out())
    assert (ran.code, checks_of(ran)) == (0, ["adds"]), ran
    if is_inside:
        return
    project.commit({"team/gate.yaml": "checks: {name: adds, run: 'true'}"})
    ran = project.engine("review", file, "--base", "main", "--out", project.new_out())
    assert (ran.code, ran.task["code"]) == (1, "protected_path"), ran

    (project.path / "team").rename(project.root / "elsewhere")
    (project.path / "team").symlink_to(project.root / "elsewhere")
    refused = project.engine("review", file, "--base", "main", "--out", project.new_out())
    assert (refused.code, "link" in refused.stderr) == (2, True), refused


def test_a_file_in_a_submodule_is_reviewed_as_the_ref_pins_it(project, monkeypatch):
    module = project.path / "team"
    project.git("init", "-q", "team")

    def pin(check):
        (module / "gate.yaml").write_text(f"checks: {check}")
        project.git("add", "-A", cwd=module)
        project.git("commit", "-qm", "A gate", cwd=module)
        project.commit({"mission.yaml": OWN.format("team/gate.yaml")})

    pin("strict")
    project.git("switch", "-qc", "change")
    pin("lax")
    monkeypatch.chdir(project.path)
    source = trio.run(for_review, project.path / "mission.yaml", {}, "main")
    assert [check.name for check in source.mission.checks] == ["strict"]
    assert "team" in source.own_files


def test_a_secret_in_an_extended_file_stays_out_of_the_folder(project):
    secret = project.env["DB_PASSWORD"] = "a-named-secret-42"
    team = project.root / "team.yaml"
    team.write_text(f"gateway: {{mask: DB_PASSWORD}}  # {secret}")
    ran = project.run(MEND, extends=team.name, tasks=[{"id": "main", "approve": True}])
    assert ran.code == 5, ran
    assert secret not in (ran.folder / "files/extended-1.yaml").read_text()
    team.unlink()
    refused = project.resume()
    assert (refused.code, str(team) in refused.stderr) == (2, True), refused
