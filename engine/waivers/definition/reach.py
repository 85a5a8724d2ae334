"""All that a check's command starts and names, itself or through its scripts."""

from collections import defaultdict

import attrs

from engine.waivers.definition import names, programs


@attrs.define
class Reach:
    scripts: set[str] = attrs.Factory(set)
    tests: set[str] = attrs.Factory(set)  # scripts that are one of a suite
    package_scripts: dict[str, set[str]] = attrs.Factory(lambda: defaultdict(set))  # by manifest
    settings: set[str] = attrs.Factory(set)  # given to a tool by an option
    expected: set[str] = attrs.Factory(set)  # compared with what the check makes
    patterns: set[str] = attrs.Factory(set)  # as `grep -f` takes
    inputs: set[str] = attrs.Factory(set)  # read by the scripts, or fed to the program
    subjects: set[str] = attrs.Factory(set)  # started as the program, or looked at by a tool
    handed_on: set[str] = attrs.Factory(set)  # in a folder of tests, to what may run them
    named: set[str] = attrs.Factory(set)  # one by one, and not by a glob or a folder
    tools: set[str] = attrs.Factory(set)  # programs from outside the project, but for plain ones
    modules: set[str] = attrs.Factory(set)  # those of them that `python -m` starts
    on_path: set[str] = attrs.Factory(set)  # the first word of each command
    folders: set[str] = attrs.Factory(set)  # where commands run, and scripts are
    runs_code: bool = False
    compares: bool = False
    measures_coverage: bool = False

    @property
    def looks_at_code(self) -> bool:
        names_code = any(map(names.is_code, self.named - self.scripts))
        return self.runs_code or bool(self.tools) or names_code

    @property
    def lints(self) -> bool:
        return any(map(programs.LINTER.fullmatch, self.tools))
