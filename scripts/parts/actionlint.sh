# Linters for the GitHub Action and its example workflows. actionlint finds shellcheck on PATH.
micromamba create -q -y -p "$PWD/env" -c conda-forge actionlint=1.7.12 shellcheck=0.11.0
