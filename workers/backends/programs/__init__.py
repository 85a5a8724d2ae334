"""The backends that run another program: agent CLIs, ACP agents, and any command."""
