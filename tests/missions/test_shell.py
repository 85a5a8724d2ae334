import json
import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.missions.samples import faults, load
from tests.support.parts import need_program

MARK = "${{ inputs.v }}"
NASTY = "a  b * $(echo no) `echo no` $HOME '\"\\ ;|&\nEOF\n${{ item }} é\\"
SHELLS = pytest.mark.parametrize("shell", ["dash", "bash"])


def mission_text(script):
    return json.dumps({"goal": "g", "inputs": {"v": ""}, "checks": script.replace("§", MARK)})


def output(shell, command):
    done = subprocess.run(
        [need_program(shell), "-c", command.script],
        env={"PATH": os.environ["PATH"], **command.env},
        capture_output=True,
        stdin=subprocess.DEVNULL,
    )
    assert done.stderr == b""
    return done.stdout.decode()


def compile_script(script, value):
    return load(mission_text(script), inputs={"v": value}).checks[0].run


@SHELLS
@pytest.mark.parametrize("value", [NASTY, ""])
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("printf '[%s]' § x§y \"§\" '§' '\"§\"' \"'§'\"", "[§][x§y][§][§][\"§\"]['§']"),
        ("v=§; printf '[%s]' \"$v\" \\$§ \\\\§ \\'§", "[§][$§][\\§]['§]"),
        ("# it's §\nprintf '[%s]' a#§ § # \"", "[a#§][§]"),
        ("printf '[%s]' ${u:-'}'} \"${u:-\"a\"}\" $((1 << 2)) §", "[}][a][4][§]"),
        ("case § in §) printf '[%s]' §;; esac", "[§]"),
        ("case other in §) echo no;; *) printf yes;; esac", "yes"),
        ("cat <<EOF\n'§' \"§\" \\$\nEOF\nprintf '[%s]' §", "'§' \"§\" $\n[§]"),
        ("cat <<-'EOF'\n\t$HOME `x` \\§$§\\\n\tEOF", "$HOME `x` \\§$§\\\n"),
        ("cat <<A; cat <<\\B\nit's §\nA\n$x§\nB", "it's §\n$x§\n"),
        ("cat <<'A'\nit's $x\nA\nprintf '[%s]' §", "it's $x\n[§]"),
        ('sh -c \'printf "[%s]" "$1"\' sh §', "[§]"),
        ('printf %s "$( (printf a); printf "[%s]" § ")")"', "a[§][)]"),
    ],
)
def test_a_value_arrives_whole(shell, value, script, expected):
    assert output(shell, compile_script(script, value)) == expected.replace("§", value)


def _scripts():
    """Pairs of a script and what it prints, with § for the value. Each output ends in `]`."""

    def word(inner):
        ways = [(text, "§") for text in ("§", '"§"', "'§'")]
        ways += [
            ("\\'", "'"),
            ("'\"'", '"'),
            ('"\'"', "'"),
            ("'`'", "`"),
            ("')'", ")"),
            ("x#", "x#"),
        ]
        parts = st.sampled_from(ways)
        if inner is not None:
            parts |= inner.map(lambda s: (f'"$({s[0]}\n)"', s[1]))
            parts |= inner.filter(lambda s: "<<" not in s[0]).map(_in_backticks)
        joined = st.lists(parts, min_size=1, max_size=3)
        return joined.map(lambda ps: ("".join(p[0] for p in ps), "".join(p[1] for p in ps)))

    def printed(inner):
        return word(inner).map(lambda w: (f"printf '[%s]' {w[0]}", f"[{w[1]}]"))

    def in_document(script):
        end = f"E{len(script[0])}"
        return (
            f"printf '[%s]' \"$(cat <<{end}\n'§' $({script[0]}\n)\n{end}\n)\"",
            f"['§' {script[1]}]",
        )

    return st.recursive(printed(None), lambda s: printed(s) | s.map(in_document), max_leaves=4)


def _in_backticks(script):
    escaped = script[0].replace("\\", "\\\\").replace("`", "\\`")
    return f'"`{escaped}`"', script[1]


@SHELLS
@given(_scripts(), st.just(NASTY) | st.text("a *?$`'\"\\\n\t(){};#~é", max_size=8))
def test_a_value_arrives_whole_at_any_depth(shell, script, value):
    assert output(shell, compile_script(script[0], value)) == script[1].replace("§", value)


@pytest.mark.parametrize(
    "script",
    [
        "echo $(( § + 1 ))",
        'echo "$(( (1) + $(echo §) ))"',
        "(( § > 1 ))",
        "echo $[§]",
        "cat <<EOF\n$((§))\nEOF",
        "echo `echo $((§))`",
        "echo ${x:-§}",
        "echo $'§'",
        "echo \\§",
        "echo $§",
        "echo >&§",
        "cat <<§\nx",
        "echo '§",
        'echo "$(echo §"',
        "echo $(case a in a) echo §;; esac)",
        "eval echo §",
        "if X=1 eval '§'; then :; fi",
        "[[ a && § -eq 1 ]]",
        "a[§]=1",
        "sh -c 'echo §'",
        'timeout 5 /bin/bash -eo pipefail -c "echo §"',
        "echo " + "$(echo " * 2000 + "§",
    ],
    ids=lambda script: script[:40],
)
def test_places_that_would_evaluate_it_are_refused(script):
    [fault] = faults(mission_text(script))
    assert "a mark cannot be kept as plain text" in fault


def test_a_command_without_marks_is_left_alone():
    assert compile_script("eval 'unclosed $((", "").script == "eval 'unclosed $(("


def test_text_shows_the_value():
    assert compile_script("echo '§'", "a b").text == "echo 'a b'"


def test_a_value_too_large_for_the_kernel():
    [fault] = faults(mission_text("echo §"), inputs={"v": "x" * 200_000})
    assert "120,000 bytes" in fault


@SHELLS
def test_a_list_of_words(shell):
    words = ["printf", "[%s]", "$HOME it's", "", f"a'{MARK}"]
    role = {"backend": "command", "command": words}
    text = json.dumps({"goal": "g", "inputs": {"v": NASTY}, "roles": {"validator": role}})
    assert output(shell, load(text).roles.validators[0].command) == f"[$HOME it's][][a'{NASTY}]"
