"""Runs programs beside `load_server`, in a namespace with loopback alone, and takes their CPU."""

import itertools
import select
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.bench import load_server

URL = f"http://127.0.0.1:{load_server.PORT}/v1"
KEY = "sk-made-up-for-the-benchmark"
PACE = 0.01
PROGRAMS = Path(__file__).with_name("peers")
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_TELEMETRY": "False",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}
_SETTLING = 0.5  # for what a program does after it has sent its request


class Load:
    """Between two stops every session is live and takes the same turns, and nothing else happens.

    So no cost of starting or ending has to be estimated and taken off.
    """

    def __init__(self, project, sessions, stops, pace, stack):
        self._project, self._sessions, self._stops, self._stack = project, sessions, stops, stack
        self._output = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._programs = []
        isolated = ["unshare", "--map-current-user", "--keep-caps", "--net"]
        argv = [*isolated, sys.executable, load_server.__file__, sessions, pace, *stops]
        self._server = self._spawn(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._expect(b"ready\n")

    def start(self, *argv):
        inside = ["nsenter", "--target", self._server.pid, "--user", "--net"]
        argv = [*inside, "--preserve-credentials", *argv]
        return psutil.Process(self._spawn(argv, stdin=subprocess.DEVNULL, stdout=self._output).pid)

    def wait_for_port(self, port):
        sockets = Path(f"/proc/{self._server.pid}/net/tcp")
        while f":{port:04X} 00000000:0000 0A" not in sockets.read_text():
            self._require_all_running()
            time.sleep(0.1)

    def cpu_a_turn(self, process):
        """Seconds, for each stretch between two stops. The sessions are left at the last."""
        used = []
        for _ in self._stops:
            if used:
                self._server.stdin.write(b"\n")
            self._expect(b"stopped\n")
            time.sleep(_SETTLING)
            tree = [process, *process.children(recursive=True)]
            used.append(sum(sum(each.cpu_times()[:4]) for each in tree))
        stretches = itertools.pairwise(zip(self._stops, used, strict=True))
        return [(b - a) / (last - first) / self._sessions for (first, a), (last, b) in stretches]

    def _spawn(self, argv, **options):
        env = self._project.env | NO_TELEMETRY | {"OPENAI_API_KEY": KEY}
        child = subprocess.Popen(
            list(map(str, argv)), cwd=self._project.path, env=env, stderr=self._output, **options
        )
        self._stack.enter_context(child)
        self._stack.callback(child.kill)
        self._programs.append(child)
        return child

    def _expect(self, line):
        while not select.select([self._server.stdout], [], [], 1)[0]:
            self._require_all_running()
        said = self._server.stdout.readline()
        assert said == line, said or self._printed()

    def _require_all_running(self):
        assert all(child.poll() is None for child in self._programs), self._printed()

    def _printed(self):
        self._output.seek(0)
        return self._output.read()[-4000:].decode(errors="replace")


@contextmanager
def open_load(project, sessions, stops, pace=0):
    """The first stop should come after a turn, which takes in the programs' late imports."""
    with ExitStack() as stack:
        yield Load(project, sessions, stops, pace, stack)
