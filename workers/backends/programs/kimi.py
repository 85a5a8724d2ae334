"""`kimi`: Moonshot's Kimi Code."""

import json
from collections.abc import Iterator
from typing import Any

from workers.backends.programs.cli import CliBackend
from workers.backends.programs.recipe import (
    FinalReport,
    Invocation,
    LaunchContext,
    Recipe,
    SignIn,
    Translator,
    text_of,
)
from workers.events import Event
from workers.models import USUAL_OUTPUT
from workers.wire.jsontext import decode_object

# It takes its prompt only as an argument, which cannot be long and which any process can read.
# Node runs this first, and so the argument is filled in from a file.
_PRELOAD = """\
const at = process.argv.indexOf("-p");
if (at > 0) process.argv[at + 1] = require("fs").readFileSync(`${__dirname}/prompt.md`, "utf8");
delete process.env.NODE_OPTIONS;
"""


def _invocation(context: LaunchContext) -> Invocation:
    model, gateway, home = context.model, context.gateway, context.home
    env = {
        "KIMI_DISABLE_TELEMETRY": "1",
        "KIMI_CODE_NO_AUTO_UPDATE": "1",
        "NODE_OPTIONS": f"--require {json.dumps(str(home / 'preload.cjs'), ensure_ascii=False)}",
    }
    if gateway:
        is_anthropic = model.api == "anthropic"
        env |= {
            "KIMI_MODEL_NAME": model.name,
            "KIMI_MODEL_API_KEY": gateway.token,
            "KIMI_MODEL_BASE_URL": gateway.url if is_anthropic else f"{gateway.url}/v1",
            "KIMI_MODEL_PROVIDER_TYPE": "anthropic" if is_anthropic else "openai",
            # It would ask for 131,072, which a budget has to reserve and most models refuse.
            "KIMI_MODEL_MAX_COMPLETION_TOKENS": str(model.max_output or USUAL_OUTPUT),
        }
        if context.window:
            env["KIMI_MODEL_MAX_CONTEXT_SIZE"] = str(context.window)
    arguments = [
        *("--output-format", "stream-json", "--agent-file", str(home / "agent.md")),
        *("--skills-dir", str(home / "skills")),
        *(("-m", model.name) if model.name and not gateway else ()),
        *("-p", f"Read all of the file {home / 'prompt.md'}, and do what it asks."),
    ]
    about = f"name: engine\ndescription: A role.\ntools: {json.dumps(context.tools)}"
    files = {
        "agent.md": f"---\n{about}\n---\n${{base_prompt}}\n\n{context.system}\n",
        "prompt.md": context.prompt,
        "preload.cjs": _PRELOAD,
        "skills/none": "",
    }
    return Invocation(arguments=arguments, env=env, files=files)


class _Translator(Translator):
    """It has no final event. It is done if its last message called no tool."""

    shell_tool = "Bash"

    def __init__(self) -> None:
        super().__init__()
        self._done = False

    def read(self, event: dict[str, Any]) -> Iterator[Event | FinalReport]:
        match event:
            case {"role": "assistant"}:
                if text := text_of(event.get("content")):
                    yield from self.message(text)
                calls = event.get("tool_calls") or []
                self._done = not calls
                for call in calls:
                    name, given = call["function"]["name"], call["function"]["arguments"]
                    yield from self.call(call["id"], name, decode_object(given.encode()) or given)
            case {"role": "tool", "tool_call_id": call}:
                yield from self.result(call, event.get("content"))

    def end(self) -> Iterator[Event | FinalReport]:
        if self._done:
            yield FinalReport(self.said)


BACKEND = CliBackend(
    Recipe(
        name="kimi",
        install="npm install -g @moonshot-ai/kimi-code",
        apis=("chat", "anthropic"),
        tools={
            "run": ("Bash",),
            "read_file": ("Read",),
            "search": ("Grep",),
            "list_files": ("Glob",),
            "edit_file": ("Edit",),
            "write_file": ("Write",),
        },
        instruction_files=("CLAUDE.md",),
        own_instructions=("AGENTS.md", ".agents"),
        settings=(".kimi-code",),
        acp_programs=("kimi",),
        sign_in=SignIn(
            how="run `kimi login`",
            files=(".kimi-code/credentials/*.json", ".kimi-code/config.toml"),
            hosts=tuple(f"{at}.kimi.{end}:443" for at in ("api", "auth") for end in ("com", "ai")),
        ),
        invocation=_invocation,
        translator=_Translator,
    )
)
