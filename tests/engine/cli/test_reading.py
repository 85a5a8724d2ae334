import json
import shlex
import subprocess
import sys

import jsonschema
import pytest

from engine.reports.schemas import event_schema, result_schema, verdict_schema
from tests.engine.cli.conftest import HOSTILE, assert_inert
from tests.support.missions import FIX, MEND, PASS, command, says
from tests.support.model_server import Reply, Tokens, call

pytestmark = pytest.mark.slow


def closed(schema):
    """The same schema, but a key that it does not name is a fault."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: closed(value) for key, value in schema.items()}
    return {"additionalProperties": False, **schema} if "required" in schema else schema


def assert_follows_the_schemas(ran):
    jsonschema.validate(ran.result, closed(result_schema()))
    schema = event_schema()
    kinds = {c["if"]["properties"]["type"]["const"]: closed(c["then"]) for c in schema["allOf"]}
    validator = jsonschema.Draft202012Validator(schema)
    for event in ran.events():
        validator.validate(event)
        own = {key: value for key, value in event.items() if key not in schema["properties"]}
        jsonschema.Draft202012Validator(kinds[event["type"]]).validate(own)


def next_commands(screen):
    return [shlex.split(line, comments=True) for line in screen.split("Next\n")[1].splitlines()]


def test_progress_is_plain_lines_and_the_last_screen_explains(mixed):
    _, ran = mixed
    assert_inert(ran.stdout + ran.stderr)
    assert "good: validator says FAIL: look" in ran.stderr
    assert ran.stdout.startswith("\nFAILED: bad: ")
    for fact in ("1 passed, 1 failed", "`! cat wrong.txt` failed", "forged", ran.branch, "$0.0"):
        assert fact in ran.stdout
    assert ["engine", "resume", "../run-1", "--retry-failed"] in next_commands(ran.stdout)


def test_status_repeats_the_last_screen_and_the_result(mixed):
    project, ran = mixed
    assert project.engine("status").stdout == ran.stdout.removeprefix("\n")
    printed = project.engine("status", ran.folder, "--json").stdout
    assert_inert(printed)
    seconds = pytest.approx(ran.result["seconds"], abs=0.01)  # the journal has milliseconds
    assert json.loads(printed) == ran.result | {"seconds": seconds}


def test_status_imports_no_client_or_renderer(mixed):
    project, _ = mixed
    code = "import sys, engine.cli; engine.cli.main(['status']); print(*sys.modules)"
    python = [sys.executable, "-P", "-c", code]
    loaded = subprocess.check_output(python, cwd=project.path, env=project.env, text=True).split()
    assert "FAILED:" in loaded
    assert not {"httpx", "yaml", "rich", "jinja2", "missions"}.intersection(loaded)


def test_show_has_what_was_said_and_done(mixed):
    project, _ = mixed
    shown = project.engine("show").stdout
    assert_inert(shown)
    marks = ["== good", "First try.", "says FAIL", "-- attempt 2", "return a + b", "== bad"]
    assert sorted(marks, key=shown.index) == marks
    assert "[bold red]markup[/]" in shown
    narrowed = project.engine("show", "good", "--attempt", "2", "--role", "worker").stdout
    assert [mark for mark in marks if mark in narrowed] == ["== good", "return a + b"]
    unknown = project.engine("show", "goof")
    assert (unknown.code, "It has: good, bad" in unknown.stderr) == (2, True)


def test_verdicts_are_json_lines_with_the_judges_own_text(mixed):
    project, ran = mixed
    printed = project.engine("verdicts").stdout
    assert_inert(printed)
    verdicts = [json.loads(line) for line in printed.splitlines()]
    assert verdicts == ran.tasks["good"]["verdicts"]
    assert [each["verdict"] for each in verdicts] == ["fail", "pass", "pass"]
    assert verdicts[0]["summary"] == HOSTILE
    for verdict in (*verdicts, json.loads(says("pass")[6:-1])):
        jsonschema.validate(verdict, closed(verdict_schema()))


def test_diff_shows_failed_work_too(mixed):
    project, _ = mixed
    whole = project.engine("diff")
    assert_inert(whole.stdout)
    marks = ["# passed: good", "+    return a + b", "# bad, attempt 2, failed", "b/wrong.txt"]
    assert sorted(marks, key=whole.stdout.index) == marks
    assert "--raw" in whole.stderr
    assert "\x1b[2J" in project.engine("diff", "bad", "--raw").stdout
    assert "calc.py |" in project.engine("diff", "--stat").stdout


def test_a_real_run_follows_the_schemas(mixed):
    project, ran = mixed
    assert_follows_the_schemas(ran)
    assert json.loads(project.engine("schema", "result").stdout) == result_schema()
    mission = json.loads((project.root / "mission.yaml").read_text())
    jsonschema.validate(mission, json.loads(project.engine("schema").stdout))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(ran.events("verdict")[0] | {"verdict": "maybe"}, event_schema())


def test_the_next_commands_see_a_held_plan_through(project, server):
    tasks = [{"id": "mend", "prompt": "Mend ##[error] it."}, {"id": "other", "prompt": "Idle."}]
    server.queue("planner", call("plan", tasks=tasks))
    server.always("validator", PASS)
    roles = {"planner": {"model": "planner", "approve": True}, "validator": {"model": "validator"}}
    ran = project.run(MEND, "--json", models=server, roles=roles)
    assert ran.code == 5, ran
    assert_inert(ran.stdout)
    assert [json.loads(line) for line in ran.stdout.splitlines()] == ran.events()

    read, approve, resume = (words[1:] for words in next_commands(ran.stderr))
    assert "prompt: Idle." in project.engine(*read).stdout
    assert project.engine(*approve).code == 0
    resumed = project.engine(*resume)
    assert resumed.code == 0, resumed
    assert "the whole change" in resumed.stdout
    assert_follows_the_schemas(resumed)
    assert len(project.engine("verdicts", "final").stdout.splitlines()) == 2
    project.git(*next(words[1:] for words in next_commands(resumed.stdout) if "merge" in words))
    assert "a + b" in (project.path / "calc.py").read_text()


def test_the_limit_to_raise_is_the_one_that_was_reached(project, server):
    limits = {"cost": 100, "tokens": 20_000}
    server.queue("worker", Reply(calls=[FIX], usage=Tokens(15_900, 50)))
    ran = project.run(models=server, roles={"worker": {"model": "worker"}}, limits=limits)
    assert ran.code == 4, ran
    assert next_commands(ran.stdout) == [
        ["engine", "resume", "../run-1", "--limit", "tokens=40000"]
    ]


def test_a_run_is_read_while_it_is_live_and_after_its_engine_died(project):
    running = project.start_run(MEND, roles={"validator": command("sleep 200")})
    project.wait_for("session.started", role="validator")
    assert project.engine("status").stdout.startswith("RUNNING")
    assert "+    return a + b" in project.engine("diff").stdout
    running.kill()
    running.communicate()
    assert project.engine("status").stdout.startswith("INTERRUPTED: its engine died")


def test_a_secret_stays_masked_in_the_diff_and_is_never_applied(project):
    project.env["TOKEN"] = "made-up-secret-value"
    worker = "echo made-up-secret'-'value > leak.txt"
    ran = project.run(worker, gateway={"mask": ["TOKEN"]}, limits={"attempts": 1})
    assert ran.code == 1, ran
    shown = project.engine("diff", "--raw").stdout
    assert "b/leak.txt" in shown
    assert project.env["TOKEN"] not in shown
    assert "holds a secret" in project.engine("apply", "--failed", "main").stderr
    assert not (project.path / "leak.txt").exists()


def test_any_text_works_in_a_locale_that_cannot_spell_it(project):
    project.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    ran = project.run(f"{MEND}; echo señor > 津", goal="Señor 津")
    assert (ran.code, "Señor 津" in ran.stdout) == (0, True), ran
    assert project.git("show", f"{ran.branch}:津") == "señor\n"
