"""Runs a command where only loopback exists, and prints its cost: offline.py LOG COMMAND...

It must be the first process of new PID and network namespaces. So it is handed every process that
outlives its parent, and a daemon's CPU counts too. Its own does not.
"""

import json
import os
import resource
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.bench.load_server import bring_up_loopback


def _descendants():
    return psutil.Process().children(recursive=True)


def _memory():
    total = 0
    for process in _descendants():
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def _end_the_rest():
    while left := _descendants():
        for process in left:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        os.wait()


def main(log, *argv):
    assert os.getpid() == 1
    bring_up_loopback()
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with Path(log).open("wb") as output:
        began, memory = time.perf_counter(), 0
        child = subprocess.Popen(argv, env=env, stdout=output, stderr=output)
        while child.poll() is None:
            memory = max(memory, _memory())
            time.sleep(0.05)
    wall = time.perf_counter() - began
    _end_the_rest()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = usage.ru_utime + usage.ru_stime
    print(json.dumps({"code": child.returncode, "wall": wall, "cpu": cpu, "memory": memory}))


if __name__ == "__main__":
    main(*sys.argv[1:])
