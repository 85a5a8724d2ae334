# Claude Code, from its maker's package. The program is node_modules/.bin/claude.
npm install --prefix . --no-audit --no-fund --no-package-lock @anthropic-ai/claude-code@2.1.358
