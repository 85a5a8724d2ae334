# An older and a newer Vitest than that of js-runners. The probe joins them in different ways.
for version in 2.1.9 4.1.0; do
    npm install --prefix "$PWD/${version%%.*}" --no-audit --no-fund --loglevel=error "vitest@$version"
done
