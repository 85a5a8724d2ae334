"""A user's project, and the real `engine` command run on it.

    def test_a_fix(project, server):
        server.queue("worker", FIX, "Done.")
        ran = project.run(models=server, roles={"worker": {"model": "worker"}})
        assert ran.code == 0, ran
        assert project.git("show", f"{ran.branch}:calc.py") == FIXED

`project` starts as a repository whose `calc.py` is wrong, with a test that shows it.
"""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import attrs
import pytest

from engine.journal.folder import RunFolder
from engine.journal.inbox import leave_message
from tests.support import warm
from tests.support.model_server import ModelServer, call
from tests.support.providers import PROVIDERS

BROKEN = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
TEST = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"
# Quicker than pytest, for tests that are not about per-test evidence.
CHECK = "grep -q 'a + b' calc.py"
PYTEST = "python -m pytest -q"
MEND = "sed -i 's/a - b/a + b/' calc.py"

FIX = call("write_file", path="calc.py", content=FIXED)
PASS = call("verdict", verdict="pass", summary="It is right.")
FAIL = call("verdict", verdict="fail", summary="It is wrong.")

_closed_port = socket.socket()  # held, and never listening
_closed_port.bind(("127.0.0.1", 0))
_NOWHERE = f"http://127.0.0.1:{_closed_port.getsockname()[1]}"


def command(script, **settings):
    """A role that runs a shell script."""
    return {"backend": "command", "command": script, **settings}


def says(verdict, summary="Read it."):
    """A shell script that prints a verdict."""
    return f"echo '{json.dumps({'verdict': verdict, 'summary': summary})}'"


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return found


def read_lines(path):
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


@attrs.frozen(repr=False)
class Ran:
    code: int
    stdout: str
    stderr: str
    folder: Path

    def __repr__(self):
        return f"exit {self.code}\n{self.stderr}\n{self.stdout}"

    @property
    def result(self):
        return json.loads((self.folder / "result.json").read_text())

    @property
    def branch(self):
        return self.result["branch"]

    @property
    def task(self):
        (only,) = self.result["tasks"]
        return only

    @property
    def tasks(self):
        return {task["id"]: task for task in self.result["tasks"]}

    @property
    def statuses(self):
        return {name: task["status"] for name, task in self.tasks.items()}

    @property
    def receipts(self):
        return read_lines(self.folder / "receipts.jsonl")

    def events(self, kind=None):
        return [e for e in read_lines(self.folder / "events.jsonl") if kind in (None, e["type"])]


class Project:
    """`path` is the repository. Its mission file and its runs' folders lie beside it."""

    def __init__(self, root, files=None):
        self.root, self.path = root, root / "project"
        self.out = root / "run-0"  # of the latest run
        self.prelude = ""  # Python that the engine's process runs first, to scale a wait down
        self.may_fork = True  # A fork's variables do not show in /proc.
        self._runs, self._started = 0, []
        self.path.mkdir(parents=True)
        (root / "home").mkdir()
        # Nothing else of this machine's environment, so none of its keys or model settings.
        self.env = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(root / "home"),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "OLLAMA_HOST": _NOWHERE,
            "LLAMA_ARG_PORT": _NOWHERE.rpartition(":")[2],
            # A run looks its models up, and no test may reach for a real provider.
            **{each.url_variable: _NOWHERE for each in PROVIDERS.values()},
        }
        for variable, usual in (("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo")):
            self.env[variable] = os.environ.get(variable, str(Path.home() / usual))
        self.git("init", "-q", "-b", "main")
        if files is None:
            files = {"calc.py": BROKEN, "tests/test_calc.py": TEST}
        if files:
            self.commit(files)

    def git(self, *args, cwd=None):
        identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        done = subprocess.run(
            ["git", *identity, *args], cwd=cwd or self.path, env=self.env, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def write(self, files):
        """None removes a file."""
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            else:
                path.write_text(content)
                path.chmod(0o755 if content.startswith("#!") else 0o644)

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-qm", "A change")
        return self.git("rev-parse", "HEAD").strip()

    def changed(self, branch):
        names = self.git("diff", "--name-only", "--no-renames", "-z", "HEAD", branch)
        return sorted(names.split("\0")[:-1])

    def mission(self, worker=None, models=None, file=None, **keys):
        """Write the mission. `worker` is a shell script, and `models` may be a ModelServer."""
        mission = {"goal": "Make add add.", "repo": str(self.path), "checks": [CHECK], **keys}
        if worker is not None:
            mission["roles"] = {"worker": command(worker), **mission.get("roles", {})}
        if isinstance(models, ModelServer):
            names = ("worker", "validator", "confirmer", "planner")
            models = {name: {"base_url": models.url, "retries": 0} for name in names}
        mission["models"] = models
        if "pytest" in json.dumps(mission["checks"]):
            # This suite's own plugins would take most of each such check's time.
            quick = {"env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
            mission["sandbox"] = quick | (mission.get("sandbox") or {})
        file = file or self.root / "mission.yaml"
        file.write_text(json.dumps({k: v for k, v in mission.items() if v is not None}, indent=1))
        return file

    def start(self, *args, cwd=None):
        """Start `engine` with these arguments. It is killed after the test, if need be."""
        main = (
            ("-c", f"{self.prelude}\nimport engine.__main__") if self.prelude else ("-m", "engine")
        )
        process = subprocess.Popen(
            [sys.executable, "-P", *main, *map(str, args)],
            cwd=cwd or self.path,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._started.append(process)
        return process

    def finish(self, process):
        stdout, stderr = process.communicate()
        return self._ran(process.returncode, stdout, stderr)

    def engine(self, *args, cwd=None):
        args = [str(each) for each in args]
        if self.prelude or not self.may_fork or not warm.can_run(args, self.env):
            return self.finish(self.start(*args, cwd=cwd))
        return self._ran(*warm.run(args, cwd or self.path, self.env))

    def _ran(self, code, stdout, stderr):
        assert code != 70, stderr
        return Ran(code, stdout, stderr, self.out)

    def new_out(self):
        self._runs += 1
        self.out = self.root / f"run-{self._runs}"
        return self.out

    def start_run(self, worker=None, *flags, **keys):
        return self.start("run", self.mission(worker, **keys), "--out", self.new_out(), *flags)

    def run(self, worker=None, *flags, **keys):
        return self.engine("run", self.mission(worker, **keys), "--out", self.new_out(), *flags)

    def resume(self, *flags):
        return self.engine("resume", self.out, *flags)

    def tell(self, kind, task, text=""):
        """What `engine say`, `approve` or `reject` does to the latest run, with no process."""
        leave_message(RunFolder(self.out), kind, task, text)

    def events(self):
        """Those of the latest run, so far."""
        return read_lines(self.out / "events.jsonl")

    def wait_for(self, kind, **fields):
        """The first such event of the latest run, once it is there."""

        def found():
            wanted = {"type": kind, **fields}.items()
            return next((event for event in self.events() if wanted <= event.items()), None)

        return wait_until(found)

    def close(self):
        for process in self._started:
            if process.poll() is None:
                process.kill()
                process.communicate()


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    yield made
    made.close()


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running
