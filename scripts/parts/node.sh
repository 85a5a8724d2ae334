# Node 22, which the agent CLIs that are written in JavaScript need. The program is env/bin/node.
micromamba create -q -y -p "$PWD/env" -c conda-forge nodejs=22.22.3
