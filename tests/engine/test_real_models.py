"""`engine run` on real model servers, an embedded model and a published MCP server.

SmolLM2-135M is enough to show that the wires work. Its verdicts mean nothing, so either will do.
"""

import importlib.util
import os
import random
from pathlib import Path

import pytest

from tests.support.local_servers import OLLAMA_MODEL, llama_server, ollama_server
from tests.support.missions import FIX, MEND
from tests.support.model_server import call
from tests.support.parts import need_part

pytestmark = pytest.mark.slow

# The model's own template has no tools. These list them, and prime it with a few calls.
EXAMPLES = "".join(
    f"<|im_start|>user\nRead the file {name}.<|im_end|>\n<|im_start|>assistant\n<tool_call>\n"
    f'{{"name": "read_file", "arguments": {{"path": "{name}"}}}}\n</tool_call><|im_end|>\n'
    for name in ("notes.txt", "main.c", "util.py")
)
JINJA = (
    "{% for m in messages %}{% if tools and loop.index == 2 %}<|im_start|>system\n"
    "{{ tools | tojson }}<|im_end|>\n" + EXAMPLES + "{% endif %}"
    "<|im_start|>{{ m.role }}\n{{ m.content or '' }}{% for c in m.tool_calls or [] %}<tool_call>\n"
    '{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}\n'
    "</tool_call>{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
GO = (
    "{{ range $i, $m := .Messages }}{{ if and $.Tools (eq $i 1) }}<|im_start|>system\n"
    "{{ $.Tools }}<|im_end|>\n" + EXAMPLES + "{{ end }}"
    "<|im_start|>{{ .Role }}\n{{ .Content }}{{ if .ToolCalls }}<tool_call>\n{{ range .ToolCalls }}"
    '{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}\n'
    "{{ end }}</tool_call>{{ end }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
)
WINDOW = 1280
# Four characters a token is far too hopeful for digits, so only the server can see this overflow.
DENSE = "".join(random.Random(0).choices("0123456789", k=1100))


@pytest.fixture(scope="module", params=["llama.cpp", "ollama"])
def local(request):
    serve, template = (llama_server, JINJA) if request.param == "llama.cpp" else (ollama_server, GO)
    with serve(WINDOW, template) as url:
        yield {"small": {"base_url": url, "name": OLLAMA_MODEL, "max_output": 200, "retries": 0}}


def capped(models, max_output):
    return {"small": {**models["small"], "max_output": max_output}}


def judged_by(**role):
    return {"validator": {"model": "small", "temperature": 0, **role}, "confirmer": "none"}


def assert_judged(ran):
    [verdict] = ran.task["verdicts"]
    assert ran.code == {"pass": 0, "fail": 1}[verdict["verdict"]], ran
    assert ran.result["usage"]["input_tokens"] > 100
    assert ran.result["usage"]["cost_usd"] == 0
    assert not any(receipt["usage"]["estimated"] for receipt in ran.receipts)


def test_a_local_model_calls_a_tool(project, local):
    worker = {"model": "small", "temperature": 0, "max_turns": 1, "tools": {"allow": "read_file"}}
    ran = project.run(
        goal="Read the file calc.py.",
        checks=["true"],
        models=capped(local, 40),
        roles={"worker": worker},
        limits={"attempts": 1},
    )
    used = [(event["name"], event["arguments"]) for event in ran.events("session.tool")]
    assert used[:1] == [("read_file", {"path": "calc.py"})], ran
    assert [receipt["reasons"] for receipt in ran.receipts] == [[]]


def test_a_local_model_gives_a_verdict(project, local):
    ran = project.run(MEND, models=local, roles=judged_by(backend="single"), limits={"attempts": 1})
    assert_judged(ran)


def test_the_servers_own_window_is_learnt_and_kept_to(project, local):
    goal = "Make add add. " * 600
    ran = project.run(MEND, goal=goal, models=local, roles=judged_by(backend="single"))
    assert (ran.code, {receipt["decision"] for receipt in ran.receipts}) == (4, {"refused"}), ran
    assert f"limit of {WINDOW - 200}" in ran.task["reason"]


def test_an_overflow_that_the_estimate_missed_is_caught(project, local):
    ran = project.run(MEND, goal=DENSE, models=capped(local, 4), roles=judged_by(backend="single"))
    assert (ran.code, ran.task["verdicts"]) == (4, []), ran
    assert [receipt["decision"] for receipt in ran.receipts] == ["sent"]
    assert "context overflow" in ran.task["reason"]


@pytest.mark.parametrize("backend", ["http", "single"])
def test_an_embedded_model_judges_a_diff(project, backend):
    if importlib.util.find_spec("mistralrs") is None:
        pytest.skip("the extra `embedded` is not installed")
    hub = ("HF_", "SSL_CERT_", "REQUESTS_CA_")
    project.env |= {k: v for k, v in os.environ.items() if k.startswith(hub) and "TOKEN" not in k}
    # Its threads spin while they wait for each other, which is ruinous beside other tests.
    project.env |= {"RAYON_NUM_THREADS": "1", "CANDLE_NUM_THREADS": "1"}
    project.env.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    small = {"api": "embedded", "name": "HuggingFaceTB/SmolLM2-135M-Instruct", "max_output": 200}
    roles = judged_by(backend=backend)
    assert_judged(project.run(MEND, models={"small": small}, roles=roles, limits={"attempts": 1}))


def test_a_worker_uses_a_published_mcp_server(project, server):
    program = need_part("mcp-git/env/bin/mcp-server-git")
    server.queue("worker", FIX, call("git__git_diff_unstaged", repo_path="."), "Done.")
    worker = {"model": "worker", "mcp": {"git": {"command": str(program)}}}
    ran = project.run(models=server, roles={"worker": worker})
    assert ran.code == 0, ran
    assert "git__git_status" in server.requests[0].tools
    assert "+    return a + b" in server.requests[2].tool_results[1]
