"""What `resume` and `revise` make of the run that they are given."""

import json
from argparse import Namespace
from pathlib import Path

import pytest

from engine.cli.handlers.revise import revise
from engine.errors import Refusal
from tests.docs.pages import DOCS, code_blocks


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Rename it.", "name a run before it"),
        ("Rename it. " * 40, "name a run before it"),
        ("artifact", "has no events.jsonl"),
    ],
)
def test_a_sole_argument_that_is_no_run_gets_its_own_remedy(text, said, tmp_path, monkeypatch):
    (tmp_path / "artifact").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(Refusal, match=said):
        revise(Namespace(folder=Path(text), text=""))


@pytest.mark.slow
def test_resume_names_each_changed_file_and_revise_takes_the_latest_run(project):
    shown = code_blocks(DOCS / "backends.md", "yaml")
    worker, judge, notes = (project.root / name for name in ("w.yaml", "j.yaml", "notes.md"))
    for file, text in zip((worker, judge), (t for t in shown if "calls:" in t), strict=True):
        file.write_text(text)
    notes.write_text("Old notes.")
    roles = {
        "worker": {"backend": "script", "script": worker.name},
        "validator": {"backend": "script", "script": judge.name},
    }
    tasks = [{"id": "main", "approve": True}]
    held = project.run(roles=roles, tasks=tasks, context=notes.name, criteria="It adds.")
    assert held.code == 5, held

    worker.write_text(json.dumps({"turns": [{"text": "Nothing."}]}))
    notes.write_text("New notes.")
    project.tell("approve", "main")
    passed = project.resume()
    assert passed.code == 0, passed
    changed = [text.split()[0] for text in passed.result["warnings"] if "--mission" in text]
    assert changed == [str(worker), str(notes)]

    revised = project.engine("revise", "--out", project.new_out())
    assert (revised.code, revised.result["parent"]) == (0, passed.result["run"]), revised
