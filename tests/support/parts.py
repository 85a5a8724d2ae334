"""Finds the real programs that tests need. `scripts/install-parts` puts them in PARTS."""

import os
import shutil
from pathlib import Path

import pytest

PARTS = Path(os.environ.get("ENGINE_TEST_PARTS") or Path.home() / ".cache/mission-engine-tests")


def need_program(name):
    """The path of a program on PATH. The test skips without it."""
    found = shutil.which(name)
    if found is None:
        pytest.skip(f"{name} is not installed")
    return Path(found)


def need_part(relative):
    """A path under PARTS, whose first folder is the part's name. The test skips without it."""
    path = PARTS / relative
    if not path.exists():
        pytest.skip(f"{relative} is missing: run scripts/install-parts {Path(relative).parts[0]}")
    return path
