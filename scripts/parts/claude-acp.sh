# The ACP agent over Claude's SDK. The program is node_modules/.bin/claude-agent-acp.
npm install --prefix . --no-audit --no-fund --no-package-lock --loglevel=error @agentclientprotocol/claude-agent-acp@0.101.0
