"""`opencode`: OpenCode."""

import json
from collections.abc import Iterator
from typing import Any

from workers.backends.programs.cli import CliBackend
from workers.backends.programs.login import MARK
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

_PACKAGES = {  # all are built into it
    "chat": "@ai-sdk/openai-compatible",
    "responses": "@ai-sdk/openai",
    "anthropic": "@ai-sdk/anthropic",
    "gemini": "@ai-sdk/google",
}
_SWITCHED_OFF = (
    *("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "PROJECT_CONFIG", "EXTERNAL_SKILLS"),
    "CLAUDE_CODE",
)
_USUAL_OUTPUT = 32_000


def _invocation(context: LaunchContext) -> Invocation:
    model, gateway = context.model, context.gateway
    permission: dict[str, object] = dict.fromkeys(("external_directory", *context.tools), "allow")
    if "bash" in permission:
        permission["bash"] = {"*": "allow", **dict.fromkeys(context.denied_commands, "deny")}
    config: dict[str, object] = {
        "share": "disabled",
        "snapshot": False,
        "formatter": False,
        "lsp": False,
        "instructions": [str(context.home / "system.md")],
        "permission": {"*": "deny", **permission},
    }
    if gateway:
        entry: dict[str, object] = {"id": model.name}
        if window := context.window:
            output = min(model.max_output or _USUAL_OUTPUT, window // 4)
            entry["limit"] = {"context": window, "output": output}
        version = "v1beta" if model.api == "gemini" else "v1"
        provider = {
            "npm": _PACKAGES.get(model.api, _PACKAGES["chat"]),
            "options": {
                "baseURL": f"{gateway.url}/{version}",
                "apiKey": gateway.token,
                "headerTimeout": REQUEST_TIMEOUT_MS,
                "chunkTimeout": REQUEST_TIMEOUT_MS,
            },
            "models": {model.name: entry},
        }
        config |= {"enabled_providers": ["gateway"], "provider": {"gateway": provider}}
        config["model"] = f"gateway/{model.name}"
    elif model.name:
        config["model"] = model.label.removesuffix(MARK)
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in _SWITCHED_OFF}
    env["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
    # With a title it spends no request on making one.
    arguments = ("run", "--format", "json", "--auto", "--pure", "--title", "task")
    return Invocation(arguments=arguments, env=env, files={"system.md": context.system})


class _Translator(Translator):
    """It has no final event. It is done if its last step stopped of itself."""

    shell_tool = "bash"

    def __init__(self) -> None:
        super().__init__()
        self._reason: object = None
        self._error = ""

    def read(self, event: dict[str, Any]) -> Iterator[Event | FinalReport]:
        match event:
            case {"type": "step_start"}:
                self._reason, self._error = None, ""
            case {"type": "text", "part": {"text": str(text)}}:
                yield from self.message(text)
            case {"type": "tool_use", "part": {"callID": call, "tool": name, "state": dict(state)}}:
                yield from self.call(call, name, state.get("input"))
                output = state.get("output") or state.get("error")
                yield from self.result(call, output, failed=state.get("status") != "completed")
            case {"type": "step_finish", "part": {"reason": reason}}:
                self._reason = reason
            case {"type": "error", "error": dict(error)}:
                self._error = text_of(error.get("data")) or str(error.get("name"))

    def end(self) -> Iterator[Event | FinalReport]:
        if self._error:
            yield FinalReport(self._error, failed=True)
        elif self._reason == "stop":
            yield FinalReport(self.said)


BACKEND = CliBackend(
    Recipe(
        name="opencode",
        install="npm install -g opencode-ai",
        apis=tuple(_PACKAGES),
        tools={
            "run": ("bash",),
            "read_file": ("read",),
            "search": ("grep",),
            "list_files": ("glob", "list"),
            "edit_file": ("edit",),
            "write_file": ("edit",),
        },
        denies_commands=True,
        instruction_files=("AGENTS.md", "CLAUDE.md"),
        settings=(".opencode", "opencode.json", "opencode.jsonc"),
        acp_programs=("opencode",),
        sign_in=SignIn(
            how="run `opencode auth login`, and list the provider in `sandbox.allow_hosts`",
            files=(".local/share/opencode/auth.json",),
        ),
        invocation=_invocation,
        translator=_Translator,
    )
)
