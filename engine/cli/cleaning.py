"""`clean`."""

from argparse import Namespace
from itertools import chain

from engine.cli.output import show
from engine.reports.final_summary import shown
from engine.reports.styled import Styled, dim
from engine.text import counted
from engine.upkeep.clean import Cleaner, named_run, runs_here


def clean(arguments: Namespace) -> int:
    cleaner = Cleaner(force=arguments.force, dry_run=arguments.dry_run)
    named = [named_run(name) for name in arguments.folders]
    verb = "would remove" if arguments.dry_run else "removed"
    decisions = []
    for decision in chain(cleaner.runs(named or runs_here()), () if named else cleaner.leftovers()):
        decisions.append(decision)
        if decision.kept:
            show([[Styled("kept ", "yellow"), shown(decision.path), dim(f": {decision.kept}")]])
        elif decision.is_run or arguments.dry_run:
            show([f"{verb} {shown(decision.path)}"])
    gone = [decision.is_run for decision in decisions if not decision.kept]
    totals = f"{counted(sum(gone), 'run')} and {counted(gone.count(False), 'leftover folder')}"
    show([f"{verb.capitalize()} {totals}." if gone else "There is nothing to remove."])
    if any(decision.can_be_forced for decision in decisions):
        show(["`engine clean --force` removes what was kept too, but never a live run."])
    return 2 if named and len(gone) < len(named) else 0
