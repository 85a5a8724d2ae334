"""A newcomer's first mission mends a published project, through what real providers do.

The missions are the README's and those that `init` writes. The agent CLIs are real, and the
providers are those of `tests/support/providers.py`. Only the engine's waits are scaled down.
"""

import json
import re
import shutil
import sysconfig
import venv
from collections import Counter
from pathlib import Path

import pytest

from missions import load_mission
from tests.support.missions import PASS, Project
from tests.support.model_server import Call, Reply, Status, call
from tests.support.parts import need_part, need_program
from tests.support.providers import PROVIDERS, Providers, overloaded, provider_of

pytestmark = pytest.mark.slow

README = Path(__file__).parents[2] / "README.md"
GOAL = "Make slugify keep the base letter of accented characters"
FILE, RIGHT, BUG = "inflection/__init__.py", "'NFKD'", "'NFKC'"
MEND = f"sed -i s/NFKC/NFKD/ {FILE}"
BURST = 7  # more than a model's usual retries
MOST_EMPTY_TURNS = 3
THINKING = 1  # second: a wait for data that is meant for a local model would cut it off
SHORTER_WAITS = """\
from workers.gateway.client import idle
from workers.gateway import retries

retries.FIRST_BACKOFF = 0.005
idle.LOCAL_IDLE /= 200
"""


def run_in_shell(request):
    """The call that runs MEND, with whichever tool the agent offers."""
    if "Bash" in request.tools:
        return call("Bash", command=MEND)
    if "exec" in request.tools:
        script = f"text(await tools.exec_command({json.dumps({'cmd': MEND})}))"
        return Call("exec", script, free_text=True)
    return call("run", command=MEND)


class Night:
    """Providers begin overloaded. The worker thinks in silence, and ends on an empty turn."""

    def __init__(self):
        self.overloads = Counter()
        self.empty_turns = 0

    def __call__(self, request):
        provider = provider_of(request.path)
        if provider in PROVIDERS and self.overloads[provider] < BURST:
            self.overloads[provider] += 1
            return overloaded(request)
        if "verdict" in request.tools:
            return PASS
        if not request.tool_results:
            return Reply(calls=[run_in_shell(request)], reasoning="It is NFKC.", thinking=THINKING)
        self.empty_turns += 1
        return Reply() if self.empty_turns <= MOST_EMPTY_TURNS else Status(400, "asked too often")


@pytest.fixture
def night():
    return Night()


@pytest.fixture
def providers(night):
    with Providers() as running:
        running.always("*", night)
        yield running


@pytest.fixture
def inflection(tmp_path, providers):
    """The project with a fault put in, on a machine that has no key or agent CLI yet."""
    project = Project(tmp_path, files={})
    shutil.copytree(need_part("inflection/source"), project.path, dirs_exist_ok=True)
    source = (project.path / FILE).read_text()
    assert source.count(RIGHT) == 1
    project.commit({FILE: source.replace(RIGHT, BUG), ".gitignore": ".venv\n"})
    make_venv(project)

    (programs := tmp_path / "bin").mkdir()
    for name in ("git", "bwrap", "sh", "bash", "sed", "cp", "chmod"):
        (programs / name).symlink_to(need_program(name))
    python = project.env["PATH"].split(":")[0]
    project.env |= {"PATH": f"{programs}:{python}", "OLLAMA_HOST": providers.root}
    project.prelude = SHORTER_WAITS
    yield project
    project.close()


def make_venv(project):
    """The user's own, which borrows our pytest. Without one, `init` would have pip fetch it."""
    venv.create(project.path / ".venv", symlinks=True)
    [packages] = project.path.glob(".venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    project.write({".venv/bin/pytest": '#!/bin/sh\nexec python -m pytest "$@"\n'})


def install(project, cli):
    folders = need_part(f"{cli}/node_modules/.bin"), need_part("node/env/bin")
    project.env["PATH"] += "".join(f":{folder}" for folder in folders)


def run_and_see_it_mended(project, providers, night):
    mission = load_mission(project.path / "mission.yaml")
    assert (mission.limits.cost, mission.setup) == (5, None)
    ran = project.engine("run", "--out", project.out)
    assert providers.objections == []
    assert ran.code == 0, ran.stdout + ran.stderr

    assert project.changed(ran.branch) == [FILE]
    published = (need_part("inflection/source") / FILE).read_text()
    assert project.git("show", f"{ran.branch}:{FILE}") == published
    on_base, on_change = filter(None, (event["tests"] for event in ran.events("check.ended")))
    assert on_base["failed"] > 0
    assert on_change == {"passed": sum(on_base.values())}
    assert (ran.task["attempts"], ran.task["confirmed"]) == (1, True)

    assert 0 < ran.result["usage"]["cost_usd"] < 1
    assert set(night.overloads.values()) == {BURST}
    assert {provider_of(path) for path, _ in providers.look_ups} == set(night.overloads)
    assert 1 <= night.empty_turns <= MOST_EMPTY_TURNS
    return ran


def test_the_readmes_mission(inflection, providers, night):
    [mission] = re.findall(r"```yaml\n(.*?)```", README.read_text(), re.DOTALL)
    inflection.write({"mission.yaml": mission})
    install(inflection, "claude")
    inflection.env |= providers.variables("anthropic", "openai")
    ran = run_and_see_it_mended(inflection, providers, night)
    backends = {e["role"]: e["backend"] for e in ran.events("session.started")}
    assert backends == {"worker": "claude", "validator": "http", "confirmer": "http"}


@pytest.mark.parametrize(
    ("maker", "backend"),
    [*((name, "http") for name in PROVIDERS), ("anthropic", "claude"), ("openai", "codex")],
)
def test_the_mission_that_init_writes(inflection, providers, night, maker, backend):
    if backend != "http":
        install(inflection, backend)
    inflection.env |= providers.variables(maker)
    assert inflection.engine("init", GOAL).code == 0
    ran = run_and_see_it_mended(inflection, providers, night)
    assert ran.events("session.started")[0]["backend"] == backend
    assert list(night.overloads) == [maker]
