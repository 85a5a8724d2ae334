"""Confined process trees: what they may read, write and reach, and their certain end.

Each name is imported when it is first used, so that naming an error does not load trio.
"""

from typing import TYPE_CHECKING

from sandbox.exports import lazy_exports as lazy_exports

if TYPE_CHECKING:
    from sandbox.access import SetupAccess as SetupAccess
    from sandbox.access import setup_access as setup_access
    from sandbox.box import Box as Box
    from sandbox.box import Process as Process
    from sandbox.box import Sandbox as Sandbox
    from sandbox.container.runtime import container_program as container_program
    from sandbox.ecosystems.python import POETRY_ENVIRONMENTS as POETRY_ENVIRONMENTS
    from sandbox.ecosystems.record import Install as Install
    from sandbox.ecosystems.table import ECOSYSTEMS as ECOSYSTEMS
    from sandbox.hosts import is_loopback as is_loopback
    from sandbox.kinds import KINDS as KINDS
    from sandbox.kinds import choose_sandbox as choose_sandbox
    from sandbox.nursery import open_helpers as open_helpers
    from sandbox.nursery import open_nursery as open_nursery
    from sandbox.policy import Completed as Completed
    from sandbox.policy import Container as Container
    from sandbox.policy import Layer as Layer
    from sandbox.policy import NamespacesBarred as NamespacesBarred
    from sandbox.policy import Policy as Policy
    from sandbox.policy import SandboxError as SandboxError
    from sandbox.removal import remove_tree as remove_tree
    from sandbox.toolchains import find_program as find_program
    from sandbox.toolchains import programs_in as programs_in
    from sandbox.upstream import upstream_proxy as upstream_proxy
else:
    __all__, __getattr__, __dir__ = lazy_exports(__name__)
