"""`engine --version`."""

from argparse import Namespace

import engine
from engine.cli.output import show


def version(arguments: Namespace) -> int:
    show([f"engine {engine.__version__}"])
    return 0
