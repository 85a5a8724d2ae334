"""A sandbox that starts, runs `true` and is gone, against bare bubblewrap."""

import os
import statistics
import subprocess
import time

import trio

from sandbox import Policy, choose_sandbox
from tests.bench.meter import ratio

BARE = """bwrap --unshare-all --die-with-parent --new-session --clearenv --ro-bind /usr /usr
    --symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp
    /usr/bin/true"""


def rows(bench):
    ours, bare = trio.run(_take_turns, bench, 30 if bench.quick else 200)
    yield ratio("sandbox start", statistics.median(ours), statistics.median(bare))


async def _take_turns(bench, repeats):
    project = bench.project()
    sandbox = await choose_sandbox("bwrap", os.environ)
    policy = Policy(workspace=project.path, appears_at=project.path, hidden=(project.root,))
    ours, bare = [], []
    for _ in range(repeats):
        began = time.perf_counter()
        async with sandbox.open(policy) as box:
            assert (await box.run(["/usr/bin/true"])).exit_code == 0
        between = time.perf_counter()
        subprocess.run(BARE.split(), check=True)
        ours.append(between - began)
        bare.append(time.perf_counter() - between)
    return ours, bare
