# llama.cpp's server (env/bin/llama-server) and SmolLM2-135M-Instruct for it (model.gguf).
micromamba create -q -y -p "$PWD/env" -c conda-forge 'llama.cpp=9222=cpu*'
python3 -m venv converter
converter/bin/pip install -q gguf==0.19.0 numpy==2.4.6 huggingface_hub==2.8.0
converter/bin/python "$RECIPES/smollm_to_gguf.py" model.gguf
rm -rf converter
