"""What a job holds when it enters the shared store."""

import attrs
import pytest

from engine.gate.input import GateInput
from engine.journal.events import Finding
from engine.journal.findings import EarlierFinding
from engine.remote.masking import masked_gate
from missions import Tests as OldTests

SECRET = "a-named-secret-42"


@pytest.mark.parametrize("field", ["message", "file", "repro"])
def test_a_finding_of_the_final_gate_travels_masked(field):
    def gate_with(text):
        finding = attrs.evolve(Finding(severity="major", message="Wrong."), **{field: text})
        return GateInput(
            task="repair",
            prompt="Mend it.",
            attempt=1,
            parent="base",
            commit="head",
            checks=(),
            setup=(),
            tests=OldTests(),
            earlier_findings=(EarlierFinding(finding=finding, judge="validator", attempt=1),),
        )

    masked = masked_gate(gate_with(f"has {SECRET}"), lambda text: text.replace(SECRET, "[masked]"))
    assert masked == gate_with("has [masked]")
