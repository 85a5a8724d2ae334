import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from missions import MissionError, read_yaml
from missions.reader import read_tree
from missions.tree import to_data
from tests.missions.samples import FULL, SMALL, faults, load


@pytest.mark.parametrize(
    "saved",
    [
        FULL.encode("utf-8-sig"),
        FULL.replace("\n", "\r\n").encode(),
        FULL.replace("\n", "\r").encode(),
        FULL.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + FULL).encode("utf-16-be"),
        FULL.encode("utf-16-le"),
        FULL.encode("utf-16-be"),
        FULL.encode("utf-32"),
        f"%YAML 1.2\n---\n{FULL}---\n".encode(),
        FULL.rstrip().encode(),
    ],
    ids=lambda _: "",
)
def test_files_as_editors_save_them(saved):
    assert load(saved) == load(FULL)


def test_json_with_tabs():
    data = {"goal": "café 🙂", "checks": ["x"], "limits": {"cost": 1e-05, "tokens": None}}
    mission = load(json.dumps(data, indent="\t").encode())
    assert (mission.goal, mission.limits.cost) == ("café 🙂", 1e-05)


_TEXT = st.text(
    st.characters(exclude_categories=["Cs", "Cc", "Cn"]) | st.sampled_from("\u2028\x85\n\\")
)
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | _TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner),
    max_leaves=8,
)


@given(st.lists(_JSON, max_size=3), st.booleans())
def test_json_is_read_as_json(data, escaped):
    root, found = read_tree(json.dumps(data, ensure_ascii=escaped).encode(), "f")
    assert (to_data(root), found) == (data, [])


def test_anchors_and_merge_keys():
    mission = load(f"""{SMALL}x-judge: &judge {{backend: claude, effort: low, max_turns: 5}}
roles:
  validator: *judge
  confirmer: {{effort: high, <<: [*judge, {{max_turns: 9, timeout: 1}}]}}""")
    confirmer = mission.roles.confirmer
    assert (confirmer.backend, confirmer.effort, confirmer.max_turns) == ("claude", "high", 5)
    assert (confirmer.timeout, mission.roles.validators[0].effort) == (1, "low")


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("roles:\n\tworker: {}", "4:1: a tab cannot indent"),
        ("roles:\n  worker:\n\t\tmodel: a", "5:1: a tab cannot indent"),
        ("base: Fix: the bug", "3:10: a colon and a space"),
        (
            "tasks:\n- id: a\n  checks:\n  - echo a: b",
            "6:5: tasks[a].checks[0].echo a: expected a c",
        ),
        ("setup: echo\n  a: b", "4:4: a colon and a space"),
        ("protect: [${{ inputs.a }}]", "3:12: inside [...] or {...}"),
        ("setup: ! grep TODO x", "3:8: YAML reads a leading `!`"),
        ("setup: !!python/name:os.system x", "3:8: YAML reads a leading `!`"),
        ("protect: *.lock", "3:11: text that starts with *"),
        ("protect: *lock", "3:10: the alias `*lock`"),
        ("base: 'open\nrepo: x", "3:7: this quote is never closed"),
        ('repo: "C:\\code"', "3:10: in double quotes a backslash"),
        ("base:main\nrepo: x", "3:1: expected `key: value`"),
        ("---\ngoal: other", "4:1: a second document"),
        ("<<: 3", "3:5: `<<` merges a mapping"),
        ("base: a\x1b", "3:8: remove the control character U+001B"),
        ("\xa0\xa0base: a", "3:1: \\xa0\\xa0base: unknown key `\\xa0\\xa0base`; it is indented"),
        ("<<<<<<< HEAD\nbase: a", "3:1: a merge conflict marker"),
        ("```", "3:1: a Markdown code fence"),
        ("base:\xa0a\nrepo: b", "3:1: a non-breaking space follows a colon"),
        ("// note\nbase: a", "3:1: a comment starts with #"),
        ("x-a: &a [*a]", "3:10: the alias `*a`"),
    ],
)
def test_typing_mistakes_name_their_cause(text, start):
    [fault] = faults((SMALL + text).encode())
    assert fault.startswith(start)


def test_other_encodings_are_refused():
    assert faults(b"checks: x\ngoal: caf\xe9") == [
        "2:10: this is not valid UTF-8; save the file as UTF-8"
    ]


@pytest.mark.parametrize("text", ["", "# nothing", "- a", "words"])
def test_a_file_that_is_no_mapping(text):
    assert "expected a mission" in faults(text)[0]


def _chain(length, copies):
    lines = [f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * copies)}]" for n in range(1, length)]
    return "\n".join(["x-0: &a0 [a]", *lines])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "#" * 2**24, "16 MiB"),
        (lambda: "x-a: " + "[" * 100_000, "50 levels"),
        (lambda: _chain(60, 1), "50 levels"),
        (lambda: _chain(12, 9), "aliases written out"),
        (lambda: f"x-a: &a {'a' * 2**20}\nx-b: [{'*a,' * 70}]", "aliases written out"),
        (lambda: f"tasks: [{'a,' * 20_001}]", "20,000"),
    ],
)
def test_limits(make, message):
    [fault] = faults((SMALL + make()).encode())
    assert message in fault


def test_read_yaml(tmp_path):
    path = tmp_path / "my tûrns.yaml"
    path.write_text("- {a: no, b: 1:30, c: 010, d: 3, e: '3', f: 0.5, g: true, h: ~}", "utf-16")
    assert read_yaml(path) == [
        {"a": "no", "b": "1:30", "c": "010", "d": 3, "e": "3", "f": 0.5, "g": True, "h": None}
    ]
    path.write_text("a: 1\na: 2")
    with pytest.raises(MissionError, match=":2:1: duplicate key"):
        read_yaml(path)
