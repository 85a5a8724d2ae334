"""Models that run on this machine, in a process that the engine starts and ends itself."""

from workers.embedded.adapter import EmbeddedTransport as transport

__all__ = ["transport"]
