# The oldest git that the engine supports, for the tests of merges.
micromamba create -q -y -p "$PWD/env" -c conda-forge 'git=2.34'
