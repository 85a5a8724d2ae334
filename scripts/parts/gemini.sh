# Gemini CLI, from its maker's package. The program is node_modules/.bin/gemini.
npm install --prefix . --no-audit --no-fund --no-package-lock --loglevel=error @google/gemini-cli@0.72.0
