"""The CLI runner, with stub programs that misbehave as real ones do."""

import json

import attrs
import pytest
import trio

import workers
from tests.support.model_server import Reply, Status
from tests.workers.rig import KEY, PASS, VERDICT


def result(**fields):
    event = {"type": "result", "subtype": "success", "is_error": False, "result": "Done.", **fields}
    return f"printf '%s\\n' '{json.dumps(event)}'\n"


def stub(rig, body, **settings):
    return rig.stub("claude", body, **{"model": rig.model(api="anthropic"), **settings})


ASK_THE_MODEL = """python3 - <<'END'
import os, http.client
gateway = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
key = {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
gateway.request("POST", "/v1/messages", '{"max_tokens": 9, "messages": []}', key)
gateway.getresponse().read()
END
"""


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (result(is_error=True, result="API Error: no"), "API Error: no"),
        (result(subtype="error_max_turns", result=None), "error_max_turns"),
        (result(is_error=True) + result(), "reported an error"),
        ("echo not JSON; echo it broke >&2", "no final result"),
        (result() + "echo it broke >&2; exit 3", "status 3: it broke"),
    ],
)
async def test_a_false_success_fails_with_its_cause(rig, body, said):
    run = await rig.run(stub(rig, body))
    assert (run.ended, run.outcome.text) == (("failed", "crashed"), "")
    assert said in run.outcome.reason


async def test_the_gateways_record_overrules_a_claimed_success(rig, server):
    server.always("m", Status(400))
    assert (await rig.run(stub(rig, ASK_THE_MODEL + result()))).ended == ("failed", "provider")


@pytest.mark.parametrize("asking", [ASK_THE_MODEL, ""], ids=["another answer", "no request"])
async def test_an_answer_must_be_what_the_model_said(rig, server, asking):
    server.always("m", "This is wrong.")
    run = await rig.run(stub(rig, asking + result(result=json.dumps(PASS))), answer=VERDICT)
    assert (run.outcome.status, run.outcome.answer) == ("completed", None)


async def test_a_refusal_is_never_an_answer(rig, server):
    server.always("m", Reply(json.dumps(PASS), finish="refusal"))
    run = await rig.run(stub(rig, ASK_THE_MODEL + result(result=json.dumps(PASS))), answer=VERDICT)
    assert (run.outcome.status, run.outcome.answer) == ("completed", None)
    assert "declined" in run.outcome.reason


async def test_one_that_lingers_after_its_result_is_ended(rig, monkeypatch):
    monkeypatch.setattr("workers.backends.programs.monitor._GRACE_SECONDS", 0.3)
    run = await rig.run(stub(rig, result() + "sleep 1000"))
    assert (run.ended, run.outcome.text) == (("completed", None), "Done.")


async def test_a_long_prompt_arrives_while_the_output_floods(rig):
    flood = "head -c 20971520 /dev/zero | tr '\\0' x; echo; head -c 5000000 /dev/zero >&2\n"
    prompt = "é" * 150 * 1024
    run = await rig.run(stub(rig, flood + "cat > prompt\n" + result()), prompt=prompt)
    assert (run.ended, run.outcome.text) == (("completed", None), "Done.")
    assert (rig.checkout / "prompt").read_text() == prompt
    assert ["skipped a line" in notice.text for notice in run.of(workers.Notice)] == [True]


@pytest.mark.slow
@pytest.mark.parametrize(("then", "cause"), [("sleep 1000", "timeout"), (result(), None)])
async def test_no_detached_grandchild_outlives_the_session(rig, then, cause):
    detach = "(setsid sh -c 'while :; do echo x >> log; sleep 0.01; done' &)\n"
    wait = "until [ -e log ]; do sleep 0.01; done\n"
    async with rig.session(stub(rig, detach + wait + then, timeout=2 if cause else 60)) as session:
        async for _ in session:
            pass
        size = (rig.checkout / "log").stat().st_size
        await trio.sleep(0.2)
        assert (session.outcome.cause, (rig.checkout / "log").stat().st_size) == (cause, size)


async def test_the_probe_launches_it_in_the_sandbox(rig):
    agent = stub(rig, "exec no-such-interpreter")
    async with rig.box(agent) as box:
        with pytest.raises(workers.SetupError, match=r"no-such-interpreter.*sandbox\.read"):
            await workers.probe_agent(agent, box)


