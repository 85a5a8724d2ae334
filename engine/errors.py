"""The failures that the engine explains in place of a traceback."""

from sandbox import SandboxError


class Refusal(Exception):
    """The mission, the arguments or the machine are at fault. The text names the remedy."""


class Trouble(Exception):
    """The machine failed part of the way through, so the work could not be judged."""


MACHINE_FAULTS = (Trouble, SandboxError, OSError)
