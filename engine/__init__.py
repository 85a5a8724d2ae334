"""Runs coding agents on a mission, and passes only work that was checked and confirmed.

    run = engine.run_mission("mission.yaml", on_event=print)
    print(run.result()["status"], run.verdicts())

Each name is imported when it is first used, which keeps the command quick to start.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from engine.api import Run, load_mission, open_run, resume_run, run_mission
    from engine.errors import Refusal, Trouble
    from engine.reports.shapes import Result, Verdict
    from missions import Mission, MissionError

    __version__: str

__all__ = [
    "Mission",
    "MissionError",
    "Refusal",
    "Result",
    "Run",
    "Trouble",
    "Verdict",
    "load_mission",
    "open_run",
    "resume_run",
    "run_mission",
]

_HOMES = {
    **dict.fromkeys(__all__, "engine.api"),
    **dict.fromkeys(("Refusal", "Trouble"), "engine.errors"),
    **dict.fromkeys(("Result", "Verdict"), "engine.reports.shapes"),
    **dict.fromkeys(("Mission", "MissionError"), "missions"),
}

if not TYPE_CHECKING:  # or a misspelt name would pass the type checker

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("mission-engine")
        if name not in _HOMES:
            raise AttributeError(f"module 'engine' has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
