# The oldest Python that an image may have. The program is env/bin/python3.
micromamba create -q -y -p "$PWD/env" -c conda-forge python=3.9
