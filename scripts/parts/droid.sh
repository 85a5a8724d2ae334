# Droid, from its maker's package. The program is node_modules/.bin/droid.
npm install --prefix . --no-audit --no-fund --no-package-lock --loglevel=error droid@0.215.0
