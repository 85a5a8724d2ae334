"""What a role may decide about its session: rules, hooks, MCP servers and tuning."""

import json
import sys

import pytest

from tests.support.model_server import Call, call
from tests.workers.rig import KEY, PASS, VERDICT
from tests.workers.wires import COMPLETED
from workers import SetupError, Shell, resolve_model
from workers.tools.results import ToolError
from workers.tools.rules import Rules

WRITE = call("write_file", path="a.txt", content="new")
# It speaks the protocol by hand, so that it can also break it.
MCP_SERVER = """
import json, os, sys
TOOLS = [{"name": name, "inputSchema": {"type": "object", "properties": {
    "text": {"anyOf": [{"type": "string"}, {"type": "null"}]}}}} for name in ("say.it", "die")]
print("a stray line", flush=True)
for line in sys.stdin:
    asked = json.loads(line)
    if asked["method"] == "initialize":
        result = {"protocolVersion": asked["params"]["protocolVersion"], "capabilities": {},
                  "serverInfo": {"name": "test", "version": "1"}}
    elif asked["method"] == "tools/list":
        result = {"tools": TOOLS}
    elif asked["method"] != "tools/call":
        continue
    elif asked["params"]["name"] == "die":
        sys.exit("out of cheese")
    else:
        text = f"{asked['params']['arguments']['text']} {os.environ['WHO']} {os.getpid() < 100}"
        result = {"content": [{"type": "text", "text": text}]}
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


def permits(rules, command):
    try:
        rules.check("run", [command])
    except ToolError:
        return False
    return True


@pytest.mark.parametrize(
    ("command", "permitted"),
    [
        ("git push origin", False),
        ("cd src && git  push", False),
        ("A=1 sudo /usr/bin/git 'push'", False),
        ('sh -c "git push"', False),
        ("echo $(git push)", False),
        ("true\ngit \\\npush", False),
        ("git commit -m 'no git push'", True),
    ],
)
def test_a_denial_finds_its_command_in_a_shell_line(command, permitted):
    assert permits(Rules(None, ["run(git push*)"]), command) == permitted


@pytest.mark.parametrize(
    ("command", "permitted"),
    [
        ("pytest -q 2>&1 | tail -5", True),
        ("pytest; rm x", False),
        ("pytest $(rm x)", False),
        ("pytest > conftest.py", False),
        ('pytest #"\nrm x\n#"', False),
        ("", False),
    ],
)
def test_an_allowance_must_cover_every_command(command, permitted):
    assert permits(Rules(["run(pytest*)", "run(tail *)"], []), command) == permitted


async def test_rules_choose_the_tools_and_see_through_paths(rig, server):
    (rig.checkout / "vendor").mkdir()
    (rig.checkout / "link").symlink_to("vendor")
    paths = ("./vendor/a", "x/../vendor/a", "link/a", "link/new/a", "free")
    writes = [call("write_file", path=path, content="") for path in paths]
    server.queue("m", [*writes, call("run", command="touch ran")], call("verdict", **PASS))
    agent = rig.agent(allow=("*_file",), deny=("edit_file", "write_file(vendor/*)"))
    assert (await rig.run(agent, answer=VERDICT)).outcome.answer == PASS
    assert server.requests[0].tools == ["read_file", "write_file", "verdict"]
    assert sorted(path.name for path in rig.checkout.rglob("*")) == ["free", "link", "vendor"]


async def test_hooks_read_each_call_and_can_refuse_it(rig, server):
    before = Shell('if grep -q secret; then echo "$WHY"; exit 1; fi', {"WHY": "Not that file."})
    after = Shell("cat >> log; echo Lint failed.; exit 1")
    server.queue("m", [call("write_file", path="secret", content=""), WRITE], "Done.")
    await rig.run(rig.agent(before_tool=(before,), after_tool=(after,)))
    refused, made = server.requests[1].tool_results
    assert ("Not that file." in refused, "Lint failed." in made) == (True, True)
    assert not (rig.checkout / "secret").exists()
    told = json.loads((rig.checkout / "log").read_text())
    assert (told["tool"], told["arguments"]) == ("write_file", WRITE.arguments)
    assert (told["output"], told["failed"]) == ("Wrote 3 bytes to a.txt.", False)


async def test_calls_that_a_server_bent_are_run(rig, server):
    twice = Call("functions.write_file", json.dumps(WRITE.text))
    server.queue("m", [twice, call("read_file", path="a.txt", offset="1", limit=5.0)], "Done.")
    await rig.run()
    assert server.requests[1].tool_results[1] == "new"


@pytest.mark.slow
async def test_mcp_tools_run_in_the_sandbox_under_the_same_rules(rig, server):
    pytest.importorskip("mcp")
    (rig.checkout / "server.py").write_text(MCP_SERVER)

    def calls(request):
        say = request.tools[-2]
        said = [call(say, text=text) for text in ("hello", "rude", "hooked")]
        return [*said, call("demo__die"), call(say, text="again")]

    server.queue("m", calls, "Done.")
    agent = rig.agent(
        mcp={"demo": Shell(f"{sys.executable} server.py", {"WHO": "you"})},
        deny=("demo__*(rude)",),
        before_tool=(Shell("! grep -q hooked"),),
    )
    assert (await rig.run(agent)).ended == COMPLETED
    hello, rude, hooked, died, again = server.requests[1].tool_results
    assert hello == "hello you True"  # its process id is the sandbox's
    assert ("denied" in rude, "hook refused" in hooked) == (True, True)
    assert ("out of cheese" in died, again.startswith("Error:")) == (True, True)
    schema = server.requests[0].json["tools"][-1]["function"]["parameters"]
    assert schema["properties"] == {"text": {"type": "string"}}


@pytest.mark.slow
async def test_an_mcp_server_that_does_not_start_fails_before_any_request(rig, server):
    pytest.importorskip("mcp")
    run = await rig.run(rig.agent(mcp={"demo": Shell("no-such-server")}))
    assert (run.ended, server.requests) == (("failed", "machine"), [])
    assert "no-such-server" in run.outcome.reason


async def test_the_end_of_what_an_mcp_server_printed_splits_no_secret(rig):
    pytest.importorskip("mcp")
    (rig.checkout / "keys").write_text(f"{KEY} " * 3000)
    run = await rig.run(rig.agent(mcp={"demo": Shell("cat keys >&2")}))
    assert "[masked:key:" in run.outcome.reason
    assert KEY[-11:] not in run.outcome.reason


@pytest.mark.parametrize(
    ("backend", "settings", "key"),
    [
        ("http", {"deny": ("Bash",)}, "tools"),
        ("http", {"allow": ("run(",)}, "tools"),
        ("http", {"deny": ("verdict",)}, "tools"),
        ("http", {"mcp": {"a b": Shell("true")}}, "mcp"),
        ("http", {"login": True}, "login"),
        ("single", {"deny": ("run",)}, "tools"),
        ("single", {"after_tool": (Shell("true"),)}, "hooks"),
    ],
)
def test_a_setting_that_could_not_hold_is_refused(rig, backend, settings, key):
    with pytest.raises(SetupError) as refusal:
        rig.agent(backend, **settings)
    assert refusal.value.key == key


@pytest.mark.parametrize(
    ("label", "tuning"),
    [
        ("openai/gpt-5", {"temperature": 0}),
        ("openai/gpt-4.1", {"effort": "low"}),
        ("anthropic/claude-haiku-4-5", {"temperature": 1.5}),
        ("anthropic/claude-haiku-4-5", {"temperature": 0, "effort": "low"}),
        ("anthropic/claude-opus-5", {"temperature": 0}),
        ("gemini/gemini-3-pro", {"effort": "max"}),
    ],
)
def test_tuning_that_a_model_or_its_fallback_cannot_take_is_refused(rig, label, tuning):
    model = resolve_model(label, {})
    for models in ({"model": model}, {"fallback": (model,)}):
        with pytest.raises(SetupError, match=label) as refusal:
            rig.agent(**models, **tuning)
        assert refusal.value.key == next(iter(tuning))


@pytest.mark.parametrize(
    ("api", "name", "sent"),
    [
        ("responses", "m", b'"reasoning":{"effort":"low","summary":"auto"}'),
        ("anthropic", "claude-opus-5", b'"output_config":{"effort":"low"}'),
        ("anthropic", "claude-haiku-4-5", b'{"type":"enabled","budget_tokens":2048}'),
        ("gemini", "gemini-3-pro", b'"thinkingLevel":"LOW"'),
        ("gemini", "gemini-2.5-pro", b'"thinkingBudget":2048'),
    ],
)
async def test_an_effort_takes_each_models_own_form(rig, server, api, name, sent):
    server.queue(name, "Done.")
    await rig.run(rig.agent(model=rig.model(api=api, name=name), effort="low"))
    assert sent in server.requests[0].body
