"""Journals that are written event by event, for runs too large or too odd to make for real.

Every one goes through the engine's own fold when it is read, so it is one that could happen.
"""

import difflib
import hashlib
import json
import random

import attrs

from engine.journal import events as e
from engine.journal.codec import timestamp, to_line, to_record
from engine.journal.folder import RunFolder
from engine.journal.outcome import EXIT_CODES
from engine.reports.history import History
from engine.reports.pages.diffs import SavedDiffs, key_of
from engine.reports.pages.excerpts import excerpt_of
from workers import Usage

BASE = "b" * 40
# What a model might write, in every language that a report is read in.
HOSTILE = (
    "</script><img src=x onerror=alert(1)><!-- ]]> &amp; \x1b[31mred\x1b]0;title\x07 \x00 \u202e "
    "\ud83d [link](https://example.invalid) ![](x) `tick` ``` | **bold** @someone Closes #1 {0}\n"
    "::error::injected\r::set-output name=a::b\n##[error]old %0A\n/merge\n# heading\n    end"
)


def waiver(number=1, **fields):
    name = f"test_fee_{number}"
    usual = {
        "id": f"w{number}",
        "check": "tests",
        "kind": "test",
        "name": f"tests/test_fee.py::{name}",
        "files": ("tests/test_fee.py",),
        "new_test": "fails_on_base",
        "output": f"def {name}():\n>   assert fee() == 3\nE   assert 4 == 3",
        "old_text": f"def {name}():\n    assert fee() == 3",
        "new_text": f"def {name}():\n    assert fee() == 4",
        "pins": (f"pin-{number}",),
    }
    return e.Waiver(**usual | fields)


def commit_of(task, number=1):
    return hashlib.sha1(f"{task} {number}".encode(errors="replace")).hexdigest()


def _ruling(waiver, refusal):
    why = refusal or "The goal asks for it."
    return e.WaiverRuling(id=waiver.id, granted=not refusal, why=why, pins=waiver.pins)


class Journal:
    def __init__(self, path, tasks=("main",), goal="Make add add.", cost=None, **started):
        path.mkdir(exist_ok=True)
        self.folder, self.now, self.head, self._lines = RunFolder(path), 1.8e9, BASE, []
        self.add(
            e.RunStarted(
                run="20270115-080000-abcd",
                goal=goal,
                repo="/home/user/project",
                plain=False,
                base=BASE,
                origin=BASE,
                branch="engine/x",
                sandbox="bwrap",
                limits=e.RunLimits(cost=cost, tokens=None, time=7200, parallel=4, attempts=3),
                checks=("tests",),
                judges=("validator", "confirmer"),
                launch=e.Launch(mission="/home/user/project/ci/mission.yaml", digest=""),
                **started,
            )
        )
        outlines = [t if isinstance(t, e.Outline) else e.Outline(id=t) for t in tasks]
        if outlines:
            self.add(e.TasksAdded(tasks=tuple(outlines)))

    def add(self, event):
        self._lines.append((self.now, event))

    def session(self, task, role, attempt=1, seconds=5, said="Done.", cause=None, rung=None):
        name = f"{role}-{len(self._lines)}"
        ids = {"task": task, "session": name}
        model = {"worker": "anthropic/claude-sonnet-4-5"}.get(role, "openai/gpt-5")
        usage = Usage(int(seconds * 900), int(seconds * 500), int(seconds * 40), seconds / 800)
        self.add(
            e.SessionStarted(
                **ids, role=role, name=role, attempt=attempt, backend="http", model=model, rung=rung
            )
        )
        self.add(e.SessionTool(**ids, call="1", name="run", arguments={"command": said}))
        self.add(e.SessionText(**ids, text=said))
        self.now += seconds
        self.add(e.BudgetSettled(session=name, id=name, model=model, usage=usage))
        status = "failed" if cause else "completed"
        self.add(e.SessionEnded(**ids, status=status, cause=cause, turns=2, usage=usage))

    def gate(self, task, commit, attempt=1, fault=None, findings=(), output=None, **waived):
        """With `output` the check fails. With `fault`, the confirmer does.

        `waived` has the fields of `waivers.found`, the ids that the confirmer `refuses`, and the
        judges' rulings on `criteria`.
        """
        refuses, criteria = waived.pop("refuses", ()), waived.pop("criteria", ())
        self.add(e.RulesEnded(task=task, commit=commit))
        check = {"name": "tests", "stage": "attempt" if task else "final", "commit": commit}
        self.add(e.CheckStarted(task=task, **check))
        self.now += 4
        status = "failed" if output else "passed"
        result = {"status": status, "output": output or "", "seconds": 4, "command": "make test"}
        self.add(e.CheckEnded(task=task, **check, **result))
        found = e.WaiversFound(task=task, commit=commit, **waived)
        if waived:
            self.add(found)
        asked = [w for w in found.waivers if found.granted_by == "judges" and not w.already_granted]
        stops_early = output or found.granted_by == "never"
        for role in () if stops_early else ("validator", "confirmer"):
            last = role == "confirmer"
            rulings = [_ruling(w, fault if last and w.id in refuses else None) for w in asked]
            self.session(task, role, attempt, 9)
            self.add(
                e.Verdict(
                    task=task,
                    role=role,
                    judge=role,
                    attempt=attempt,
                    commit=commit,
                    model="openai/gpt-5",
                    verdict="fail" if last and fault else "pass",
                    summary=fault if last and fault else "It is right.",
                    findings=tuple(findings) if last else (),
                    waivers=tuple(rulings),
                    criteria=tuple(criteria),
                )
            )

    def attempt(self, task, number=1, seconds=30, merges=True, **gate):
        commit = commit_of(task, number)
        reason = gate.get("fault") or gate.get("output") or ""
        if number == 1:
            self.add(e.TaskStarted(task=task))
        self.add(e.AttemptStarted(task=task, attempt=number, round=number, onto=BASE, start=BASE))
        self.session(task, "worker", number, seconds, reason or "Done.")
        self.add(e.AttemptSaved(task=task, commit=commit, finished=True))
        self.gate(task, commit, number, **gate)
        status = "failed" if reason else "passed"
        self.add(
            e.AttemptEnded(task=task, attempt=number, status=status, reason=reason, feedback=reason)
        )
        if not reason and gate.get("granted_by") == "approve":
            self.add(e.ApprovalRequested(task=task))
        elif not reason and merges:
            self.head = commit
            self.add(e.MergeEnded(head=commit, commits={task: commit}))
            self.add(e.TaskEnded(task=task, status="passed"))

    def fail(self, task, fault, **gate):
        self.attempt(task, fault=fault, **gate)
        self.add(e.TaskEnded(task=task, status="failed", reason=fault))

    def save_diff(self, commit, files, parent=BASE):
        """`files` has each path's old and new text."""
        patch = []
        for path, (old, new) in files.items():
            lines = difflib.unified_diff(old.split("\n"), new.split("\n"), lineterm="")
            patch += [f"diff --git a/{path} b/{path}", *lines]
        diff = attrs.asdict(excerpt_of((line.encode() for line in patch), str, 300_000))
        with SavedDiffs(self.folder).path.open("a") as file:
            print(json.dumps({"key": key_of(parent, commit), "diff": diff}), file=file)

    def end(self, status, reason="", **fields):
        usual = {"exit_code": EXIT_CODES[status], "head": None, "branch": None}
        self.add(e.RunEnded(status=status, reason=reason, **usual | fields))
        return self.read()

    def read(self):
        ordered = sorted(self._lines, key=lambda line: line[0])
        draft = self.folder.path / "draft"  # a live page may be reading the journal
        with draft.open("wb") as file:
            for seq, (at, event) in enumerate(ordered, 1):
                head = {"seq": seq, "at": timestamp(at), "type": event.type}
                file.write(to_line(head | to_record(event, str)))
        draft.replace(self.folder.events)
        return History(self.folder)


