"""The table of kinds, the lists that repeat its names, and what every kind gives its callers."""

import sys
import typing

import attrs
import pytest

from engine.cli.commands import SANDBOX_KINDS
from missions import SandboxSettings
from sandbox import KINDS, Box, Policy, Process, Sandbox, SandboxError, choose_sandbox, kinds

NAMES = ("auto", *(kind.name for kind in KINDS))


def test_the_flag_and_the_mission_key_take_the_kinds_in_the_table():
    assert SANDBOX_KINDS == NAMES
    assert typing.get_args(attrs.fields(SandboxSettings).kind.type) == NAMES


async def test_every_kind_gives_the_public_types(any_sandbox, workspace):
    assert isinstance(any_sandbox, Sandbox)
    assert any_sandbox.confines == (any_sandbox.kind != "none")
    async with any_sandbox.open(Policy(workspace=workspace)) as box:
        assert isinstance(box, Box)
        async with box.spawn(["true"]) as process:
            assert isinstance(process, Process)
            assert not isinstance(process, Box)


async def test_a_new_kind_needs_only_a_record(monkeypatch):
    async def probe(kind, environ):
        return attrs.evolve(await choose_sandbox("none", environ), kind=kind.name)

    new = kinds.Kind(name="new", platform=sys.platform, probe=probe)
    foreign = attrs.evolve(new, name="foreign", platform="plan9")
    monkeypatch.setattr(kinds, "KINDS", (foreign, new, *KINDS))
    assert (await choose_sandbox("auto")).kind == "new"
    with pytest.raises(SandboxError, match=r"Plan9.*--sandbox none"):
        await choose_sandbox("foreign")
