"""`gemini`: Google's Gemini CLI."""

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


def _invocation(context: LaunchContext) -> Invocation:
    gateway, name = context.gateway, context.model.name
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key" if gateway else "oauth-personal"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        "advanced": {"ignoreLocalEnv": True},
        "model": {"name": name} if name else {},
        "skills": {"enabled": False},
        "hooksConfig": {"enabled": False},
        "tools": {"core": list(context.tools)},
        # No repository has a file of this name, so it reads only ours.
        "context": {"fileName": f"{context.home.name}.md"},
    }
    env = {
        "GEMINI_CLI_NO_RELAUNCH": "true",
        "GEMINI_API_HEADERS_TIMEOUT_MS": str(REQUEST_TIMEOUT_MS),
    }
    if gateway:
        env |= {"GOOGLE_GEMINI_BASE_URL": gateway.url, "GEMINI_API_KEY": gateway.token}
    arguments = [
        *("-o", "stream-json", "--approval-mode", "yolo", "--skip-trust"),
        *(("--session-file", str(context.resumed.file)) if context.resumed else ()),
    ]
    files = {
        ".gemini/settings.json": json.dumps(settings),
        f".gemini/{context.home.name}.md": context.system,
    }
    return Invocation(arguments=arguments, env=env, files=files)


class _Translator(Translator):
    shell_tool = "run_shell_command"

    def read(self, event: dict[str, Any]) -> Iterator[Event | FinalReport]:
        match event:
            case {"type": "init", "session_id": str(session)}:
                self.session = session
            case {"type": "message", "role": "assistant", "content": str(text)}:
                yield from self.delta(text)
            case {"type": "tool_use", "tool_id": call, "tool_name": name}:
                yield from self.call(call, name, event.get("parameters"))
            case {"type": "tool_result", "tool_id": call}:
                output = event.get("output") or event.get("error")
                yield from self.result(call, output, failed=event.get("status") != "success")
            case {"type": "result", "status": "success"}:
                yield from self.end_line()
                yield FinalReport(self.said)
            case {"type": "result"}:  # it may still exit 0
                yield FinalReport(text_of(event.get("error")) or "no reason given", failed=True)


BACKEND = CliBackend(
    Recipe(
        name="gemini",
        install="npm install -g @google/gemini-cli",
        apis=("gemini",),
        maker="gemini",
        tools={
            "run": ("run_shell_command",),
            "read_file": ("read_file",),
            "search": ("grep_search",),
            "list_files": ("glob", "list_directory"),
            "edit_file": ("replace",),
            "write_file": ("write_file",),
        },
        instruction_files=("GEMINI.md", "AGENTS.md", "CLAUDE.md"),
        settings=(".gemini",),
        acp_programs=("gemini",),
        session_file=".gemini/tmp/*/chats/session-*.jsonl",
        retries_broken_streams=False,
        sign_in=SignIn(
            how="run `gemini`, and sign in with an organisation's account. Google no longer serves "
            "personal ones, which need GEMINI_API_KEY in place of `login`",
            files=(".gemini/oauth_creds.json", ".gemini/google_accounts.json"),
            hosts=tuple(f"{name}.googleapis.com:443" for name in ("cloudcode-pa", "oauth2", "www")),
            # Google no longer serves personal accounts, and another of its programs writes the
            # same file.
            suggested=False,
        ),
        invocation=_invocation,
        translator=_Translator,
    )
)
