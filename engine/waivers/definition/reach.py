"""All that a check's command starts and names, itself or through its scripts."""

from collections import defaultdict

import attrs

from engine.waivers.definition import programs


@attrs.define
class Reach:
    scripts: set[str] = attrs.Factory(set)
    tests: set[str] = attrs.Factory(set)  # scripts that are one of a suite
    package_scripts: dict[str, set[str]] = attrs.Factory(lambda: defaultdict(set))  # by manifest
    settings: set[str] = attrs.Factory(set)  # given to a tool by an option
    expected: set[str] = attrs.Factory(set)  # compared with what the check makes
    inputs: set[str] = attrs.Factory(set)  # read by the scripts, or fed to the program
    subjects: set[str] = attrs.Factory(set)  # started as the program, or looked at by a tool
    handed_on: set[str] = attrs.Factory(set)  # to something that may run them
    named: set[str] = attrs.Factory(set)  # one by one, and not by a glob or a folder
    tools: set[str] = attrs.Factory(set)  # programs from outside the project, but for plain ones
    modules: set[str] = attrs.Factory(set)  # those of them that `python -m` starts
    folders: set[str] = attrs.Factory(set)  # where commands run, and scripts are
    runs_code: bool = False
    compares: bool = False
    measures_coverage: bool = False

    @property
    def lints(self) -> bool:
        return any(map(programs.LINTER.fullmatch, self.tools))
