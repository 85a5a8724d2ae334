"""`engine calibrate`: measures a mission's gate on the repository's own history."""

import sys
from argparse import Namespace
from pathlib import Path

from engine.agents.roles import ResolvedRoles
from engine.calibration import calibrate as calibration
from engine.calibration.folder import FormName, Found
from engine.calibration.report import as_json, describe
from engine.calibration.reviews import Review
from engine.cli.dry_run_report import most_spent
from engine.cli.output import show, show_json
from engine.clock import run_awake
from engine.reports.styled import HANG, Line, Styled, bold, dim
from engine.text import counted, duration, one_line
from missions import Limits


def calibrate(arguments: Namespace) -> int:
    results = run_awake(
        calibration.calibrate, arguments.file, arguments.commits, arguments.out, _Progress()
    )
    if isinstance(results, int):
        return results
    show([[], *describe(results)], sys.stderr if arguments.json else sys.stdout)
    if arguments.json:
        show_json(as_json(results))
    return results.exit_code


class _Progress:
    """Prints a line for each step, on standard error."""

    def __init__(self) -> None:
        self._commits = 0
        self._warned: set[str] = set()

    def begin(self, folder: Path, commits: int, limits: Limits, roles: ResolvedRoles) -> None:
        self._commits = commits
        _say([f"Calibrating on {counted(commits, 'commit')}, in {folder}"])
        _say([f"At most {3 * commits} reviews, in at most {duration(limits.time)}."])
        _say([f"Cost of the whole: {most_spent(limits, roles)}."])

    def commit(self, number: int, commit: str, subject: str) -> None:
        _say([dim(f"[{number}/{self._commits}] "), bold(commit[:8]), f" {subject}"])

    def found(self, found: Found) -> None:
        if not found.forms:
            _say(["  ", HANG, dim(f"left out: {found.left_out['merged']}")])
            return
        for form, why in found.left_out.items():
            _say([f"  {form:<8}", HANG, dim(f"left out: {why}")])

    def reviewed(self, form: FormName, review: Review) -> None:
        for text in review.warnings:
            self.warn(text)
        reason = one_line(review.reason)
        if review.passed is None:
            outcome = Styled(f"not judged: {reason}", "yellow")
        else:
            text = "passed" if review.passed else f"refused: {reason}"
            outcome = Styled(text, "red" if review.passed is (form == "wrong") else "green")
        _say([f"  {form:<8}", HANG, outcome])

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            _say([Styled("warning: ", "yellow"), HANG, text])


def _say(line: Line) -> None:
    show([line], sys.stderr)
