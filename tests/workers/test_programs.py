"""The backends with no model: `command` and `script`."""

import json

import pytest

import workers
from tests.workers.rig import PASS, VERDICT

SAY_PASS = f"echo '{json.dumps(PASS)}'"


async def test_a_command_gets_exactly_the_prompt_and_its_variables(rig):
    (rig.checkout / "sub").mkdir()
    agent = rig.agent("command", command='cat > got; echo "$A $ENGINE_TASK"', env={"A": "a"})
    run = await rig.run(agent, prompt="é" * 200_000, workdir="sub", env={"ENGINE_TASK": "t"})
    assert (run.ended, run.outcome.text, run.outcome.exit_code) == (("completed", None), "a t\n", 0)
    assert (rig.checkout / "sub/got").read_text() == "é" * 200_000


@pytest.mark.parametrize(
    ("command", "cause", "answer"),
    [
        (f"{SAY_PASS}; head -c 2000000 /dev/zero >&2", None, PASS),
        (f"{SAY_PASS}; exit 1", "crashed", None),
        (f"echo Looks good; {SAY_PASS}", None, None),
        ("true", None, None),
    ],
)
async def test_a_command_judge(rig, command, cause, answer):
    run = await rig.run(rig.agent("command", command=command), answer=VERDICT)
    assert (run.outcome.cause, run.outcome.answer) == (cause, answer)


async def test_a_command_that_hangs_after_its_verdict_has_given_none(rig):
    agent = rig.agent("command", command=f"{SAY_PASS}; sleep 1000", timeout=0.5)
    run = await rig.run(agent, answer=VERDICT)
    assert (run.ended, run.outcome.answer) == (("failed", "timeout"), None)


@pytest.mark.parametrize(("attempt", "verdict"), [(1, "fail"), (2, "pass"), (5, "pass")])
async def test_a_script_picks_its_turns_by_attempt(rig, attempt, verdict):
    script = rig.folder / "judge.yaml"
    script.write_text("""
        attempts:
          - - calls: [{tool: verdict, arguments: {verdict: fail}}]
          - - {text: Looking., calls: [{tool: list_files}]}
            - text: '{"verdict": "pass"}'
    """)
    run = await rig.run(rig.agent("script", script=script), attempt=attempt, answer=VERDICT)
    assert run.outcome.answer == {"verdict": verdict}
    assert "no model" in run.events[0].model


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "cannot read"),
        ("turns: [", "not valid"),
        ("turn: []", "must hold `turns`"),
        ("turns: [{txt: hi}]", "turn 1 must be"),
        ("turns: [{calls: [run]}]", "a call must be"),
        ("turns: [{text: a}, {text: b}]", "no later turn"),
    ],
)
def test_a_faulty_script_is_refused(rig, text, said):
    if text is not None:
        (rig.folder / "s.yaml").write_text(text)
    with pytest.raises(workers.SetupError, match=said) as refusal:
        rig.agent("script", script=rig.folder / "s.yaml")
    assert refusal.value.key == "script"
