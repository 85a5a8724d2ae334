"""How a project is set up and tested, as far as its files tell. None of its code is run."""

from pathlib import Path

from engine.runners import table
from engine.runners.runner import Suite as Suite


def find_suites(folder: Path) -> list[Suite]:
    """Return a suite for each runner that the project uses, or else those of the last resorts."""
    exact: list[Suite] = []
    last_resorts: list[Suite] = []
    for runner in table.RUNNERS:
        suite = runner.find_suite(folder)
        if suite and runner.is_last_resort:
            last_resorts.append(suite)
        elif suite:
            exact.append(suite)
    return exact or last_resorts
