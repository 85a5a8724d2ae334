"""The findings that are open or mended when a run ends."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import attrs

from engine.journal.events import AttemptStarted, Event, Finding, ReprosEnded, Verdict
from engine.journal.findings import with_repros
from engine.journal.state import Evidence, RunState, TaskState
from engine.reports.standing_gates import last_judged, standing_final_gate
from engine.text import one_line

SEVERITIES = ("blocker", "major", "minor")
# By whether the repro failed on the finding's own commit, and on the latest one after it.
_REPRO_STANDINGS: dict[tuple[bool | None, bool | None], str] = {
    (None, None): "Its repro was not run",
    (None, False): "Its repro was not run then, and passes now",
    (None, True): "Reproduced on a later attempt",
    (False, None): "Not reproduced, since its repro passes",
    (False, False): "Not reproduced, since its repro passes",
    (False, True): "Reproduced on a later attempt",
    (True, None): "Reproduced",
    (True, False): "Reproduced, and now mended",
    (True, True): "Reproduced, and still there",
}


@attrs.frozen
class JudgeFinding:
    verdict: Verdict
    finding: Finding  # with its place made plain
    later: bool | None = None  # whether the latest attempt after it reproduced it

    @property
    def is_mended(self) -> bool:
        return self.finding.reproduced is True and self.later is False

    @property
    def standing(self) -> str:
        """What its repro showed."""
        return repro_standing(self.finding, self.later)

    @property
    def repro_account(self) -> str:
        return f"{self.standing}: {self.finding.repro}" if self.finding.repro else ""


def repro_standing(finding: Finding, later: bool | None = None) -> str:
    return _REPRO_STANDINGS[finding.reproduced, later]


def standing_findings(state: RunState) -> list[JudgeFinding]:
    """Return the open ones, the gravest first.

    They are those of each task's last judged attempt and of the final gate, unless mended since,
    and any earlier one whose repro still fails.
    """
    latest = {id(verdict) for gate in last_judged(state) for verdict in gate.verdicts.values()}
    found = []
    for findings in _findings_by_task(state):
        current = [each for each in findings if id(each.verdict) in latest and not each.is_mended]
        repeated = {each.finding.repro for each in current}
        lasting = (each for each in findings if each.later and each.finding.repro not in repeated)
        found += [*current, *_once_each(lasting)]
    return _gravest_first(found)


def mended_findings(state: RunState) -> list[JudgeFinding]:
    """Return those whose repro failed, and passes on the latest attempt that it ran on."""
    return _gravest_first(
        judged
        for findings in _findings_by_task(state)
        for judged in _once_each(each for each in findings if each.is_mended)
    )


def findings_at(state: RunState, gate: Evidence, task: TaskState | None) -> list[JudgeFinding]:
    """Return all the findings of one gate. Without a task, it is that of the whole change."""
    task = task or state.repair
    gates = _gates_of(state, task) if task else []
    after = next((at + 1 for at, each in enumerate(gates) if each is gate), len(gates))
    return list(_followed(state, gate, gates[after:]))


def _findings_by_task(state: RunState) -> Iterator[list[JudgeFinding]]:
    histories = [_gates_of(state, task) for task in state.tasks.values()]
    if not state.repair and (whole := standing_final_gate(state)):
        histories.append([whole])
    for gates in histories:
        yield [
            judged
            for at, gate in enumerate(gates)
            for judged in _followed(state, gate, gates[at + 1 :])
        ]


def _gates_of(state: RunState, task: TaskState) -> list[Evidence]:
    """Return a task's gates in order. A repair goes on from the gate of the whole change."""
    gates = [each.evidence for each in task.rounds]
    if task.kind != "repair" or state.final is None:
        return gates
    whole = state.whole.get(state.final.commit, Evidence())
    return [whole, *(gate for gate in gates if gate is not whole)]


def _followed(state: RunState, gate: Evidence, after: Sequence[Evidence]) -> Iterator[JudgeFinding]:
    later = {repro: fails for each in after for repro, fails in each.repros.items()}
    for verdict in gate.verdicts.values():
        for finding in verdict.findings:
            yield JudgeFinding(verdict, placed(finding, state), later.get(finding.repro or ""))


def _once_each(findings: Iterable[JudgeFinding]) -> list[JudgeFinding]:
    """Return the first finding of each repro."""
    first: dict[str | None, JudgeFinding] = {}
    for each in findings:
        first.setdefault(each.finding.repro, each)
    return list(first.values())


def _gravest_first(findings: Iterable[JudgeFinding]) -> list[JudgeFinding]:
    return sorted(findings, key=lambda judged: SEVERITIES.index(judged.finding.severity))


def with_reproduced(events: Iterable[Event]) -> list[Event]:
    """Return the events, with `reproduced` on each verdict's findings, as the fold sets it."""
    rounds = Counter[str | None]()
    by_gate: dict[object, dict[str, bool]] = defaultdict(dict)
    paired = []
    for event in events:
        repros: dict[str, bool] = {}
        if isinstance(event, AttemptStarted):
            rounds[event.task] += 1
        if isinstance(event, Verdict | ReprosEnded):
            repros = by_gate[event.task, rounds[event.task], event.commit]
        if isinstance(event, ReprosEnded):
            repros.update((result.repro, result.reproduced) for result in event.results)
        paired.append((event, repros))
    return [with_repros(e, repros) if isinstance(e, Verdict) else e for e, repros in paired]


def placed(finding: Finding, state: RunState) -> Finding:
    """Its file as git names it. A place outside the repository moves into the message."""
    if not finding.file:
        return attrs.evolve(finding, file=None, line=None)
    path = posixpath.normpath(finding.file).removeprefix(f"{state.repo}/")
    if path.startswith("/") or path.split("/")[0] in (".", "..") or one_line(path, 1000) != path:
        message = f"{one_line(finding.file)}: {finding.message}"
        return attrs.evolve(finding, file=None, line=None, message=message)
    line = finding.line if finding.line and 0 < finding.line < 2**31 else None
    return attrs.evolve(finding, file=path, line=line)
