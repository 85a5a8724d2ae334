"""Masks a job before it enters the shared store. The run's live state is not masked."""

import attrs

from engine.gate.input import GateInput
from engine.jobs.attempt import AttemptSpec
from engine.journal.findings import EarlierFinding
from engine.text import Mask


def masked_attempt(spec: AttemptSpec, mask: Mask) -> AttemptSpec:
    baseline = [
        attrs.evolve(check, output=mask(check.output), reason=mask(check.reason))
        for check in spec.baseline
    ]
    return attrs.evolve(
        spec,
        gate=masked_gate(spec.gate, mask),
        feedback=mask(spec.feedback),
        said=[mask(text) for text in spec.said],
        baseline=baseline,
        history=None,  # a file of this machine
    )


def masked_gate(gate: GateInput, mask: Mask) -> GateInput:
    """A repair has the findings of the final gate, which ran on this machine."""
    return attrs.evolve(
        gate,
        messages=tuple(map(mask, gate.messages)),
        earlier_findings=tuple(_masked_finding(each, mask) for each in gate.earlier_findings),
    )


def _masked_finding(earlier: EarlierFinding, mask: Mask) -> EarlierFinding:
    finding = earlier.finding
    masked = attrs.evolve(
        finding,
        message=mask(finding.message),
        file=finding.file and mask(finding.file),
        repro=finding.repro and mask(finding.repro),
    )
    return attrs.evolve(earlier, finding=masked)
