"""Real model servers on loopback, with SmolLM2-135M-Instruct. Each block yields a base URL."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.parts import need_part

OLLAMA_MODEL = "smol"
# Threads that spin while they wait make a small model very slow on a busy machine.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


@contextmanager
def llama_server(context=4096, template=None):
    """`template` is a Jinja chat template, in place of the model's own."""
    program, model = need_part("llama/env/bin/llama-server"), need_part("llama/model.gguf")
    port = free_port()
    argv = [program, "-m", model, "--host", "127.0.0.1", "--port", port, "-c", context]
    argv += ["--parallel", 1, "--threads", 1, "--threads-batch", 1, "--offline"]
    with tempfile.TemporaryDirectory() as home:
        if template:
            Path(home, "template.jinja").write_text(template)
            argv += ["--chat-template-file", f"{home}/template.jinja"]
        with _serving(argv, {"HOME": home, **_ONE_THREAD}, f"http://127.0.0.1:{port}/health"):
            yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def ollama_server(context=4096, template=None):
    """It has the one model OLLAMA_MODEL. `template` is a Go template."""
    program, model = need_part("ollama/env/bin/ollama"), need_part("llama/model.gguf")
    address = f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as home:
        env = {
            "HOME": home,
            "OLLAMA_HOST": address,
            "OLLAMA_NO_CLOUD": "1",  # or it would call its maker's site when it starts
            "OLLAMA_CONTEXT_LENGTH": str(context),
        }
        recipe = f'FROM {model}\nPARAMETER num_thread 1\nTEMPLATE """{template or _CHATML}"""\n'
        Path(home, "Modelfile").write_text(recipe)
        with _serving([program, "serve"], env, f"http://{address}/api/version"):
            create = [program, "create", OLLAMA_MODEL, "-f", f"{home}/Modelfile"]
            subprocess.run(create, env=env, check=True, capture_output=True)
            yield f"http://{address}/v1"


_CHATML = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
    "<|im_start|>assistant\n"
)


@contextmanager
def _serving(argv, env, health):
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            list(map(str, argv)), env=env, stdout=log, stderr=log, start_new_session=True
        )
        try:
            deadline = time.monotonic() + 120
            while not _answers(health):
                assert process.poll() is None, os.pread(log.fileno(), 2**20, 0)[-2000:]
                assert time.monotonic() < deadline, f"{argv[0]} never became ready"
                time.sleep(0.1)
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
