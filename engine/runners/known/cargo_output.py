"""Reads the output of `cargo test`.

What tests print can land in the middle of a result's line. So a test counts as passed when it was
named, is neither ignored nor in the list of failures, and the closing counts agree.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

import attrs

from engine.runners.details import Detail
from engine.runners.results import MAX_TESTS, Status, Tally

_TARGET = re.compile(
    r" +Running (?:unittests )?(?P<source>\S.*) \(.*?(?P<binary>[^/]+?)(?:-[0-9a-f]{16})?\)"
    r"| +Running `.*/(?P<verbose>[^/ ]+)-[0-9a-f]{16}(?: .*)?`"
    r"| +Doc-tests (?P<crate>\S+)"
)
_START = re.compile(r"running (\d{1,9}) tests?")
_TEST = re.compile(r"test ((?:(?!test ).){1,1000}?|\S{1,1000}) \.\.\. (ignored(?=$|,))?")
_END = re.compile(r"test result: \w+\. (\d{1,9}) passed; (\d{1,9}) failed; (\d{1,9}) ignored; ")
_CARGO_SAW_FAILURE = ("error: test failed", "error: doctest failed")
_OUTPUT_OF = re.compile(r"---- (.+) stdout ----")
_DOC_LINE = re.compile(r" ?\(line (\d{1,9})\)")
_MODE = re.compile(r" - (?:should panic|compile fail|compile)$")
_RUST_NAME = re.compile(r"[\w:#]+|.+ - .*\(line \d+\)")


def read(lines: Iterable[str], tally: Tally) -> bool:
    """Add the tests to the tally, and return whether one failed."""
    target, suite = "", None
    failed = target_failed = False
    for line in lines:
        if (header := _TARGET.fullmatch(line)) and not (suite and suite.summing_up):
            if suite:
                suite.abandon(tally)
            target, suite, target_failed = _name_of(header), None, False
        elif suite is None:
            if target and (start := _START.fullmatch(line)):
                suite = _TestProgram(target, int(start[1]))
            elif line.startswith(_CARGO_SAW_FAILURE) and not target_failed:
                tally.complain(f"{target} failed outside its tests")
        elif end := suite.feed(line):
            target_failed = suite.finish(end, tally) or target_failed
            failed, suite = failed or target_failed, None
    if suite:
        suite.abandon(tally)
    return failed


def _name_of(header: re.Match[str]) -> str:
    if header["crate"]:
        return f"{header['crate']}/doc"
    return header["verbose"] or f"{header['binary']}/{header['source']}"


@attrs.define
class _TestProgram:
    """One run of one test program."""

    target: str
    announced: int
    ignored: dict[str, bool] = attrs.Factory(dict)  # Every test that was named.
    modes: dict[str, str] = attrs.Factory(dict)
    listed: set[str] = attrs.Factory(set)
    details: defaultdict[str, Detail] = attrs.Factory(lambda: defaultdict(Detail))
    printing: str | None = None
    summing_up: bool = False
    nested: int = 0

    def feed(self, line: str) -> re.Match[str] | None:
        """Returns the closing line's counts once it comes."""
        if _START.fullmatch(line):
            self.nested += 1  # A test has started a test program.
        elif end := _END.match(line):
            if not self.nested:
                return end
            self.nested -= 1
        elif self.nested:
            pass
        elif line in ("failures:", "successes:"):
            self.summing_up, self.printing = True, None
            self.listed = set()
        elif not self.summing_up:
            self._note_tests(line)
        elif heading := _OUTPUT_OF.fullmatch(line):
            self.printing = heading[1]
        elif self.printing in self.ignored:
            self.details[self.printing].add(line + "\n")
        elif line.strip() in self.ignored:
            self.listed.add(line.strip())
        return None

    def _note_tests(self, line: str) -> None:
        if " ... " not in line or len(self.ignored) > MAX_TESTS:
            return
        for match in _TEST.finditer(line):
            name = _MODE.sub("", match[1])
            self.ignored[name] = bool(match[2])
            if match[1].endswith(" - compile"):
                self.modes[name] = " (not run)"

    def finish(self, end: re.Match[str], tally: Tally) -> bool:
        passed, failed, ignored = map(int, end.groups())
        names = list(self.ignored)
        if len(names) != self.announced:
            # Tools such as trybuild print lines of the same shape.
            names = [name for name in names if _RUST_NAME.fullmatch(name)]
        statuses = {name: self._status(name, any_failed=failed > 0) for name in names}
        counted = [list(statuses.values()).count(s) for s in ("passed", "failed", "skipped")]
        if counted != [passed, failed, ignored] or len(names) != self.announced:
            tally.complain(f"the tests that {self.target} named do not match its counts")
        # Line numbers move with every edit, so examples on one item go by their order.
        for name in sorted(names, key=_in_source_order):
            stable = _DOC_LINE.sub("", name).removesuffix(" -") + self.modes.get(name, "")
            tally.add(f"{self.target}::{stable}", statuses[name], str(self.details.get(name, "")))
        return failed > 0

    def _status(self, name: str, *, any_failed: bool) -> Status:
        if self.ignored[name]:
            return "skipped"
        return "failed" if any_failed and name in self.listed else "passed"

    def abandon(self, tally: Tally) -> None:
        tally.complain(f"{self.target} ended before its {self.announced} test(s) did")


def _in_source_order(name: str) -> tuple[str, int]:
    line = _DOC_LINE.search(name)
    return _DOC_LINE.sub("", name), int(line[1]) if line else 0
