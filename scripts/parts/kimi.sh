# Kimi Code, from its maker's package. The program is node_modules/.bin/kimi.
npm install --prefix . --no-audit --no-fund --no-package-lock --loglevel=error @moonshot-ai/kimi-code@2.1.0
