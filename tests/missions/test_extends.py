import os

import pytest
import yaml

from missions import MissionError, load_mission, parse_mission, render_plan
from missions.extends import MAX_FILES, MAX_LEVELS
from tests.missions.test_schema import is_valid

TEAM = """
checks:
  - {name: lint, run: ruff check}
  - {run: pytest, proof: true}
criteria: It is documented.
protect: [ci/]
require: checked
tests: {waivers: never, definition: [a.cfg]}
setup: make
limits: {cost: 5, attempts: 2}
models: {m: {base_url: "http://localhost:1", headers: {A: old}}}
sandbox: {env: {A: a}, allow_hosts: [a.example]}
gateway: {mask: [TOKEN], patterns: ["tok-[0-9]+"]}
roles:
  worker: {model: m, max_turns: 5}
  validator: [{name: security, model: m, instructions: Be strict.}, {model: m}]
  confirmer: {model: m, max_turns: 5}
"""


@pytest.fixture
def load(tmp_path):
    def load(own="", team=TEAM, inputs=None, **others):
        (tmp_path / "team").mkdir(exist_ok=True)
        for name, text in {"team": team, **others}.items():
            (tmp_path / f"team/{name}.yaml").write_text(text)
        head = "goal: g\n" + ("" if "extends" in own else "extends: team/team.yaml\n")
        (tmp_path / "mission.yaml").write_text(head + own)
        return load_mission(tmp_path / "mission.yaml", inputs=inputs or {})

    return load


def faults(load, *args, **files):
    with pytest.raises(MissionError) as caught:
        load(*args, **files)
    return [(f.file.rpartition("/")[2], f.line, f.message) for f in caught.value.faults]


def replaced(mission):
    return sorted(each.setting for each in mission.replaced)


def test_the_gate_adds_up(load):
    mission = load("""
checks: [mypy, pytest]
criteria: [It is quick., It is documented.]
protect: docs/
require: [judged, checked]
gateway: {mask: KEY, patterns: key-.+}
roles: {validator: {model: m}}
""")
    assert [check.name for check in mission.checks] == ["lint", "pytest", "mypy", "pytest (2)"]
    assert mission.checks[1].proof
    assert mission.criteria == ("It is documented.", "It is quick.")
    assert (mission.protect, mission.require) == (("ci/", "docs/"), ("checked", "judged"))
    assert mission.gateway.mask == ("TOKEN", "KEY")
    assert mission.gateway.patterns == ("tok-[0-9]+", "key-.+")
    assert len(mission.roles.validators) == 3
    assert not mission.replaced


@pytest.mark.parametrize(
    "own",
    [
        "checks: []\ncriteria: []\nprotect: []\nrequire: []\nroles: {validator: []}",
        "checks:\nroles:\ngateway:\ntests:\nmodels:\nsandbox:",
        "checks: null\nroles: {validator: null}\ngateway: {mask: null, patterns: []}",
        "checks: [{run: pytest, proof: true}, {name: lint, run: ruff check}]\nsetup: make",
    ],
)
def test_what_is_empty_or_the_same_changes_nothing(load, own):
    mission = load(own)
    assert mission == load()
    assert not mission.replaced


def test_what_replaces_and_what_merges(load, tmp_path):
    mission = load("""
checks: [{name: lint, run: 'true'}, {name: pytest, run: pytest -x}]
tests: {waivers: approve, definition: b.cfg}
setup: null
limits: {cost: 9}
models: {m: {headers: {A: new, B: b}}}
sandbox: {env: {B: b}, allow_hosts: b.example}
roles:
  worker: [{backend: claude}, {backend: codex}]
  validator: {name: security, model: m}
  confirmer: {model: m}
""")
    assert [check.run.text for check in mission.checks] == ["true", "pytest -x"]
    assert (mission.tests.definition, mission.setup) == (("b.cfg",), None)
    assert (mission.limits.cost, mission.limits.attempts) == (9, 2)
    assert mission.models["m"].base_url == "http://localhost:1"
    assert mission.models["m"].headers == {"A": "new", "B": "b"}
    assert mission.sandbox.env == {"A": "a", "B": "b"}
    assert [(role.model, role.max_turns) for role in mission.roles.ladder] == [(None, 100)] * 2
    assert [role.instructions for role in mission.roles.validators] == ["", ""]
    assert mission.roles.confirmer.max_turns == 100
    assert replaced(mission) == [
        "checks[lint]",
        "checks[pytest]",
        "models.m.headers.A",
        "roles.confirmer",
        "roles.validator[security]",
        "sandbox.allow_hosts",
        "setup",
        "tests.definition",
        "tests.waivers",
    ]
    by_name = {each.setting: each for each in mission.replaced}
    assert by_name["tests.waivers"].values == ("never", "approve")
    assert by_name["tests.waivers"].was_at == f"{tmp_path}/team/team.yaml:8"
    assert by_name["models.m.headers.A"].values is None


def test_no_negated_glob_frees_what_a_lower_file_protects(load):
    assert load("protect: [src/, '!*.md']").protect == ("src/", "!*.md", "ci/")


def test_later_files_lie_on_earlier_ones_and_a_shared_file_is_laid_once(load):
    mission = load(
        "extends: [team/a.yaml, team/b.yaml]",
        a="extends: team.yaml\nsetup: a\nworkdir: a",
        b="extends: team.yaml\nworkdir: b",
    )
    assert [file.path.stem for file in mission.extended] == ["team", "a", "b"]
    assert (mission.setup.text, mission.workdir, len(mission.roles.validators)) == ("a", "b", 2)


