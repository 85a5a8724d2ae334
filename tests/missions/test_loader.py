import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import missions
from missions import (
    Check,
    Command,
    Limits,
    MissionError,
    Price,
    Tests,
    load_mission,
    override_limits,
)
from missions.scalars import parse_count, parse_duration
from tests.missions.samples import FULL, SMALL, faults, load


def test_exports_exist():
    assert all(hasattr(missions, name) for name in missions.__all__)


def test_defaults():
    mission = load(SMALL)
    assert mission.checks == (Check(name="make test", run=Command("make test"), timeout=600),)
    assert (mission.repo, mission.base, mission.workdir) == (None, "HEAD", ".")
    assert mission.limits == Limits(cost=None, tokens=None, time=7200, parallel=4, attempts=3)
    assert (mission.roles.worker, mission.roles.confirmer, mission.tasks) == (None, None, ())
    assert (mission.sandbox.kind, mission.sandbox.setup_hosts) == ("auto", None)


def test_every_key():
    mission = load(FULL)
    assert mission.goal == "Upgrade to 1.10 in the café"
    assert mission.repo == Path("/work dir/my repo")
    assert (mission.base, mission.workdir) == ("0123456", "app")
    assert mission.context == (Path("/work dir/ci/notes.md"), Path.home() / "spec.pdf")
    assert mission.setup.text == "pip install lib==1.10"
    assert mission.services[0].ready.script == "pg_isready"
    assert mission.checks[1] == Check(
        name="tests",
        run=Command("cd app\npytest\n", text="cd app\npytest"),
        timeout=5400,
        junit="out/*.xml",
        proof=True,
        allow_preexisting=True,
        retries=2,
    )
    assert mission.protect == ("./.github/", "LICENSE")
    local = mission.models["local"]
    assert (local.name, local.context, local.headers) == ("local", 32000, {"X-Team": "7"})
    assert local.price == Price(input=0.5, output=2, cached=0)
    assert local.quirks == {"usage": False, "stop": ["no", 1]}
    assert mission.models["other"].name == "wire-name"
    worker = mission.roles.worker
    assert (worker.instructions, worker.context_budget) == ("no", 1_500_000)
    assert (worker.timeout, worker.idle_timeout, worker.temperature) == (90, 0.5, 0)
    assert worker.tools.deny == ("run(git push*)",)
    assert worker.mcp["docs"].command.script == "npx 'docs server'"
    assert mission.roles.validators[1].script == Path("/work dir/ci/turns.yaml")
    assert mission.roles.confirmer == "none"
    first, each = mission.tasks
    assert (first.prompt, first.tests, first.setup, first.worker) == ("1:30", None, None, None)
    assert (each.needs, each.for_each.glob) == (("first",), "packages/*")
    assert each.tests == Tests(paths=("spec/**",), may_change=True)
    assert mission.limits == Limits(cost=5, tokens=2_000_000, time=10800, parallel=8, attempts=1)
    assert mission.sandbox.env == {"CI": None, "LANG": None}
    assert (mission.sandbox.memory, mission.sandbox.setup_hosts) == (4 * 2**30, ())
    assert mission.gateway.patterns == (r"tok_\w+",)


