"""Confined process trees: what they may read, write and reach, and their certain end."""

from sandbox.access import SetupAccess, setup_access
from sandbox.box import Box
from sandbox.kinds import Sandbox, choose_sandbox
from sandbox.policy import Completed, Layer, Policy, SandboxError
from sandbox.process import Process
from sandbox.removal import remove_tree
from sandbox.toolchains import find_program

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
    "remove_tree",
    "setup_access",
]
