"""`engine doctor`: reports what this machine can run."""

import os
import sys
from argparse import Namespace

import trio

import engine
from engine.cli.output import show
from engine.onboarding.doctor import examine
from engine.reports.styled import HANG, Line, Styled, bold, dim
from engine.text import one_line

_MARKS = {
    "ok": Styled("ok", "green"),
    "note": Styled("note", "yellow"),
    "fault": Styled("FAULT", "red"),
}


def doctor(arguments: Namespace) -> int:
    found = trio.run(examine, os.environ)
    lines: list[Line] = [[f"engine {engine.__version__}, Python {sys.version.split()[0]}"]]
    for each in found:
        mark = _MARKS[each.state]
        label: Line = ["  ", mark, " " * (7 - len(mark.text)), bold(f"{each.name:<10}")]
        lines.append([*label, HANG, one_line(each.text, 2000)])
        lines += [[" " * 19, HANG, dim(line)] for line in each.remedy.splitlines()]
    faulty = any(each.state == "fault" for each in found)
    verdict = (
        "Mend the faults before running a mission." if faulty else "This machine can run missions."
    )
    show([*lines, [Styled(verdict, "red" if faulty else "green")]])
    return 2 if faulty else 0
