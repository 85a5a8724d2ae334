import importlib
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import engine
from engine.cli import main
from engine.cli.commands import COMMANDS
from engine.cli.parser import flags_of, parse_arguments, parser_for

DOCS = Path(__file__).parents[3] / "docs"


def leaves_with(code, *words):
    with pytest.raises(SystemExit) as left:
        main(words)
    assert left.value.code == code


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_help_with_examples_that_parse(name, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mission.yaml").touch()
    leaves_with(0, name, "--help")
    assert f"examples:\n  engine {name}" in capsys.readouterr().out
    for example in COMMANDS[name].examples:
        arguments = parse_arguments(shlex.split(example.split(" |")[0].split(" >")[0]))
        module, function = arguments.handler.split(":")
        assert callable(getattr(importlib.import_module(f"engine.cli.{module}"), function))


def test_the_manual_has_every_command_and_flag():
    manual = (DOCS / "commands.md").read_text()
    for name, command in COMMANDS.items():
        assert f"engine {name}" in manual
        flags = [] if name == "gateway" else flags_of(parser_for(command))  # it has its own page
        assert [flag for flag in flags if flag not in manual] == []


def test_the_overview_fits_a_terminal(capsys):
    leaves_with(0, "--help")
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 80
    assert {line.split()[0] for line in lines if line} >= set(COMMANDS)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["stauts"], "Did you mean `status`?"),
        (["fix.yaml"], "Did you mean `engine run fix.yaml`?"),
        (["run", "m.yaml", "--drity"], "Did you mean `--dirty`?"),
        (["run"], "write one: engine init"),
        (["run", "m.yaml", "--input", "x"], "expected NAME=VALUE"),
        (["ui", "--port", "99999"], "from 0 to 65535"),
        ([], "Usage:"),
    ],
)
def test_a_slip_gets_advice(words, advice, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    leaves_with(2, *words)
    shown = capsys.readouterr()
    assert advice in shown.err
    assert shown.out == ""


def test_flags_go_anywhere_and_two_dashes_end_them():
    arguments = parse_arguments(["show", "run", "--attempt", "2", "main"])
    assert (str(arguments.folder), arguments.task, arguments.attempt) == ("run", "main", 2)
    assert parse_arguments(["say", "run", "main", "--", "--no-verify"]).text == "--no-verify"


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"engine {engine.__version__}\n"


def test_help_imports_nothing_heavy():
    code = "import sys, engine.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert not {"trio", "attrs", "httpx", "yaml", "rich"}.intersection(loaded)


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["re"], ["review", "resume", "revise", "report", "reject"]),
        (["run", "--di"], ["--dirty"]),
        (["run", "--sandbox", "l"], ["landlock"]),
        (["run", "--dirty", ""], []),
        (["schema", "r"], ["result"]),
        (["approve", "nowhere", ""], []),
        (["nonsense", ""], []),
    ],
)
def test_completion_offers(words, offered, capsys):
    assert main(["__complete", *words]) == 0
    assert capsys.readouterr().out.split() == offered