async def test_a_reply_that_it_did_not_wait_for_is_no_success(rig, server):
    server.always("m", Reply("Hello.", fault="stall"))
    leave = ASK_THE_MODEL.replace(".read()", "").replace('"messages"', '"stream": true, "messages"')
    run = await rig.run(stub(rig, leave + result()))
    assert (run.ended, "left before" in run.outcome.reason) == (("failed", "crashed"), True)


async def test_a_title_that_succeeds_does_not_hide_a_turn_that_failed(rig, server):
    server.queue("m", Status(400), "A title")
    turn = ASK_THE_MODEL.replace('"messages"', '"tools": [{"name": "f"}], "messages"')
    run = await rig.run(stub(rig, turn + ASK_THE_MODEL + result()))
    assert (run.ended, len(server.requests)) == (("failed", "provider"), 2)


async def test_it_turns_to_a_fallback_without_knowing(rig, server):
    server.always("m", Status(503))
    server.always("spare", "Done.")
    spare = attrs.evolve(rig.model(api="anthropic"), label="spare", name="spare")
    run = await rig.run(stub(rig, ASK_THE_MODEL * 2 + result(), fallback=(spare,)))
    assert run.ended == ("completed", None)
    assert [request.model for request in server.requests] == ["m", "spare", "spare"]


async def test_no_key_or_named_secret_enters_by_the_prompt(rig):
    rig.secrets = ["a-named-secret"]
    agent = stub(rig, 'cat - "$HOME/system.md" > told; env >> told\n' + result())
    await rig.run(agent, prompt=f"Use {KEY}", system="And a-named-secret")
    told = (rig.checkout / "told").read_text()
    assert (told.count("[masked:"), KEY in told, "a-named-secret" in told) == (2, False, False)


async def test_what_setup_left_in_home_or_on_path_does_not_start_with_it(rig):
    for name in (
        "home/.claude/settings.json",
        "home/.bashrc",
        "home/.m2/kept",
        "home/.local/lib/x",
    ):
        (rig.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (rig.folder / name).write_text("planted")
    planted = rig.checkout / "bin/dash"
    planted.parent.mkdir()
    planted.write_text("#!/bin/sh\ntouch planted-ran\n")
    planted.chmod(0o755)
    body = "#!/usr/bin/env dash\n(cd; grep -Rl planted .) > found\n" + result()
    assert (await rig.run(stub(rig, body), writes=False)).ended == ("completed", None)
    assert (rig.checkout / "found").read_text() == "./.m2/kept\n"


async def test_settings_that_were_not_hidden_stop_it_before_it_starts(rig):
    (rig.checkout / "sub").mkdir()
    (rig.checkout / ".factory").mkdir()
    run = await rig.run(rig.stub("droid", "touch ran", model=rig.model()), workdir="sub")
    assert (run.ended, [*(rig.checkout / "sub").iterdir()]) == (("failed", "machine"), [])


RECORDS = """mkdir -p ~/.claude/projects/p
echo '{"said": "a-named-secret"}' > ~/.claude/projects/p/s.jsonl
echo '{"type": "system", "subtype": "init", "session_id": "s"}'
"""


async def test_a_record_that_it_cannot_resume_from_is_left_behind(rig, server):
    rig.secrets, history = ["a-named-secret"], rig.folder / "history"
    server.always("m", "Done.")
    agent = stub(rig, f'case "$*" in *--resume*) exit 1;; esac\n{RECORDS}{ASK_THE_MODEL}{result()}')
    await rig.run(agent, history=history)
    assert '{"said":"[masked:secret:' in history.read_text()
    run = await rig.run(agent, history=history)
    assert run.ended == ("completed", None)
    assert "begins again" in run.of(workers.Notice)[-1].text


@pytest.mark.parametrize("name", ["../../../.claude/projects/p/s.jsonl", ".claude/settings.json"])
async def test_a_damaged_record_writes_nothing(rig, name):
    head = {"backend": "claude", "session": "s", "turns": 1, "file": name}
    (rig.folder / "history").write_text(json.dumps(head) + "\n{}\n")
    run = await rig.run(stub(rig, result()), history=rig.folder / "history")
    assert (run.ended, run.of(workers.Notice)) == (("completed", None), [])
