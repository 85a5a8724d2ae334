"""A package's public names come from its one table, and cost nothing until they are used."""

import importlib
import subprocess
import sys

import pytest


@pytest.mark.parametrize(("package", "name"), [("engine", "run_mission"), ("sandbox", "Box")])
def test_every_listed_name_imports_and_no_other(package, name):
    module = importlib.import_module(package)
    assert name in module.__all__
    for each in module.__all__:
        assert hasattr(module, each)
        assert each in dir(module)
    with pytest.raises(AttributeError, match="nonsense"):
        _ = module.nonsense


def test_a_name_is_imported_only_when_it_is_used():
    script = """
import sys, engine, sandbox
assert not {"trio", "attrs"} & set(sys.modules)
sandbox.choose_sandbox
assert "trio" in sys.modules
"""
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
