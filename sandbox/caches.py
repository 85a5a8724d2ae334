"""Lends a box what the user's tools have downloaded, and the settings that say how to use it."""

from collections.abc import Mapping
from pathlib import Path

from sandbox.ecosystems.loan import Loan
from sandbox.ecosystems.record import Ecosystem, Files
from sandbox.ecosystems.table import ECOSYSTEMS
from sandbox.policy import Policy


def lend(environ: Mapping[str, str], policy: Policy, home: Path, *, mounts: bool) -> Loan:
    """Prepare the box's HOME, and return what the box must be shown and told."""
    loan = Loan(environ=environ, policy=policy, home=home, mounts=mounts)
    for ecosystem in ECOSYSTEMS.values():
        _lend_files(ecosystem, loan)
        if ecosystem.version_file:
            loan.read += loan.above(ecosystem.version_file)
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
