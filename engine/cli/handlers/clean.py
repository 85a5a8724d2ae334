"""`engine clean`: removes old runs, and what killed ones left behind."""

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
    decisions = (
        cleaner.runs(named) if named else chain(cleaner.runs(runs_here()), cleaner.leftovers())
    )
    runs = leftovers = 0
    can_be_forced = False
    for decision in decisions:
        if decision.can_be_forced:
            can_be_forced = True
        if decision.kept:
            show([[Styled("kept ", "yellow"), shown(decision.path), dim(f": {decision.kept}")]])
            continue
        if decision.is_run:
            runs += 1
        else:
            leftovers += 1
        if decision.is_run or arguments.dry_run:
            show([f"{verb} {shown(decision.path)}"])

    if runs or leftovers:
        totals = f"{counted(runs, 'run')} and {counted(leftovers, 'leftover folder')}"
        show([f"{verb.capitalize()} {totals}."])
    else:
        show(["There is nothing to remove."])
    if can_be_forced:
        show(["`engine clean --force` removes what was kept too, but never a live run."])
    kept_a_named_run = runs + leftovers < len(named)
    return 2 if kept_a_named_run else 0
