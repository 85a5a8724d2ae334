"""`claude`: Claude Code."""

import json
import time
from collections.abc import Iterator, Mapping
from typing import Any

from workers.backends.programs.cli import CliBackend
from workers.backends.programs.recipe import (
    REQUEST_TIMEOUT_MS,
    FinalReport,
    Invocation,
    LaunchContext,
    Recipe,
    SignIn,
    Translator,
)
from workers.events import Event, Text
from workers.wire.jsontext import decode_object

_CREDENTIALS = ".claude/.credentials.json"
_LEAST_RETRIES = 15  # enough for an outage. The gateway ends the session when it is time
_MODEL_VARIABLES = (
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
)
# Each would drop a request after five quiet minutes, while the gateway is still waiting for it.
_WATCHDOGS = (
    "CLAUDE_ENABLE_STREAM_WATCHDOG",
    "CLAUDE_ENABLE_BYTE_WATCHDOG",
    "API_FORCE_IDLE_TIMEOUT",
)


def _invocation(context: LaunchContext) -> Invocation:
    agent, model, gateway = context.agent, context.model, context.gateway
    assert gateway is not None
    arguments = [
        *("-p", "--output-format", "stream-json", "--verbose"),
        *("--permission-mode", "bypassPermissions"),
        # A repository's settings could run hooks, start servers and redirect the API.
        *("--setting-sources", "user", "--strict-mcp-config", "--disable-slash-commands"),
        *("--append-system-prompt-file", str(context.home / "system.md")),
        # The web tools run at the provider, beyond the sandbox and the meter.
        *("--tools", ",".join(context.tools)),
        *(("--model", model.name) if model.name else ()),
        *(("--effort", agent.effort) if agent.effort else ()),
        *(("--resume", str(context.resumed.file)) if context.resumed else ()),
    ]
    sends = (model.most_retries + 1) * len(agent.models)
    env = {
        "ANTHROPIC_BASE_URL": gateway.url,
        "CLAUDE_CODE_OAUTH_TOKEN" if agent.login else "ANTHROPIC_API_KEY": gateway.token,
        "CLAUDE_CONFIG_DIR": str(context.home / ".claude"),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
        "CLAUDE_CODE_MAX_RETRIES": str(max(_LEAST_RETRIES, sends)),
        "API_TIMEOUT_MS": str(REQUEST_TIMEOUT_MS),
        **dict.fromkeys(_WATCHDOGS, "0"),
        "IS_SANDBOX": "1",  # or it refuses to run as root
        **dict.fromkeys(_MODEL_VARIABLES if model.name else (), model.name),
    }
    denied = [f"Bash({pattern})" for pattern in context.denied_commands]
    settings = json.dumps({"permissions": {"deny": denied}})
    files = {"system.md": context.system, ".claude/settings.json": settings}
    return Invocation(arguments=arguments, env=env, files=files)


def _token(environ: Mapping[str, str], files: Mapping[str, str]) -> str | None:
    if token := environ.get("CLAUDE_CODE_OAUTH_TOKEN", "").strip():
        return token
    match decode_object(files.get(_CREDENTIALS, "").encode()):
        case {"claudeAiOauth": {"accessToken": str(token), "expiresAt": int(end) | float(end)}}:
            return token if end / 1000 > time.time() else None
    return None


class _Translator(Translator):
    shell_tool = "Bash"

    def read(self, event: dict[str, Any]) -> Iterator[Event | FinalReport]:
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                self.session = session
            case {"type": "result"}:
                # A failure of the API still has the subtype "success".
                failed = bool(event.get("is_error")) or event.get("subtype", "success") != "success"
                fault = (event.get("errors") or event.get("subtype")) if failed else None
                yield FinalReport(str(event.get("result") or fault or ""), failed)
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                if not event.get("error") and not event.get("isSynthetic"):
                    for block in blocks:
                        yield from self._block(block)

    def _block(self, block: dict[str, Any]) -> Iterator[Event]:
        match block:
            case {"type": "text", "text": str(text)}:
                yield from self.message(text)
            case {"type": "thinking", "thinking": str(text)} if text:
                yield Text(f"{text}\n", reasoning=True)
            case {"type": "tool_use", "id": call, "name": name, "input": given}:
                yield from self.call(call, name, given)
            case {"type": "tool_result", "tool_use_id": call}:
                yield from self.result(
                    call, block.get("content"), failed=bool(block.get("is_error"))
                )


BACKEND = CliBackend(
    Recipe(
        name="claude",
        install="npm install -g @anthropic-ai/claude-code",
        apis=("anthropic",),
        maker="anthropic",
        efforts=("low", "medium", "high", "xhigh", "max"),
        tools={
            "run": ("Bash",),
            "read_file": ("Read",),
            "search": ("Grep",),
            "list_files": ("Glob",),
            "edit_file": ("Edit", "NotebookEdit"),
            "write_file": ("Write",),
        },
        denies_commands=True,
        instruction_files=("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"),
        own_instructions=("CLAUDE.local.md",),
        settings=(".claude", ".mcp.json"),
        ignores_settings=True,
        acp_programs=("claude-agent-acp", "claude-code-acp"),
        session_file=".claude/projects/*/*.jsonl",
        sign_in=SignIn(
            how="run `claude setup-token`, and export the token as CLAUDE_CODE_OAUTH_TOKEN",
            files=(_CREDENTIALS,),
            token=_token,
        ),
        invocation=_invocation,
        translator=_Translator,
    )
)
