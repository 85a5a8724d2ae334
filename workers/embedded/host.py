"""Runs one model on mistral.rs. It is started as a script, and speaks JSON lines.

It first says {window} or {error}. To each job it answers with {text} for every token, and then
{finish, input, output} or {error}.
"""

import importlib
import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_WANTED = ["*.json", "*.jinja", "model*.safetensors", "tokenizer.model"]


def fetch(name: str) -> Path:
    """`name` is a path, OWNER/REPO or OWNER/REPO/FILE.gguf."""
    if Path(name).is_absolute():
        return Path(name)
    hub = importlib.import_module("huggingface_hub")
    owner, repository, *file = name.split("/", 2)
    if file:
        return Path(hub.hf_hub_download(f"{owner}/{repository}", file[0]))
    return Path(hub.snapshot_download(name, allow_patterns=_WANTED, ignore_patterns=["*/*"]))


def load(runtime: Any, path: Path) -> Any:
    if path.is_dir():  # at full width its weights would take four times the memory
        which, bits = runtime.Which.Plain(model_id=str(path)), "Q8_0"
    else:
        which = runtime.Which.GGUF(
            quantized_model_id=str(path.parent), quantized_filename=path.name
        )
        bits = None
    return runtime.Runner(which, in_situ_quant=bits, token_source="none", prefix_cache_n=2)


def generate(runtime: Any, runner: Any, job: dict[str, Any]) -> Iterator[dict[str, Any]]:
    schema = job.pop("schema")
    if schema:
        job |= {"grammar": json.dumps(schema), "grammar_type": "json_schema"}
    request = runtime.ChatCompletionRequest(
        model="default", stream=True, enable_thinking=False, **job
    )
    for chunk in runner.send_chat_completion_request(request):
        choice, usage = chunk.choices[0], chunk.usage
        yield {"text": choice.delta.content or ""}
        if choice.finish_reason:
            counts = {"input": usage.prompt_tokens, "output": usage.completion_tokens}
            yield {"finish": choice.finish_reason, **counts}
            return
    yield {"error": "the model stopped without finishing"}


def end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def main(name: str) -> None:
    threading.Thread(target=end_with, args=(os.getppid(),), daemon=True).start()
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # the runtime logs to standard output

    def say(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=answers)

    try:
        runtime = importlib.import_module("mistralrs")
        runner = load(runtime, fetch(name))
    except Exception as error:
        return say({"error": f"{type(error).__name__}: {error}"})
    say({"window": runner.max_sequence_length()})
    for line in sys.stdin.buffer:
        try:
            for message in generate(runtime, runner, json.loads(line)):
                say(message)
        except Exception as error:
            say({"error": str(error)})
    return None


if __name__ == "__main__":
    main(sys.argv[1])
