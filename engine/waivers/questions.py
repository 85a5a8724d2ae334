"""Words each cause of a pass as a waiver: a question that a judge or a person can answer."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import attrs

from engine import runners
from engine.checks.old_tests import tests_alone
from engine.checks.run import CheckRun
from engine.journal.events import NewTest, Waiver, WaiverKind
from engine.text import Mask, counted
from engine.waivers.causes import Causes, LostTest
from engine.waivers.excerpts import excerpts
from engine.waivers.experiment import Experiment
from engine.waivers.search import Need
from engine.waivers.versions import ChangedFiles
from engine.workspace.store import Change, Edits
from missions import Tests

_MOST_SINGLE = 20  # more with the same files and the same fate become one waiver
_LONGEST_TEXT = 4000
_LONGEST_OUTPUT = 1500
_MOST_FILES_SHOWN = 6
_NO_LONGER_RUNS = "It no longer runs."


async def waivers_for(experiment: Experiment, causes: Causes) -> list[Waiver]:
    """Return the check's waivers, as yet without ids."""
    writer = _Writer(experiment.check.bound.check.name, causes.texts, experiment.check.runner.mask)
    waivers = []
    for need in causes.settings:
        for path in need.paths:
            is_script = path in experiment.paths_of("script")
            waivers.append(writer.for_file(path, need, is_script=is_script))
    if causes.whole_check:
        waivers.append(writer.for_whole_check(causes.whole_check))
    if causes.tests:
        fates = await _fates(experiment, causes)
        waivers += _grouped([writer.for_test(test, fates[test.id]) for test in causes.tests])
    return waivers


async def _fates(experiment: Experiment, causes: Causes) -> dict[str, NewTest]:
    """Return what became of each lost test, by running the new forms on the base's source."""
    still_run = experiment.own.run.ran
    fates: dict[str, NewTest] = {test.id: "gone" for test in causes.tests}
    remaining = [test for test in causes.tests if test.id in still_run]
    if not remaining:
        return fates
    paths = causes.kept.union(*(test.files for test in remaining))
    on_old_source = await experiment.on_old_source(await _new_forms(experiment, causes, paths))
    return fates | {test.id: _fate_in(on_old_source, test.id) for test in remaining}


async def _new_forms(experiment: Experiment, causes: Causes, paths: frozenset[str]) -> Edits:
    """Return the change's tests in these files, without any source that shares a file with them."""
    check = experiment.check
    in_base = await check.store.files(check.base)
    changes = [Change(p, in_base.get(p), causes.texts.files[p].new_entry) for p in sorted(paths)]
    whole_files = {change.path: change.new for change in changes}
    return whole_files | dict(await tests_alone(check.store, changes, Tests()))


def _fate_in(run: CheckRun, test_id: str) -> NewTest:
    if test_id in run.ran_and_failed:
        return "fails_on_base"
    if test_id in run.ran - run.failed:
        return "passes_on_base"
    return "unknown"


def _grouped(waivers: Sequence[Waiver]) -> Iterator[Waiver]:
    alike: dict[object, list[Waiver]] = defaultdict(list)
    for waiver in waivers:
        alike[waiver.files, waiver.new_test].append(waiver)
    for group in alike.values():
        if len(group) <= _MOST_SINGLE:
            yield from group
            continue
        yield attrs.evolve(
            group[0],
            name=counted(len(group), "test"),
            names=tuple(waiver.name for waiver in group),
            pins=tuple(pin for waiver in group for pin in waiver.pins),
        )


@attrs.frozen
class _Writer:
    check: str
    texts: ChangedFiles
    mask: Mask

    def for_test(self, test: LostTest, fate: NewTest) -> Waiver:
        text = self.texts.text_of(test.id)
        if text and text.is_changed:
            others = [path for path in test.files if path != text.file.path]
            old, new = self._texts_of(others)
            old_test, new_test = excerpts(text.old, text.new or "", _LONGEST_TEXT)
            old, new = f"{old_test}\n\n{old}", f"{new_test}\n\n{new}"
            pin = _digest(test.id, fate == "gone", text.old, text.new, *map(self._identity, others))
        else:
            old, new = self._texts_of(test.files)
            pin = _digest(test.id, fate == "gone", *map(self._identity, test.files))
        return Waiver(
            check=self.check,
            kind="test",
            name=self.mask(test.id),
            files=test.files,
            new_test=fate,
            output=self._clipped(test.output or _NO_LONGER_RUNS, _LONGEST_OUTPUT),
            old_text=self._clipped(old, _LONGEST_TEXT),
            new_text=self._clipped(new, _LONGEST_TEXT),
            pins=(pin,),
        )

    def for_file(self, path: str, need: Need, *, is_script: bool) -> Waiver:
        waiver = self.for_whole_check(Need((path,), need.without))
        kind: WaiverKind = "script" if is_script else "settings"
        return attrs.evolve(waiver, kind=kind, name=path, pins=(self._identity(path),))

    def for_whole_check(self, need: Need) -> Waiver:
        old, new = self._texts_of(need.paths)
        failure = need.without.failure
        output = f"{failure.reason if failure else ''}\n{need.without.useful_output()}"
        # With no file to point at, the source itself keeps the old tests from running.
        pinned = [self._identity(path) for path in need.paths] or [""]
        return Waiver(
            check=self.check,
            kind="test",
            name=self.check,
            files=need.paths,
            new_test="unknown",
            output=self._clipped(output, _LONGEST_OUTPUT),
            old_text=self._clipped(old, _LONGEST_TEXT),
            new_text=self._clipped(new, _LONGEST_TEXT),
            pins=tuple(_digest(self.check, identity) for identity in pinned),
        )

    def _texts_of(self, paths: Sequence[str]) -> tuple[str, str]:
        shown = paths[:_MOST_FILES_SHOWN]
        parts = [
            (
                path,
                *excerpts(*self.texts.files[path].differing_parts(), _LONGEST_TEXT // len(shown)),
            )
            for path in shown
        ]
        old = "\n\n".join(f"--- {path}\n{old}" for path, old, _ in parts)
        new = "\n\n".join(f"--- {path}\n{new}" for path, _, new in parts)
        return old, new

    def _identity(self, path: str) -> str:
        """With the old text, since after `revise --merge` that may demand more than was waived."""
        file = self.texts.files[path]
        return _digest(path, file.old, file.new_entry and attrs.astuple(file.new_entry))

    def _clipped(self, text: str, limit: int) -> str:
        return runners.clip(self.mask(text).strip("\n"), limit)


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]
