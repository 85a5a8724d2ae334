# Vitest 4, whose reporters differ from those of the Vitest in js-runners.
npm install --prefix "$PWD" --no-audit --no-fund --loglevel=error vitest@4.1.0
