# Codex CLI, from its maker's package. The program is node_modules/.bin/codex.
npm install --prefix . --no-audit --no-fund --no-package-lock --loglevel=error @openai/codex@0.177.3
