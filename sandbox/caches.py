"""Lends a box what the user's tools have downloaded, and the settings that say how to use it."""

from collections.abc import Mapping
from pathlib import Path

from sandbox.ecosystems.files import text_of
from sandbox.ecosystems.loan import Loan
from sandbox.ecosystems.record import Ecosystem, Files
from sandbox.ecosystems.table import ECOSYSTEMS
from sandbox.policy import Policy


def lend(environ: Mapping[str, str], policy: Policy, home: Path, *, mounts: bool) -> Loan:
    """Prepare the box's HOME, and return what the box must be shown and told."""
    loan = Loan(environ=environ, policy=policy, home=home, mounts=mounts)
    for ecosystem in ECOSYSTEMS.values():
        _lend_files(ecosystem, loan)
        _show_version_files(ecosystem, loan)
        if ecosystem.lend:
            ecosystem.lend(loan)
    return loan


def _lend_files(ecosystem: Ecosystem, loan: Loan) -> None:
    def found(kind: tuple[Files, ...]) -> list[tuple[str, Path]]:
        return [each for files in kind for each in files.find(loan.environ)]

    for at, theirs in found(ecosystem.releases):
        loan.link(at, theirs)
    for files in ecosystem.settings:
        for at, text in files.read_harmless(loan.environ).items():
            loan.write(at, text)
    for at, theirs in found(ecosystem.downloads):
        if loan.installs:
            loan.unlink(at)
        elif loan.link(at, theirs):
            loan.env |= ecosystem.offline


def _show_version_files(ecosystem: Ecosystem, loan: Loan) -> None:
    if ecosystem.version_file:
        above = [folder / ecosystem.version_file for folder in loan.project.parents]
        loan.read += [file for file in above if text_of(file)]
