"""Every public name of a release still imports, and takes the calls that it took then."""

import importlib
import inspect
from inspect import Parameter
from pathlib import Path

import pytest

LINES = Path(__file__).with_name("released_names.txt").read_text().splitlines()
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def signature_of(parameters):
    return inspect.signature(eval(f"lambda {parameters}: None"))


def takes_the_calls_of(old, new):
    """Try the shortest and the longest call, with the arguments by position and by name."""
    named = [each for each in old.parameters.values() if each.kind not in VARIADIC]
    required = [each for each in named if each.default is Parameter.empty]
    for given in (required, named):
        for positional in (
            [each.name for each in given if each.kind != Parameter.KEYWORD_ONLY],
            [each.name for each in given if each.kind == Parameter.POSITIONAL_ONLY],
        ):
            keywords = {each.name: each.name for each in given if each.name not in positional}
            try:
                bound = new.bind(*positional, **keywords)
            except TypeError:
                return False
            if any(name != value for name, value in bound.arguments.items()):
                return False
    return True


def still_holds(line):
    path, is_called, parameters = line.removesuffix(")").partition("(")
    package, name, *members = path.split(".")
    module = importlib.import_module(package)
    if name not in module.__all__:
        return False
    found = getattr(module, name)
    for member in members:
        if not hasattr(found, member):
            return not is_called and member in inspect.get_annotations(found)
        found = getattr(found, member)
    return not is_called or takes_the_calls_of(signature_of(parameters), inspect.signature(found))


@pytest.mark.parametrize("package", ["engine", "missions", "sandbox", "workers"])
def test_the_released_names_still_work(package):
    lines = [line for line in LINES if line.startswith(f"{package}.")]
    assert lines
    assert [line for line in lines if not still_holds(line)] == []


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        ("a, b=0, *, c=0", True),
        ("a, b=0, d=0, *, c=0, e=0", True),
        ("a, b=0", False),
        ("a, b, *, c=0", False),
        ("a, d=0, b=0, *, c=0", False),
        ("a, *, b=0, c=0", False),
        ("z, b=0, *, c=0", False),
        ("a, b=0, *, c=0, d", False),
    ],
)
def test_which_changes_of_a_signature_are_breaks(new, is_compatible):
    assert takes_the_calls_of(signature_of("a, b=0, *, c=0"), signature_of(new)) == is_compatible
