# Poetry, in an environment of its own. bin/ has only its program, as pipx would leave it.
python3 -m venv env
env/bin/pip install -q poetry==2.5.3
mkdir bin && ln -s ../env/bin/poetry bin/poetry