def test_all_faults_come_at_once_in_file_order():
    assert faults("""\
        gaol: g
        roles:
          worker: {model: locl, timeout: x}
        models:
          local: {context: big}
        checks: x
        checks: y
        """) == [
        "1:1: gaol: unknown key `gaol`; did you mean `goal`?",
        "3:12: roles.worker.model: unknown model `locl`; did you mean `local`?",
        "3:34: roles.worker.timeout: `x` is not a duration above zero, such as 90s, 10m or 1h30m",
        "5:20: models.local.context: `big` is not a count above zero, such as 32000, 32k or 2M",
        "7:1: duplicate key `checks`, first on line 6",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("limits: {attempts: 0}", "a whole number from 1 up"),
        ("limits: {attempts: 2.5}", "a whole number"),
        ("limits: {attempts: true}", "a whole number"),
        ("limits: {attempts: '2'}", "found `2` as text"),
        ("limits: {cost: -1}", "a number from 0 up"),
        ("limits: {cost: .inf}", "a number from 0 up"),
        ("limits: {cost: $5}", "a number from 0 up"),
        ("limits: {cost: }", "found nothing"),
        ("limits: {cost:5}", "put a space after the colon"),
        ("limits: {time: 1:30}", "not a duration"),
        ("limits: 5", "expected a mapping"),
        ("sandbox: {kind: bwarp}", "did you mean `bwrap`?"),
        ("sandbox: {ports: 70000}", "from 1 to 65535"),
        ("sandbox: {memory: 512}", "at least 1M"),
        ("sandbox: {env: A=b}", "the name of a variable"),
        ("workdir: ../up", "leaves the repository"),
        ("protect: /etc/*", "leaves the repository"),
        ("carry: a/../../b", "leaves the repository"),
        (r"protect: tests\unit", "separate folders with /"),
        ("tests: {may_change: no}", "expected true or false"),
        ("gateway: {patterns: '('}", "not a valid regular expression"),
        ("gateway: {patterns: 'x*'}", "matches empty text"),
        ("setup: [a, b]", "expected a command, found a list"),
        ("setup: ' '", "may not be empty"),
        ('setup: "a\\0b"', "NUL"),
        ("services: {ready: x}", "the key `run` is missing"),
        ("models: {m: {base_url: 'localhost:8080'}}", "expected an address"),
        ("models: {m: {price: {input: 1}}}", "the key `output` is missing"),
        ("models: {m: {key_env: A, key_command: b}}", "not both"),
        ("models: {m: {context: 1k, max_output: 2k}}", "larger than"),
        ("roles: {validators: {}}", "did you mean `validator`?"),
        ("roles: {confirmer: off}", "unknown value `off`"),
        ("roles: {worker: {backend: claud, login: true}}", "did you mean `claude`?"),
        ("roles: {worker: {backnd: claude, login: true}}", "did you mean `backend`?"),
        ("roles: {worker: {model: opnai/gpt-5}}", "did you mean `openai/gpt-5`?"),
        ("roles: {worker: {fallback: gpt-5}}", "add it to `models`"),
        ("roles: {worker: {login: true}}", "the `http` backend takes no `login`"),
        ("roles: {worker: {backend: claude, login: yes}}", "expected true or false"),
        ("roles: {worker: {backend: claude, login: true, max_cost: 1}}", "cannot be capped"),
        ("roles: {worker: {backend: command}}", "needs the key `command`"),
        ("roles: {worker: {backend: script}}", "needs the key `script`"),
        ("roles: {worker: {backend: single}}", "cannot work"),
        ("roles: {worker: {approve: true}}", "only a planner"),
        ("roles: {validator: {backend: single, tools: {deny: run}}}", "takes no `tools`"),
        ("roles: {validator: [{name: a}, {name: a}]}", "another validator"),
        ("tasks: [{id: a}, {id: a}]", "duplicate task id `a`"),
        ("tasks: [{id: lexer}, {id: b, needs: lexr}]", "did you mean `lexer`?"),
        ("tasks: [{id: a, needs: b}, {id: b, needs: c}, {id: c, needs: a}]", "a -> b -> c -> a"),
        ("tasks: [{id: a, needs: a}]", "a -> a"),
        ("tasks: [{id: 'a[1]'}]", "without [ or ]"),
        ("tasks: [{id: a}, {id: repair}]", "the engine's own"),
        ("tasks: [{prompt: p}]", "the key `id` is missing"),
        ("tasks: [{id: a, paths: []}]", "allows no change"),
        ("tasks: [{id: a, worker: {model: nope}}]", "unknown model"),
        ("tasks: [{id: a, checks: {name: make test, run: x}}]", "one of the mission's checks"),
        ("tasks: [{id: a, for_each: []}]", "no items"),
        ("tasks: [{id: a, for_each: {glob: a, run: b}}]", "expected a list, {glob"),
        ("base: ${{ inputs.nope }}", "unknown input `nope`"),
        ("base: ${{ secrets.KEY }}", "unknown mark `${{ secrets.KEY }}`"),
        ("base: ${{ inputs.a", "unknown mark"),
        ("base: ${{ item }}", "has no value here"),
        ("tasks: [{id: '${{ item }}', for_each: a}]", "has no value here"),
        ("tasks: [{id: a, for_each: a, checks: {run: x, timeout: '${{ item }}'}}]", "only be put"),
        ("tasks: [{id: a, for_each: {run: ls}, lock: '${{ item.x }}'}]", "a list of mappings"),
        ("tasks: [{id: a, for_each: [{dir: x}], lock: '${{ item.dri }}'}]", "did you mean `dir`"),
        ("inputs: {a: [1]}", "text or a number"),
        ("inputs: {a: }", "give --input a=VALUE"),
    ],
)
def test_one_mistake_is_one_fault(line, message):
    [fault] = faults(SMALL + line)
    assert fault.startswith("3:")
    assert message in fault


def test_a_mission_needs_a_gate():
    [fault] = faults("goal: g\nroles: {confirmer: {}}")
    assert "neither checks nor a validator" in fault
    assert load("goal: g\nroles: {validator: {}}").roles.validators
    assert load("goal: g\ntasks: {id: a, checks: x}").tasks[0].prompt == "g"
    assert faults("goal: g\ncheks: x") == [
        "2:1: cheks: unknown key `cheks`; did you mean `checks`?"
    ]


