# Jest and Vitest, for the tests of their evidence.
npm install --prefix "$PWD" --no-audit --no-fund --loglevel=error jest@30.5.2 vitest@3.2.4
