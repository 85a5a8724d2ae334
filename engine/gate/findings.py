"""How findings are put to judges and to a worker."""

from collections.abc import Sequence
from typing import Any

import attrs

from engine import runners
from engine.journal.events import Finding
from engine.journal.findings import EarlierFinding

_ROOM = 40_000  # characters, for all the earlier findings of a prompt
_LEAST_ROOM = 300
_TRIED = {True: "Its repro fails, so it is reproduced:", False: "Its repro passes:", None: "Repro:"}


def describe(finding: Finding) -> str:
    line = ": ".join(filter(None, (finding.severity, finding.place, finding.message)))
    return f"{line}\n  {_TRIED[finding.reproduced]} {finding.repro}" if finding.repro else line


def for_a_prompt(findings: Sequence[EarlierFinding]) -> str:
    limit = max(_LEAST_ROOM, _ROOM // (len(findings) or 1))
    return "\n".join(
        runners.clip(f"- Attempt {each.attempt}, the {each.judge}: {describe(each.finding)}", limit)
        for each in findings
    )


def for_a_program(earlier: EarlierFinding) -> dict[str, Any]:
    fields = attrs.asdict(earlier.finding, filter=lambda _, value: value is not None)
    return fields | {"judge": earlier.judge, "attempt": earlier.attempt}