def test_so_does_each_task():
    tasks = "goal: g\ntasks:\n  - {id: a, checks: x}\n  - {id: b, checks: []}\n  - {id: c}\n"
    lack = "this task has neither checks nor a validator"
    assert [fault.partition(",")[0] for fault in faults(tasks)] == [
        f"4:5: tasks[b]: {lack}",
        f"5:5: tasks[c]: {lack}",
    ]
    assert len(load(tasks + "checks: y").tasks) == 3
    assert len(load(tasks + "roles: {validator: {}}").tasks) == 3


def test_check_names_are_unique():
    mission = load("goal: g\nchecks: [x, x]\ntasks: {id: a, checks: x}")
    names = [check.name for check in mission.checks + mission.tasks[0].checks]
    assert names == ["x", "x (2)", "x (3)"]


def test_inputs():
    text = "goal: ${{inputs.a}} ${{ inputs.b }} ${{ '${{' }}\nchecks: x\ninputs: {a: 1, b: two}"
    assert load(text, inputs={"a": "${{ inputs.b }}"}).goal == "${{ inputs.b }} two ${{"
    [fault] = faults(text, inputs={"bb": "3"})
    assert "unknown input `bb`; did you mean `b`?" in fault


def test_a_key_in_place_of_its_variable_is_not_repeated():
    [fault] = faults(SMALL + "models: {m: {key_env: sk-made-up-1234}}")
    assert "made-up" not in fault


def test_control_codes_stay_text():
    [fault] = faults(SMALL + '"\\e[2J\\n::error::": 1')
    assert fault.isprintable()


def test_backends_of_other_packages():
    text = SMALL + "roles: {worker: {backend: mine, command: x}}"
    assert load(text, backends=lambda: ["mine"]).roles.worker.backend == "mine"
    assert "unknown value `mine`" in faults(text)[0]


def test_the_engine_can_place_its_own_findings():
    mission = load(SMALL + "roles:\n  validator:\n    backend: claude\n")
    assert str(mission.fault(("roles", "validator", 0, "backend"), "m")).endswith(".yaml:5:5: m")
    assert mission.fault(("roles", "worker", "model"), "m").line == 3
    assert mission == load("\n\n" + SMALL + "roles: {validator: {backend: claude}}")


def test_a_missing_file(tmp_path):
    with pytest.raises(MissionError, match=r"gone\.yaml: cannot read the file") as caught:
        load_mission(tmp_path / "gone.yaml")
    assert pickle.loads(pickle.dumps(caught.value)).faults == caught.value.faults


def test_quantities():
    assert [parse_duration(t) for t in ("90", "1.5m", "1h 30m", "1d")] == [90, 90, 5400, 86400]
    assert [parse_count(t) for t in ("7", "32K", "0.1M", "1_000")] == [7, 32000, 100000, 1000]
    for text in ("", "0", "-1", "1h30", "nan", "1,000"):
        with pytest.raises(ValueError, match="not a duration"):
            parse_duration(text)
    for text in ("", "0", "1.5", "32.000", "32,000", "1e3"):
        with pytest.raises(ValueError, match="not a count"):
            parse_count(text)


def test_override_limits():
    limits = Limits(cost=1, tokens=5, parallel=9)
    changed = override_limits(limits, {"cost": "5", "time": "3h", "tokens": "none"})
    assert changed == Limits(cost=5, time=10800, parallel=9)
    with pytest.raises(MissionError) as caught:
        override_limits(limits, {"cots": "5", "cost": "null", "attempts": "0"})
    assert len(caught.value.faults) == 3
    assert str(caught.value).startswith("--limit: cots: unknown key `cots`; did you mean `cost`?")


ODD_VALUES = ["", "~", "[]", "{}", "[[]]", "[~]", "{a: b}", "[{}]", "0", "x", "''", "${{ item }}"]


@given(st.data())
def test_any_wrong_value_is_a_fault_and_never_a_crash(data):
    lines = FULL.splitlines()
    for index in data.draw(st.lists(st.integers(0, len(lines) - 1), min_size=1, max_size=4)):
        below = lines[index + 1] if index + 1 < len(lines) else ""
        if ": " in lines[index] and not below.startswith("      "):
            lines[index] = (
                f"{lines[index].split(': ')[0]}: {data.draw(st.sampled_from(ODD_VALUES))}"
            )
    try:
        outcome = [load("\n".join(lines)).goal]
    except MissionError as error:
        outcome = [fault.line for fault in error.faults]
    assert outcome
    assert all(outcome)
