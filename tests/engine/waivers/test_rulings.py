"""How judges are asked about waivers, and what their answers come to."""

import pytest

from engine.gate.steps.judges import refusal_in
from engine.gate.steps.waivers import numbered
from engine.gate.verdicts import Question
from engine.journal.events import Verdict, Waiver
from engine.waivers.showing import for_a_prompt
from tests.engine.gate.kit import codes_of
from tests.engine.waivers.kit import FILES, HONEST
from tests.support.missions import PASS, PYTEST
from tests.support.model_server import call


def waiver(name="t", pins=("a",), **keys):
    fields = {"id": "w1", "check": "c", "kind": "test", "files": ("f",), "new_test": "gone"}
    return Waiver(name=name, pins=pins, output="", **fields | keys)


def verdict_on(waivers, rulings):
    answer = {"verdict": "pass", "summary": "", "waivers": rulings}
    assert Question(waivers).fault_in(answer) is None
    fields = Question(waivers).read(answer)
    return Verdict(role="validator", judge="j", attempt=1, commit="c", model=None, **fields)


YES, NO = {"id": "w1", "granted": True}, {"id": "w1", "granted": False}


@pytest.mark.parametrize(
    ("rulings", "is_granted"),
    [
        ([YES], True),
        ([YES, {"id": "w9", "granted": False}], True),
        ([NO], False),
        ([YES, NO], False),
        ([{"id": "w2", "granted": True}], False),
        ([], False),
        (None, False),
    ],
)
def test_only_a_plain_grant_counts(rulings, is_granted):
    verdict = verdict_on([waiver()], rulings)
    assert verdict.verdict == ("pass" if is_granted else "fail")
    assert (refusal_in([verdict], [waiver()], str) is None) == is_granted


@pytest.mark.parametrize(
    "rulings", ["all", ["w1"], [{"id": "w1", "granted": "false"}], [{"id": 1}]]
)
def test_misshapen_rulings_are_no_verdict(rulings):
    assert Question([waiver()]).fault_in({"verdict": "pass", "summary": "", "waivers": rulings})


def test_a_verdict_from_before_a_resume_grants_only_the_text_that_it_saw():
    verdict = verdict_on([waiver()], [YES])
    assert refusal_in([verdict], [waiver(pins=("b",))], str).code == "waiver_refused"


def test_a_grant_holds_only_while_all_of_its_text_does():
    found = [waiver("held", ("a",)), waiver("grown", ("a", "b"))]
    marks = [(w.id, w.name, w.already_granted) for w in numbered(found, granted={"a"})]
    assert marks == [("w1", "grown", False), ("w2", "held", True)]


def test_hundreds_of_long_waivers_fit_in_a_prompt():
    waivers = [waiver(id=f"w{n}", old_text=f"{n}" * 4000, new_text="y" * 4000) for n in range(200)]
    shown = for_a_prompt(waivers)
    assert len(shown) == 200
    assert sum(len(text) for each in shown for _, text in each.texts) < 100_000


@pytest.mark.slow
def test_every_model_judge_sees_the_texts_and_must_rule(project, server):
    project.commit(FILES | {"tests/test_calc.py": None})
    grant = call("verdict", verdict="pass", summary="Right.", waivers=[YES | {"why": "Asked."}])
    server.queue("validator", grant, grant)
    server.queue("confirmer", PASS, grant, grant)  # It is asked again, since it ran nothing.
    ran = project.run(
        f"cat > $TMPDIR/prompt; grep -q 'A judge then rules' $TMPDIR/prompt && {HONEST}; "
        "echo $ENGINE_ATTEMPT > attempt",
        models=server,
        checks=[PYTEST],
        tests={"waivers": "judges"},
        roles={"validator": {"model": "validator"}, "confirmer": {"model": "confirmer"}},
    )
    assert codes_of(ran) == ["waiver_refused", None], ran
    assert len(server.requests) == 5
    for request in server.requests:
        prompt = request.text
        assert "## w1: the test tests/test_fee.py::test_flat" in prompt
        assert "Old text:" in prompt
        assert "fails on the old source" in prompt
