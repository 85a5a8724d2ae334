# The Python package manager (env/bin/uv).
python3 -m pip install -q --target env uv==0.13.15
