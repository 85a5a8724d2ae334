"""Confined process trees: what they may read, write and reach, and their certain end.

What needs trio is imported when it is first used, so that naming an error costs little.
"""

import importlib
from typing import TYPE_CHECKING

from sandbox.policy import Completed, Layer, Policy, SandboxError
from sandbox.removal import remove_tree

if TYPE_CHECKING:
    from sandbox.access import SetupAccess, setup_access
    from sandbox.box import Box
    from sandbox.hosts import is_loopback
    from sandbox.kinds import Sandbox, choose_sandbox
    from sandbox.nursery import open_helpers, open_nursery
    from sandbox.process import Process
    from sandbox.toolchains import find_program
    from sandbox.upstream import upstream_proxy

__all__ = [
    "Box",
    "Completed",
    "Layer",
    "Policy",
    "Process",
    "Sandbox",
    "SandboxError",
    "SetupAccess",
    "choose_sandbox",
    "find_program",
    "is_loopback",
    "open_helpers",
    "open_nursery",
    "remove_tree",
    "setup_access",
    "upstream_proxy",
]

_MODULES = {
    "Box": "box",
    "Process": "process",
    "Sandbox": "kinds",
    "SetupAccess": "access",
    "choose_sandbox": "kinds",
    "find_program": "toolchains",
    "is_loopback": "hosts",
    "open_helpers": "nursery",
    "open_nursery": "nursery",
    "setup_access": "access",
    "upstream_proxy": "upstream",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
