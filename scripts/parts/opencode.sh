# OpenCode, from its maker's package. The program is node_modules/.bin/opencode.
npm install --prefix . --no-audit --no-fund --no-package-lock --loglevel=error opencode-ai@1.19.5
