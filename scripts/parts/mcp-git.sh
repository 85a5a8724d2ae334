# The reference MCP server for git (env/bin/mcp-server-git).
python3 -m venv env
env/bin/pip install -q mcp-server-git==2026.10.19