def test_paths_start_from_their_own_file(load, tmp_path):
    team = """
context: notes.md
checks: {run: x, holdout: hidden}
sandbox: {read: ../data}
roles: {worker: {backend: script, script: turns.yaml}}
"""
    mission = load("checks: {run: x, holdout: hidden}\nsandbox: {write: out}", team)
    assert [c.holdout for c in mission.checks] == [tmp_path / "team/hidden", tmp_path / "hidden"]
    assert mission.context == (tmp_path / "team/notes.md",)
    assert mission.roles.worker.script == tmp_path / "team/turns.yaml"
    assert mission.sandbox.read + mission.sandbox.write == (tmp_path / "data", tmp_path / "out")
    assert mission.folder_of(("roles", "worker")) == tmp_path / "team"
    assert mission.fault(("checks", 0), "").file == str(tmp_path / "team/team.yaml")
    assert mission.fault(("checks", 1), "").file == str(tmp_path / "mission.yaml")


def test_inputs_are_shared_and_may_choose_the_file(load):
    team = "inputs: {a: team, b: team, c: null}\nchecks: echo ${{ inputs.a }} ${{ inputs.level }}"
    own = "inputs: {a: own, level: lax}\nextends: team/${{ inputs.level }}.yaml"
    mission = load(own, team, {"level": "team", "c": "given"})
    assert mission.inputs == {"a": "own", "b": "team", "c": "given", "level": "team"}
    assert mission.checks[0].run.text == "echo own team"
    assert replaced(mission) == ["inputs.a"]
    assert faults(load, "inputs: {level: x}", team)[0][:2] == ("team.yaml", 1)


@pytest.mark.parametrize(
    ("own", "team", "where", "words"),
    [
        ("checks: x", "\ncheks: y", ("team.yaml", 2), "did you mean `checks`"),
        ("checks: [x, {run: y, proof: 3}]", "checks: z", ("mission.yaml", 3), "checks[1].proof"),
        ("checks: x\nlimits: {cost: 1}", "limits: {cost: lots}", ("team.yaml", 1), "limits.cost"),
        (
            "checks: x\nroles: {worker: {}}",
            "roles: {worker: {modle: m}}",
            ("team.yaml", 1),
            "modle",
        ),
        ("checks: x", "roles: {validator: {model: m}}", ("team.yaml", 1), "unknown model"),
        ("checks: x\nroles: 3", "roles: {}", ("mission.yaml", 4), "expected a mapping"),
        ("checks: x", "a: [", ("team.yaml", 2), "brackets"),
        ("checks: x", "setup: a\nsetup: b", ("team.yaml", 2), "duplicate key"),
        ("checks: x", "# nothing", ("team.yaml", 1), "expected a mapping"),
        (
            "checks: [{name: lint, run: a}, {name: lint, run: b}]",
            TEAM,
            ("mission.yaml", 3),
            "named",
        ),
        ("", "\nextends: gone.yaml", ("team.yaml", 2), "team/gone.yaml"),
        ("", "extends: team.yaml", ("team.yaml", 1), "cycle"),
        ("", "extends: ../mission.yaml", ("team.yaml", 1), "cycle"),
        ("extends: team", "", ("mission.yaml", 2), "not a file"),
        ("extends: {a: b}", "", ("mission.yaml", 2), "expected text"),
        ("extends: ''", "", ("mission.yaml", 2), "empty"),
    ],
)
def test_a_fault_names_its_own_file(load, own, team, where, words):
    ((file, line, message),) = faults(load, own, team)
    assert (file, line) == where
    assert words in message


def test_links_and_pipes_end_the_search(load, tmp_path):
    load()
    (tmp_path / "team/loop").symlink_to(".")
    os.mkfifo(tmp_path / "pipe")
    assert "cycle" in faults(load, team="extends: loop/team.yaml")[0][2]
    assert "not a file" in faults(load, "extends: pipe")[0][2]


def test_limits(load, monkeypatch):
    chain = {f"f{n}": f"extends: f{n + 1}.yaml" for n in range(1, MAX_LEVELS)}
    chain[f"f{MAX_LEVELS}"] = "checks: x"
    assert len(load("extends: team/f1.yaml", **chain).extended) == MAX_LEVELS
    assert "levels" in faults(load, team="extends: f1.yaml")[0][2]
    many = {f"f{n}": "checks: x" for n in range(MAX_FILES + 1)}
    listed = f"extends: {[f'team/{name}.yaml' for name in many]}"
    assert "more files" in faults(load, listed, **many)[0][2]
    monkeypatch.setattr("missions.extends.MAX_VALUES", 50)
    assert "values in all" in faults(load, listed)[0][2]
    monkeypatch.setattr("missions.extends.MAX_BYTES", 50)
    assert "MiB in all" in faults(load, listed)[0][2]


def test_a_saved_plan_and_a_second_load_need_no_file(load, tmp_path):
    (tmp_path / ".git").mkdir()
    mission = load("checks: mypy\nroles: {planner: {model: m}}", TEAM + "context: notes.md")
    (tmp_path / "team/team.yaml").unlink()
    again = parse_mission(mission.path.read_bytes(), mission.path, extended=mission.extended)
    assert again == mission

    text = render_plan(mission, [{"id": "a", "prompt": "p"}])
    plan = parse_mission(text.encode(), "/elsewhere/plan.yaml")
    assert "extends" not in yaml.safe_load(text)
    assert (plan.checks, plan.context) == (mission.checks, mission.context)
    assert plan.roles.validators == mission.roles.validators
    assert plan.protect == ("ci/", "./team/team.yaml")


def test_the_schema_lets_the_goal_come_from_below():
    assert is_valid("extends: [a.yaml, b.yaml]")
    assert is_valid("goal: g\nextends: a.yaml")
    assert not is_valid("checks: x")
