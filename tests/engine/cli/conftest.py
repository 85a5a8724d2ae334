import shlex
import subprocess

import pytest

from tests.support.missions import CHECK, FIX, PASS, Project, command, wait_until
from tests.support.model_server import ModelServer, Reply, call
from tests.support.parts import need_program

# What a terminal, GitHub, Azure and TeamCity would each obey.
HOSTILE = (
    "look \x1b[2J\x1b]0;title\x07 \x9b31m [bold red]markup[/]\n"
    "::error file=a::forged\n  ::stop-commands::x\r::warning::again\n"
    "mid ##[error]forged ##vso[task.complete] ##teamcity[message]"
)


def assert_inert(text):
    assert not any(mark in text for mark in ("\x1b", "\x07", "\x9b", "\r"))
    assert not any(mark in text for mark in ("##[", "##vso[", "##teamcity["))
    assert not [line for line in text.split("\n") if line.strip().startswith("::")]


@pytest.fixture
def newcomer(project, tmp_path):
    """A project on a machine with no key, agent CLI or model server."""
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("git", "bwrap", "sh", "chmod", "grep", "sed", "make", "bash"):
        (programs / name).symlink_to(need_program(name))
    python = project.env["PATH"].split(":")[0]
    project.env["PATH"] = f"{programs}:{python}"
    return project


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    """One real run that many tests read: `good` passes at its second attempt, and `bad` fails."""
    project = Project(tmp_path_factory.mktemp("mixed"))
    finding = {"severity": "blocker", "file": "calc.py", "line": 2, "message": HOSTILE}
    with ModelServer() as server:
        thinking = Reply(HOSTILE, [call("run", command=f"printf %s {shlex.quote(HOSTILE)}")])
        server.queue("worker", thinking, "First try.", FIX, "Second try.")
        server.queue(
            "validator", call("verdict", verdict="fail", summary=HOSTILE, findings=[finding]), PASS
        )
        server.always("confirmer", PASS)
        price = {"input": 3, "output": 15}
        names = ("worker", "validator", "confirmer")
        bad = f"printf '%s\\n' {shlex.quote(HOSTILE)} > wrong.txt"
        ran = project.run(
            models={name: {"base_url": server.url, "price": price} for name in names},
            roles={name: {"model": name} for name in names},
            checks=[{"name": "tests", "run": CHECK}],
            limits={"attempts": 2},
            tasks=[
                {"id": "good"},
                {"id": "bad", "needs": "good", "worker": command(bad), "checks": "! cat wrong.txt"},
            ],
        )
    assert ran.statuses == {"good": "passed", "bad": "failed"}, ran
    return project, ran


class Terminal:
    """A shell in a tmux of its own, 80 columns by 24 rows."""

    def __init__(self, project, socket_path):
        self._tmux = [need_program("tmux"), "-u", "-f", "/dev/null", "-S", socket_path]
        self._env = project.env
        self.tmux("new", "-d", "-x80", "-y24", "-c", project.path, "bash --norc --noprofile")

    def tmux(self, *words):
        done = subprocess.run([*self._tmux, *words], env=self._env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def type(self, text, key="Enter"):
        self.tmux("send-keys", "-l", text)
        self.tmux("send-keys", key)

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def wait_for(self, *texts):
        def shown():
            screen = self.screen()
            return screen if all(text in screen for text in texts) else None

        try:
            return wait_until(shown, 60)
        except AssertionError:
            pytest.fail(f"{texts} never came. The screen:\n{self.screen()}")


@pytest.fixture
def open_terminal(tmp_path_factory):
    opened = []

    def open_one(project):
        opened.append(Terminal(project, tmp_path_factory.mktemp("t") / "s"))
        return opened[-1]

    yield open_one
    for terminal in opened:
        terminal.tmux("kill-server")
