"""Finds and reads JUnit XML reports."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from xml.parsers import expat

import attrs

from engine.runners.details import Detail
from engine.runners.reading import Unreadable, is_within, open_within, read_within
from engine.runners.results import Status, Tally

_WILDCARD = re.compile(r"[*?\[]")
_TEST_MODULE = re.compile(r"(\btest_\w*|_test)$")
_FORBIDDEN = re.compile(rb"(?:\x1b|&#27;|&#x1[bB];)(?:\[[0-9;]*[mK])?|[\x00-\x08\x0b\x0c\x0e-\x1f]")
_MAX_DEPTH = 100  # of folders, and of tags
_NOT_RUN = ("notrun", "disabled", "skipped", "suppressed")
_NEVER_SEARCHED = (".git", "node_modules", ".venv")


def remove_reports(pattern: str, root: Path) -> None:
    for path in list(_find(pattern, root)):
        if is_within(path.parent, root):
            # A read-only folder must not keep a report that was committed in it.
            path.parent.chmod(path.parent.stat().st_mode | 0o700)
            path.unlink()


def read_reports(pattern: str, root: Path, tally: Tally) -> bool:
    """Returns whether there were any."""
    paths = sorted(_find(pattern, root))
    for path in paths:
        try:
            _Parser(tally).parse(read_within(path, root))
        except Unreadable as error:
            tally.complain(f"the report {path.relative_to(root)} {error}")
    return bool(paths)


def _find(pattern: str, root: Path) -> Iterator[Path]:
    """The file that `pattern` names, or the reports among those that it matches or holds."""
    named = root / pattern
    is_folder = os.path.isdir(named) and is_within(named, root)  # noqa: PTH112 (never raises)
    if os.path.lexists(named) and not is_folder:
        yield named
        return
    if not is_folder and not _WILDCARD.search(pattern):
        return
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec.from_lines(["*.xml" if is_folder else "/" + pattern])
    start = named if is_folder else root / _WILDCARD.split(pattern)[0].rpartition("/")[0]
    if not is_within(start, root):
        return
    for folder, folders, names in os.walk(start):
        too_deep = len(Path(folder).parts) > _MAX_DEPTH
        folders[:] = [name for name in folders if name not in _NEVER_SEARCHED and not too_deep]
        for path in (Path(folder, name) for name in names):
            if spec.match_file(path.relative_to(root)) and _looks_like_a_report(path, root):
                yield path


def _looks_like_a_report(path: Path, root: Path) -> bool:
    """A wide glob also matches `pom.xml`, which must be neither read nor removed."""
    try:
        with open_within(path, root) as file:
            head = file.read(16_384).replace(b"\0", b"")
    except Unreadable:
        return False
    first = re.search(rb"<(\w+)", re.sub(rb"(?s)<!--.*?-->", b"", head))
    return first is not None and first[1] in (b"testsuite", b"testsuites")


@attrs.define
class _Case:
    group: str
    name: str
    status: Status
    detail: Detail = attrs.Factory(Detail)
    is_suite: bool = False


@attrs.define
class _Parser:
    tally: Tally
    open_tags: list[tuple[str, str]] = attrs.Factory(list)  # Each with its `name`.
    case: _Case | None = None
    cases: int = 0
    failed: bool = False
    claimed: dict[str, bool] = attrs.Factory(dict)
    modules: dict[str, None] = attrs.Factory(dict)

    def parse(self, data: bytes) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = parser.AttlistDeclHandler = _refuse_declaration
        # Some runners copy a test's colour codes into the report, where XML forbids them.
        if data[:2] not in (b"\xff\xfe", b"\xfe\xff"):
            data = _FORBIDDEN.sub(b"", data)
        try:
            parser.Parse(data, True)
        except (expat.ExpatError, ValueError, LookupError) as error:
            raise Unreadable(f"is not valid XML: {error}") from None
        for module in filter(_TEST_MODULE.search, self.modules):
            self.tally.add(module, "passed", suite=True)
        # Runners count subtests and reruns in their own ways, so only plain contradictions count.
        if self.claimed.get("tests") and not self.cases:
            raise Unreadable("counts tests and lists none")
        if (self.claimed.get("failures") or self.claimed.get("errors")) and not self.failed:
            raise Unreadable("counts failures and lists none")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        is_suite = tag in ("testsuite", "testsuites")
        if len(self.open_tags) > _MAX_DEPTH or not (self.open_tags or is_suite):
            raise Unreadable("is not JUnit XML")
        if is_suite:
            for count in ("tests", "failures", "errors"):
                if attributes.get(count, "").strip("0"):
                    self.claimed[count] = True
        elif tag == "testcase":
            suites = (name for outer, name in self.open_tags if outer == "testsuite")
            group = attributes.get("classname") or " > ".join(suites)
            not_run = attributes.get("status") in _NOT_RUN or attributes.get("result") in _NOT_RUN
            self.case = _Case(group, attributes.get("name", ""), "skipped" if not_run else "passed")
            if attributes.get("status") in ("fail", "failed"):
                self.case.status = "failed"
        elif self.case and tag in ("failure", "error", "skipped"):
            message = attributes.get("message", "")
            if tag != "skipped":
                self.case.status = "failed"
                self.case.detail.add(message + "\n")
            elif self.case.status != "failed":
                self.case.status = "skipped"
            self.case.is_suite = message in ("collection failure", "collection skipped")
        elif tag in ("failure", "error"):
            self.claimed["errors"] = True
        self.open_tags.append((tag, attributes.get("name", "")))

    def _text(self, text: str) -> None:
        if self.case and self.open_tags[-1][0] in ("failure", "error"):
            self.case.detail.add(text)

    def _end(self, tag: str) -> None:
        self.open_tags.pop()
        if tag != "testcase" or self.case is None:
            return
        case, self.case = self.case, None
        self.cases += 1
        self.failed = self.failed or case.status == "failed"
        if not case.name:
            # pytest leaves one when it is stopped in the middle of a test.
            self.tally.complain("the report has a test with no name, so the run was cut short")
        elif case.is_suite:
            if _TEST_MODULE.search(case.name):
                self.tally.add(case.name, case.status, suite=True)
            if case.status == "failed":
                self.tally.add_load_error(case.name, str(case.detail))
        elif case.status == "failed" and _stands_for_its_file(case):
            self.tally.add_load_error(case.group, str(case.detail))
        else:
            self.tally.add(f"{case.group}::{case.name}", case.status, str(case.detail))
            if ("testsuite", "pytest") in self.open_tags:
                self.modules[re.sub(r"(\.[A-Z]\w*)+$", "", case.group)] = None


def _stands_for_its_file(case: _Case) -> bool:
    """As Vitest and go-junit-report write it."""
    return case.name == "[build failed]" or (case.name == case.group and "." in case.name)


def _refuse_declaration(*_: object) -> None:
    raise Unreadable("declares XML entities or attributes, which are never expanded")
