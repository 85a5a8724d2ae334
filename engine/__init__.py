"""Runs coding agents on a mission, and passes only work that was checked and confirmed.

    run = engine.run_mission("mission.yaml", on_event=print)
    print(run.result()["status"], run.verdicts())

Each name is imported when it is first used, which keeps the command quick to start.
"""

from typing import TYPE_CHECKING

from sandbox import lazy_exports

if TYPE_CHECKING:
    from engine.api import Run as Run
    from engine.api import load_mission as load_mission
    from engine.api import open_run as open_run
    from engine.api import resume_run as resume_run
    from engine.api import revise_run as revise_run
    from engine.api import run_mission as run_mission
    from engine.errors import Refusal as Refusal
    from engine.errors import Trouble as Trouble
    from engine.reports.shapes import Result as Result
    from engine.reports.shapes import Verdict as Verdict
    from missions import Mission as Mission
    from missions import MissionError as MissionError

    __version__: str
else:
    __all__, _get_export, _list_names = lazy_exports(__name__)

    def __getattr__(name: str) -> object:
        if name == "__version__":
            from importlib.metadata import version

            return version("mission-engine")
        return _get_export(name)

    def __dir__() -> list[str]:
        return [*_list_names(), "__version__"]
