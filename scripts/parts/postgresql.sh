# PostgreSQL, a real service that refuses to run as root.
micromamba create -q -y -p "$PWD/env" -c conda-forge postgresql=18.6
