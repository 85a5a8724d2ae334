"""CPU a request of `engine gateway`, beside a bare relay and LiteLLM's proxy."""

import json
import statistics
import sys

from tests.bench import peers
from tests.bench.load import KEY, PACE, PROGRAMS, URL, open_load
from tests.bench.load_server import FILES
from tests.bench.meter import ENGINE, ratio
from tests.support.missions import read_lines

PORT = 8001
# What it is, the sessions, their stops and their pace. LiteLLM takes the first two.
LOADS = (
    ("20 sessions, burst", 20, (1, 11), 0),
    ("20 sessions, paced", 20, (1, 4), PACE),
    ("100 sessions, burst", 100, (1, 4), 0),
    ("4 sessions at turn 90", 4, (80, 100), 0),
)


def rows(bench):
    project = bench.project(FILES)
    relay = [sys.executable, PROGRAMS / "relay.py", URL, PORT]
    for number, (name, sessions, stops, pace) in enumerate(LOADS[:2] if bench.quick else LOADS):
        what, receipts = f"a request, {name}", project.root / f"receipts-{number}.jsonl"
        programs = [(_engine(project, receipts), stops), (relay, stops)]
        with_peer = not bench.quick and sessions == 20
        if with_peer and (folder := peers.install("litellm")):
            programs.append((_litellm(project, folder), peers.STOPS))
        rounds = [
            [_cpu_of(argv, project, sessions, its_stops, pace) for argv, its_stops in programs]
            for _ in range(1 if bench.quick else 3)
        ]
        assert len(read_lines(receipts)) >= len(rounds) * sessions * stops[-1]
        ours, least, *theirs = map(statistics.median, zip(*rounds, strict=True))
        yield ratio(f"{what}: a bare relay", ours, least)
        if with_peer:
            what += ": LiteLLM"
            yield ratio(what, ours, theirs[0]) if theirs else peers.absent(what)


def _cpu_of(argv, project, sessions, stops, pace):
    with open_load(project, sessions, stops, pace) as load:
        gateway = load.start(*argv)
        load.wait_for_port(PORT)
        load.start(sys.executable, PROGRAMS / "floor.py", f"http://127.0.0.1:{PORT}/v1", sessions)
        return load.cpu_a_turn(gateway)[0]


def _engine(project, receipts):
    """All the sessions share one token, which has a spending limit."""
    model = {"base_url": URL, "key_env": "OPENAI_API_KEY", "parallel": 100}
    policy = {
        "models": {"load": model | {"price": {"input": 1, "output": 5}}},
        "callers": {"all": {"token_env": "OPENAI_API_KEY", "max_cost": 1000}},
    }
    (path := project.root / "policy.yaml").write_text(json.dumps(policy))
    return [ENGINE, "gateway", path, "--port", PORT, "--receipts", receipts]


def _litellm(project, folder):
    upstream = {"model": "openai/load", "api_base": URL, "api_key": KEY}
    config = {
        "model_list": [{"model_name": "load", "litellm_params": upstream}],
        "general_settings": {"master_key": KEY},
        "litellm_settings": {"telemetry": False},
    }
    (path := project.root / "litellm.yaml").write_text(json.dumps(config))
    return [folder / "litellm", "--config", path, "--host", "127.0.0.1", "--port", PORT]
