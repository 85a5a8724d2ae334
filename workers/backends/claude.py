"""`claude`: Claude Code."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from workers.backends.cli import CliBackend, Final, Launch, Occasion, Recipe
from workers.events import Event, Text, ToolCall, ToolResult
from workers.tools.base import MAX_OUTPUT

_READING_TOOLS = "Bash,Read,Grep,Glob"
_MODEL_VARIABLES = (
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
)


def _launch(occasion: Occasion) -> Launch:
    agent, model = occasion.agent, occasion.agent.model
    assert model is not None
    arguments = [
        *("-p", "--output-format", "stream-json", "--verbose"),
        *("--permission-mode", "bypassPermissions"),
        # A repository's settings could run hooks, start servers and redirect the API.
        *("--setting-sources", "user", "--strict-mcp-config", "--disable-slash-commands"),
        *("--append-system-prompt-file", str(occasion.folder / "system.md")),
        # The web tools run at the provider, beyond the sandbox and the meter.
        *("--tools", _READING_TOOLS + (",Edit,Write,NotebookEdit" if occasion.writes else "")),
        *(("--model", model.name) if model.name else ()),
        *(("--effort", agent.effort) if agent.effort else ()),
    ]
    env = {
        "ANTHROPIC_BASE_URL": occasion.url,
        "ANTHROPIC_API_KEY": occasion.token,
        "CLAUDE_CONFIG_DIR": str(occasion.folder),
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
        "CLAUDE_CODE_MAX_RETRIES": str(model.retries),
        "API_TIMEOUT_MS": str(int(min(agent.timeout, 10**6) * 1000)),  # the gateway keeps time
        "IS_SANDBOX": "1",  # or it refuses to run as root
        **dict.fromkeys(_MODEL_VARIABLES if model.name else (), model.name),
    }
    return Launch(arguments=arguments, env=env, files={"system.md": occasion.system})


class _Translator:
    def __init__(self) -> None:
        self._tool_names: dict[str, str] = {}

    def __call__(self, event: dict[str, Any]) -> Iterator[Event | Final]:
        match event:
            case {"type": "result"}:
                # A failure of the API still has the subtype "success".
                failed = bool(event.get("is_error")) or event.get("subtype", "success") != "success"
                text = event.get("result") or (
                    failed and (event.get("errors") or event.get("subtype"))
                )
                yield Final(str(text or ""), failed)
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                if not event.get("error") and not event.get("isSynthetic"):
                    yield from filter(None, map(self._block, blocks))

    def _block(self, block: dict[str, Any]) -> Event | None:
        match block:
            case {"type": "text", "text": str(text)}:
                return Text(f"{text}\n")
            case {"type": "thinking", "thinking": str(text)} if text:
                return Text(f"{text}\n", reasoning=True)
            case {"type": "tool_use", "id": str(call), "name": str(name), "input": dict(given)}:
                self._tool_names[call] = name
                return ToolCall(call, name, given)
            case {"type": "tool_result", "tool_use_id": str(call)}:
                output = block.get("content") or ""
                if not isinstance(output, str):
                    output = "".join(part.get("text", "") for part in output)
                name = self._tool_names.pop(call, "")
                return ToolResult(call, name, output[:MAX_OUTPUT], bool(block.get("is_error")))
        return None


BACKEND = CliBackend(
    Recipe(
        name="claude",
        install="npm install -g @anthropic-ai/claude-code",
        maker="anthropic",
        api="anthropic",
        efforts=("low", "medium", "high", "xhigh", "max"),
        instruction_files=("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"),
        launch=_launch,
        translator=_Translator,
    )
)