def hostile_run(path):
    journal = Journal(path, ["main", "<b>`x`|y"], goal=HOSTILE)
    journal.add(e.Warned(text=HOSTILE))
    findings = [
        e.Finding(severity="blocker", message=HOSTILE, file="a,b:c%0A<i>.py", line=3),
        e.Finding(severity="minor", message=HOSTILE, file=HOSTILE, line=-1),
    ]
    texts = dict.fromkeys(("check", "name", "output", "new_text"), HOSTILE)
    waivers = (waiver(files=(HOSTILE,), **texts), waiver(2, names=(HOSTILE, HOSTILE), **texts))
    waived = {"waivers": waivers, "granted_by": "judges", "refuses": ["w1"]}
    journal.fail("main", HOSTILE, findings=findings, **waived)
    journal.fail("<b>`x`|y", HOSTILE, output=HOSTILE)
    return journal.end("failed", HOSTILE)


def crowded_run(path, count=500):
    """A fan-out, twenty at a time, between two tasks. One in fifty fails."""
    names = [f"move[packages/pkg-{number:03}]" for number in range(count)]
    crowd = [e.Outline(id=name, group="move", needs=("prepare",)) for name in names]
    tasks = ["prepare", *crowd, e.Outline(id="remove", needs=("move",))]
    journal, dice = (
        Journal(path, tasks, "Move every package to the new client.", 60),
        random.Random(1),
    )
    journal.attempt("prepare")
    slots = [journal.now] * 20
    for number, name in enumerate(names):
        journal.now = min(slots)
        slots.remove(journal.now)
        if number % 50 == 7:
            journal.fail(name, "The retry loop still calls the old client.")
        elif number % 11 == 3:
            journal.attempt(name, output="AssertionError: 3 != 4")
            journal.attempt(name, 2)
        else:
            journal.attempt(name, seconds=dice.uniform(15, 80))
        slots.append(journal.now + 0.5)
    journal.now = max(slots)
    journal.add(
        e.TaskEnded(task="remove", status="skipped", reason="it needs move", because="failed")
    )
    return journal.end(
        "failed", f"{names[7]} and others: The retry loop still calls the old client."
    )
