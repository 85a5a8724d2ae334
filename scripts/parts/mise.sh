# The version manager. The program is env/bin/mise.
micromamba create -q -y -p "$PWD/env" -c conda-forge mise=2026.4.3
