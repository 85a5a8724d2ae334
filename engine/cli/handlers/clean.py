"""`engine clean`: removes old runs, the cache, and what killed ones left behind."""

from argparse import Namespace
from collections import Counter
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
    decisions = cleaner.runs(named or runs_here())
    if not named:
        decisions = chain(decisions, cleaner.leftovers(), cleaner.cached())
    removed = Counter[str]()
    can_be_forced = False
    for decision in decisions:
        if decision.can_be_forced:
            can_be_forced = True
        if decision.kept:
            show([[Styled("kept ", "yellow"), shown(decision.path), dim(f": {decision.kept}")]])
            continue
        removed[decision.kind] += 1
        if decision.kind == "run" or arguments.dry_run:
            show([f"{verb} {shown(decision.path)}"])

    if removed:
        cached = f", {counted(removed['cached'], 'cached result')}" if removed["cached"] else ""
        runs, leftovers = removed["run"], removed["leftover"]
        totals = f"{counted(runs, 'run')}{cached} and {counted(leftovers, 'leftover folder')}"
        show([f"{verb.capitalize()} {totals}."])
    else:
        show(["There is nothing to remove."])
    if can_be_forced:
        show(["`engine clean --force` removes what was kept too, but never a live run."])
    kept_a_named_run = removed["run"] < len(named)
    return 2 if kept_a_named_run else 0
