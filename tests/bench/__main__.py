"""Prints each speed and memory figure, with any target: python -m tests.bench [--quick] [NAME...]

A group of rows is a module of this package with one function, `rows(bench)`, that yields `Row`s.
"""

import argparse
import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

from sandbox import remove_tree
from tests.bench.meter import Bench
from tests.bench.suites import SUITES

GROUPS = (
    "gate",
    "repeats",
    "rivals",
    "box",
    "startup",
    "tasks",
    "big_tree",
    "scale",
    "sessions",
    "frameworks",
    "gateway",
    "compress",
    "soak",
)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(GROUPS))
    parser.add_argument("--quick", action="store_true", help="small sizes, to try a change")
    parser.add_argument(
        "--runner", action="append", choices=SUITES, help="only this one, in gate and repeats"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(GROUPS):
        parser.error(f"there is no {min(unknown)}: use {', '.join(GROUPS)}")
    print(f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}")
    missed = False
    for name in arguments.names or GROUPS:
        print(f"\n{name} (load {os.getloadavg()[0]:.1f})", flush=True)
        folder = Path(tempfile.mkdtemp(prefix="bench-"))
        try:
            group = importlib.import_module(f"tests.bench.{name}")
            for row in group.rows(Bench(folder, arguments.quick, arguments.runner or SUITES)):
                print(row, flush=True)
                missed |= not row.met
        finally:
            remove_tree(folder)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
