# Ollama (env/bin/ollama). The tests give it the model of the part `llama`.
micromamba create -q -y -p "$PWD/env" -c conda-forge 'ollama=0.24.0=cpu*'
