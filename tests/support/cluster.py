"""A real Temporal server, a real S3 server, and `engine worker`s, all on loopback."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.local_servers import free_port
from tests.support.missions import wait_until
from tests.support.parts import need_part


def _answers(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def _end(process):
    process.kill()
    process.wait()


class TemporalServer:
    """It keeps its state in a file, so that it can be killed and started again."""

    def __init__(self, folder):
        self._program, self._folder = need_part("temporal/env/bin/temporal"), folder
        self.port = free_port()
        self.url = f"temporal://127.0.0.1:{self.port}"

    def __enter__(self):
        self._folder.mkdir(parents=True, exist_ok=True)
        self._process = subprocess.Popen(
            [
                *(self._program, "server", "start-dev", "--headless", "--log-level", "never"),
                *("--ip", "127.0.0.1", "--port", str(self.port), "--namespace", "missions"),
                *("--db-filename", self._folder / "state.db"),
            ],
            env={"HOME": str(self._folder)},
            stdout=subprocess.DEVNULL,
        )
        wait_until(lambda: self.ask("operator", "namespace", "describe").returncode == 0)
        return self

    def __exit__(self, *exception):
        _end(self._process)

    def restart(self):
        with self.away():
            pass

    @contextmanager
    def away(self, seconds=0):
        """It is down during the block, and for so long after it."""
        self.__exit__()
        try:
            yield
            time.sleep(seconds)
        finally:
            self.__enter__()

    def lose_state(self):
        for file in self._folder.glob("state.db*"):
            file.unlink()

    def ask(self, *words):
        where = ("--address", f"127.0.0.1:{self.port}", "--namespace", "missions")
        env = {"HOME": str(self._folder)}
        return subprocess.run([self._program, *words, *where], env=env, capture_output=True)


@contextmanager
def s3_server(folder):
    """Yields the variables that reach it. It has one bucket, `missions`."""
    program, port = need_part("temporal/env/bin/rclone"), free_port()
    (folder / "missions").mkdir(parents=True)
    process = subprocess.Popen(
        [
            program,
            "serve",
            "s3",
            folder,
            "--addr",
            f"127.0.0.1:{port}",
            "--auth-key",
            "some-id,made-up",
        ],
        env={"HOME": str(folder)},
        stderr=subprocess.DEVNULL,
    )
    try:
        wait_until(lambda: _answers(port))
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "some-id",
            "AWS_SECRET_ACCESS_KEY": "made-up",
        }
    finally:
        _end(process)


class Fleet:
    """Workers for one project's runs, on a task queue of their own. Each has its own HOME."""

    def __init__(self, project, temporal):
        self.project, self.temporal, self.workers = project, temporal, []
        self.store = str(project.root / "store")
        project.env |= {"TEMPORAL_NAMESPACE": "missions", "TEMPORAL_TASK_QUEUE": str(project.root)}

    @property
    def flags(self):
        return ("--on", self.temporal.url, "--store", self.store)

    def reported(self, job):
        """The types of the events that a job's last heartbeat leads to."""
        about = json.loads(
            self.temporal.ask("workflow", "describe", "-w", job, "-o", "json").stdout
        )
        [digest], types = about["pendingActivities"][0]["heartbeatDetails"], []
        while isinstance(digest, str) and digest:  # Before the first report, it is a null payload.
            report = json.loads(Path(self.store, digest[:2], digest).read_text())
            types += [event["type"] for event in report["events"]]
            digest = report["after"]
        return types

    def add_worker(self, slots=2, prelude="", store=None, **env):
        flags = ("--on", self.temporal.url, "--store", store or self.store, "--slots", str(slots))
        home = self.project.root / f"worker-{len(self.workers)}"
        home.mkdir()
        program = f"{prelude}\nimport sys, engine.cli; sys.exit(engine.cli.main())"
        with (home / "log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", program, "worker", *flags],
                cwd=home,
                env={**self.project.env, "HOME": str(home), **env},
                stderr=log,
            )
        process.log = (home / "log").read_text
        self.workers.append(process)
        wait_until(lambda: process.log() or process.poll() is not None)
        assert process.poll() is None, process.log()
        return process

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.workers:
            _end(process)
