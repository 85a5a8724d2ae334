"""`codex`: OpenAI's Codex CLI."""

import json
from collections.abc import Iterator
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
    text_of,
)
from workers.events import Event, Text

_TOKEN_VARIABLE = "ENGINE_GATEWAY_TOKEN"
_LEAST_RETRIES = 30  # enough for an outage. The gateway ends the session when it is time
# These reach the network, start other programs, or would go on after the session.
_FEATURES_OFF = (
    *("plugins", "apps", "hooks", "multi_agent", "goals", "image_generation", "daemon_auto_start"),
    *("api_key_model_discovery", "enable_request_compression", "unbounded_connection_retries"),
)


def _invocation(context: LaunchContext) -> Invocation:
    agent, model = context.agent, context.model
    config: dict[str, object] = {
        "check_for_update_on_startup": False,
        "web_search": "disabled",
        "analytics.enabled": False,
        "agents.enabled": False,  # a model's own entry overrides the feature `multi_agent`
        "project_doc_max_bytes": 0,
        "allow_login_shell": False,  # a profile would replace the sandbox's PATH
        "developer_instructions": context.system,
        "model": model.name or None,
        "model_reasoning_effort": agent.effort,
        "model_context_window": context.window,
        "shell_environment_policy.exclude": [_TOKEN_VARIABLE],
        **{f"features.{name}": False for name in _FEATURES_OFF},
    }
    env = {"CODEX_HOME": str(context.home / ".codex")}
    if gateway := context.gateway:
        sends = (model.most_retries + 1) * len(agent.models)
        provider = {
            "name": "gateway",
            "base_url": f"{gateway.url}/v1",
            "env_key": _TOKEN_VARIABLE,
            "wire_api": "responses",
            "stream_max_retries": max(_LEAST_RETRIES, sends),
            "stream_idle_timeout_ms": REQUEST_TIMEOUT_MS,
        }
        config["model_provider"] = "gateway"
        config |= {f"model_providers.gateway.{key}": value for key, value in provider.items()}
        env[_TOKEN_VARIABLE] = gateway.token
    arguments = [
        *("exec", "--json", "--skip-git-repo-check", "--ignore-rules"),
        "--dangerously-bypass-approvals-and-sandbox",
        *(("resume", context.resumed.session) if context.resumed else ()),
        "-",
    ]
    return Invocation(arguments=arguments, env=env, files={".codex/config.toml": _toml(config)})


def _toml(config: dict[str, object]) -> str:
    """These values are spelled in TOML as in JSON, but for the character DEL."""
    given = {key: value for key, value in config.items() if value is not None}
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in given.items())
    return "".join(lines).replace("\x7f", "\\u007f")


class _Translator(Translator):
    shell_tool = "command_execution"

    def read(self, event: dict[str, Any]) -> Iterator[Event | FinalReport]:
        match event:
            case {"type": "thread.started", "thread_id": str(session)}:
                self.session = session
            case {"type": "item.started" | "item.completed" as stage, "item": dict(item)}:
                yield from self._item(item, done=stage == "item.completed")
            case {"type": "turn.completed"}:
                yield FinalReport(self.said)
            case {"type": "turn.failed"}:  # an `error` event may be a mere warning
                yield FinalReport(text_of(event.get("error")), failed=True)

    def _item(self, item: dict[str, Any], *, done: bool) -> Iterator[Event]:
        match item:
            case {"type": "agent_message", "text": str(text)} if done:
                yield from self.message(text)
            case {"type": "reasoning", "text": str(text)} if done:
                yield Text(f"{text}\n", reasoning=True)
            case {"type": "command_execution" | "file_change" as kind, "id": call}:
                given = {key: item[key] for key in ("command", "changes") if key in item}
                yield from self.call(call, kind, given)
                if done:
                    failed = item.get("status") != "completed"
                    yield from self.result(call, item.get("aggregated_output"), failed=failed)


BACKEND = CliBackend(
    Recipe(
        name="codex",
        install="npm install -g @openai/codex",
        apis=("responses",),
        maker="openai",
        efforts=("none", "minimal", "low", "medium", "high", "xhigh"),
        # Its newer models run their commands from a script, through `exec` and `wait`.
        shell_tools=("exec", "wait", "exec_command", "write_stdin", "shell", "shell_command"),
        instruction_files=("AGENTS.md", "CLAUDE.md"),
        own_instructions=("AGENTS.override.md", ".agents"),
        settings=(".codex",),
        session_file=".codex/sessions/*/*/*/*.jsonl",
        sign_in=SignIn(
            how="run `codex login`, with credentials stored in ~/.codex/auth.json",
            files=(".codex/auth.json",),
            hosts=("chatgpt.com:443", "auth.openai.com:443"),
        ),
        invocation=_invocation,
        translator=_Translator,
    )
)
