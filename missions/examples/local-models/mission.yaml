# Every role on this machine: no key, no cost, and no code leaves it.
#   ollama pull qwen3-coder && ollama pull gpt-oss
# llama.cpp, vLLM and LM Studio serve the same protocol: --input server=http://127.0.0.1:8080
goal: Make page_count count a last page that is not full, and add a test.
inputs:
  server: http://127.0.0.1:11434
repo: ../fix-bug/project # leave this out in your own repository
checks:
  - {name: tests, run: python3 -m unittest, proof: true}
require: [fail_to_pass, judged]
tests: {waivers: judges}
models:
  # `context` must be no more than the server's own window.
  qwen3-coder: {base_url: "${{ inputs.server }}", context: 32k, parallel: 1}
  gpt-oss: {base_url: "${{ inputs.server }}", context: 32k, parallel: 1}
roles:
  worker: {model: qwen3-coder}
  validator: {model: qwen3-coder, backend: single} # one request and no tools, for a small model
  confirmer: {model: gpt-oss} # another family, so other blind spots
limits: {time: 1h}
