"""`droid`: Factory's Droid."""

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
from workers.events import Event

_PROVIDERS = {
    "chat": "generic-chat-completion-api",
    "responses": "openai",
    "anthropic": "anthropic",
}


def _invocation(context: LaunchContext) -> Invocation:
    model, gateway = context.model, context.gateway
    settings: dict[str, object] = {"cloudSessionSync": False}
    env, name = {"FACTORY_DROID_AUTO_UPDATE_ENABLED": "false"}, model.name
    if gateway:
        name = f"custom:{model.name}"
        custom = {
            "model": model.name,
            "id": name,
            "displayName": model.name,
            "baseUrl": gateway.url if model.api == "anthropic" else f"{gateway.url}/v1",
            "apiKey": gateway.token,
            "provider": _PROVIDERS.get(model.api, _PROVIDERS["chat"]),
        }
        settings |= {"customModels": [custom], "sessionDefaultSettings": {"model": name}}
        settings["llmRequestTimeout"] = REQUEST_TIMEOUT_MS
        env["FACTORY_AIRGAP_ENABLED"] = "true"
    arguments = [
        *("exec", "-o", "stream-json", "--skip-permissions-unsafe", "--disable-builtin-skills"),
        *("--append-system-prompt-file", str(context.home / "system.md")),
        # An empty list would mean every tool.
        *("--only-tools", ",".join(context.tools) or "TodoWrite"),
        *(("-m", name) if name else ()),
    ]
    files = {".factory/settings.json": json.dumps(settings), "system.md": context.system}
    return Invocation(arguments=arguments, env=env, files=files)


class _Translator(Translator):
    shell_tool = "Execute"

    def read(self, event: dict[str, Any]) -> Iterator[Event | FinalReport]:
        match event:
            case {"type": "message", "role": "assistant", "text": str(text)}:
                yield from self.message(text)
            case {"type": "tool_call", "id": call, "toolName": name}:
                yield from self.call(call, name, event.get("parameters"))
            case {"type": "tool_result", "id": call}:
                output = event.get("value") or event.get("error")
                yield from self.result(call, output, failed=bool(event.get("isError")))
            case {"type": "completion"}:
                yield FinalReport(text_of(event.get("finalText")))
            case {"type": "error"}:
                yield FinalReport(text_of(event), failed=True)


BACKEND = CliBackend(
    Recipe(
        name="droid",
        install="npm install -g droid",
        apis=tuple(_PROVIDERS),
        tools={
            "run": ("Execute",),
            "read_file": ("Read",),
            "search": ("Grep",),
            "list_files": ("Glob", "LS"),
            "edit_file": ("Edit", "ApplyPatch"),
            "write_file": ("Create", "ApplyPatch"),
        },
        own_instructions=("AGENTS.md", "CLAUDE.md", ".agents"),
        settings=(".factory",),
        acp_programs=("droid",),
        sign_in=SignIn(
            how="run `droid` and sign in, with FACTORY_DISABLE_KEYRING=1 so that it uses a file",
            files=(".factory/auth.v2.file", ".factory/auth.v2.key"),
            hosts=("*.factory.ai:443", "api.workos.com:443"),
        ),
        invocation=_invocation,
        translator=_Translator,
    )
)
