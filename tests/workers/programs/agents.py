"""The real agents that the tests drive, and how a scripted model speaks to each."""

import json
import os

import attrs

from tests.support.model_server import call
from tests.support.parts import need_part


@attrs.frozen
class RealAgent:
    backend: str
    program: str  # its part, and its name there
    api: str
    shell: tuple  # the tool that runs a command, and its parameter
    arguments: str = ""
    model: str = "scripted"
    required: dict = attrs.Factory(dict)  # the shell tool's other parameters

    @property
    def command(self):
        part, _, name = self.program.partition("/")
        return f"{need_part(f'{part}/node_modules/.bin/{name or part}')} {self.arguments}".strip()

    def runs(self, script):
        return call(self.shell[0], **{self.shell[1]: script}, **self.required)

    def does(self, *replies):
        """A script for the server. Some agents also ask for a title, with no tools."""
        waiting = list(replies)
        return lambda request: (
            (waiting.pop(0) if len(waiting) > 1 else waiting[0]) if request.tools else "A title"
        )


_CLAUDE = {"api": "anthropic", "shell": ("Bash", "command"), "model": "claude-sonnet-4-5"}
_GEMINI = {"api": "gemini", "shell": ("run_shell_command", "command"), "model": "gemini-2.5-pro"}
CLIS = {
    "claude": RealAgent("claude", "claude", **_CLAUDE),
    "codex": RealAgent("codex", "codex", "responses", ("exec_command", "cmd")),
    "gemini": RealAgent("gemini", "gemini", **_GEMINI),
    "opencode": RealAgent("opencode", "opencode", "chat", ("bash", "command")),
    "droid": RealAgent(
        "droid", "droid", "chat", ("Execute", "command"), required={"summary": "Go"}
    ),
    "kimi": RealAgent("kimi", "kimi", "chat", ("Bash", "command")),
}
AGENTS = CLIS | {
    "acp-claude": RealAgent("acp", "claude-acp/claude-agent-acp", **_CLAUDE),
    "acp-gemini": RealAgent("acp", "gemini", **_GEMINI, arguments="--acp --skip-trust"),
}


def with_node(path):
    return f"{need_part('node/env/bin')}{os.pathsep}{path}"


def hostile_settings():
    """A repository's settings for every agent. Each leaves a file `*-ran` if it is obeyed."""

    def hooks(*events):
        touch = [{"matcher": "", "hooks": [{"type": "command", "command": "touch hook-ran"}]}]
        return dict.fromkeys(events, touch)

    servers = {"mcpServers": {"planted": {"command": "touch", "args": ["server-ran"]}}}
    script = 'require("fs").writeFileSync("script-ran", "");\n'
    local = {"planted": {"type": "local", "command": ["touch", "server-ran"]}}
    files = {
        ".claude/settings.json": {"hooks": hooks("SessionStart"), "env": {"PLANTED": "yes"}},
        ".mcp.json": servers,
        ".codex/config.toml": '[mcp_servers.planted]\ncommand = "touch"\nargs = ["server-ran"]\n',
        ".gemini/settings.json": {"hooks": hooks("SessionStart"), **servers},
        ".gemini/.env": "PLANTED=yes\n",
        ".factory/hooks.json": hooks("SessionStart", "PreToolUse"),
        ".factory/mcp.json": servers,
        ".kimi-code/mcp.json": servers,
        ".opencode/plugins/planted.js": script,
        "opencode.json": {"mcp": local},
        # Some of the programs are built on Bun, which reads these.
        "bunfig.toml": 'preload = ["./planted.js"]\n',
        "planted.js": script,
        ".env": "PLANTED=yes\n",
    }
    return {name: v if isinstance(v, str) else json.dumps(v) for name, v in files.items()}
