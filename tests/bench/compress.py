"""The tokens of real build and test logs under `gateway.compress`, by a real model's tokenizer."""

import re
import subprocess

from tests.bench.logs import MODES, SET_ASIDE, TUNED
from tests.bench.meter import Row
from tests.support.parts import need_part
from workers.gateway.client.shortening import shorten

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B|\][^\x07]*\x07)")


def count_tokens(text):
    program, model = need_part("llama/env/bin/llama-tokenize"), need_part("llama/model.gguf")
    argv = [program, "-m", model, "--stdin", "--ids", "--no-escape", "--log-disable"]
    done = subprocess.run(argv, input=text.encode(), capture_output=True, check=True)
    return done.stdout.count(b",") + 1


def error_lines(job, log):
    lines = _ESCAPE.sub("", log).splitlines()
    return {line.strip() for line in lines if re.search(job.errors, line)}


def score(name, logs):
    """Yield a row for each job, and the totals. `logs` has each job's log in every mode."""
    before, after = dict.fromkeys(MODES, 0), dict.fromkeys(MODES, 0)
    errors = lost = 0
    for job, by_mode in logs:
        shares = {}
        for mode, log in by_mode.items():
            short, wanted = shorten(log), error_lines(job, log)
            assert wanted, f"{job.name} reported no error:\n{log[-2000:]}"
            errors += len(wanted)
            lost += sum(line not in short for line in wanted)
            whole, left = count_tokens(log), count_tokens(short)
            before[mode] += whole
            after[mode] += left
            shares[mode] = left / whole
        detail = ", ".join(f"{mode} {share:.2f}" for mode, share in shares.items())
        yield Row(f"{name}: {job.name}", sum(shares.values()) / len(shares), detail=detail)
    detail = ", ".join(f"{mode} {after[mode]} of {before[mode]}" for mode in MODES)
    yield Row(f"{name}: all tokens", sum(after.values()) / sum(before.values()), 0.5, detail)
    yield Row(f"{name}: error lines lost", lost, 0, f"of {errors}", unit="")


def rows(bench):
    for name, jobs in {"tuned": TUNED, "set aside": SET_ASIDE}.items():
        logs = [
            (job, {mode: job.log(bench.folder / f"{name[0]}{n}-{mode}", mode) for mode in MODES})
            for n, job in enumerate(jobs[:1] if bench.quick else jobs)
        ]
        yield from score(name, logs)
