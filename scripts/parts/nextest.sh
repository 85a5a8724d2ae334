# cargo-nextest, for the test that a run which the engine cannot read draws a warning.
micromamba create -q -y -p "$PWD/env" -c conda-forge cargo-nextest=0.9.132
