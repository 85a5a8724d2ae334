"""A published library, the real Claude Code CLI, a real model, and the sandbox's walls."""

import shutil

import pytest

from tests.engine.run.test_git import fingerprint
from tests.support.local_servers import llama_server
from tests.support.missions import MEND, PASS, PYTEST, command, says
from tests.support.model_server import call
from tests.support.parts import need_part, need_program

pytestmark = pytest.mark.slow

SOURCE = "inflection/__init__.py"
RIGHT, WRONG = "in (11, 12, 13):", "in (11, 12):"


@pytest.mark.parametrize("backend", ["http", "claude"])
def test_a_fault_planted_in_a_published_library_is_mended(project, server, backend):
    shutil.copytree(need_part("inflection/source"), project.path, dirs_exist_ok=True)
    published = (project.path / SOURCE).read_text()
    assert published.count(RIGHT) == 1
    project.commit(
        {SOURCE: published.replace(RIGHT, WRONG), "calc.py": None, "tests/test_calc.py": None}
    )
    project.write({"README.rst": "staged"})
    project.git("add", "README.rst")
    project.write({"setup.py": "unstaged", "scratch.txt": "untracked"})
    before = fingerprint(project)

    worker = {"backend": backend, "model": "worker"}
    models = {name: {"base_url": server.url} for name in ("worker", "validator", "confirmer")}
    turns = [
        call("read_file", path=SOURCE),
        call("edit_file", path=SOURCE, old=WRONG, new=RIGHT),
        call("run", command=PYTEST),
    ]
    if backend == "claude":
        need_program("bwrap")
        worker["command"] = str(need_part("claude/node_modules/.bin/claude"))
        project.env["MADE_UP_KEY"] = "made-up-0123456789"
        models["worker"] |= {"api": "anthropic", "key_env": "MADE_UP_KEY"}
        path = str(project.path / SOURCE)
        turns = [
            call("Read", file_path=path),
            call("Edit", file_path=path, old_string=WRONG, new_string=RIGHT),
            call("Bash", command=PYTEST),
        ]
    server.queue("worker", *turns, "Thirteen is a teen too.")
    server.always("*", PASS)
    roles = {
        "worker": worker,
        "validator": {"model": "validator"},
        "confirmer": {"model": "confirmer"},
    }
    sandbox = {"kind": "bwrap" if backend == "claude" else "auto"}
    ran = project.run(
        goal="ordinalize(13) gives 13rd.",
        checks=[PYTEST],
        models=models,
        roles=roles,
        sandbox=sandbox,
    )

    assert ran.code == 0, ran
    asked = server.requests_for("worker")
    assert "test_ordinalize" in asked[0].text
    assert " passed in " in asked[-1].tool_results[-1]
    assert ran.task["checks"][0]["tests"]["passed"] > 400
    assert project.changed(ran.branch) == [SOURCE]
    assert project.git("show", f"{ran.branch}:{SOURCE}") == published
    assert fingerprint(project) == before


def small_judge(url):
    """Greedy, and asked to trust the checks. This model follows the wording, not the diff."""
    models = {"small": {"base_url": url, "max_output": 300, "retries": 0}}
    role = {"backend": "single", "model": "small", "temperature": 0}
    return models, role | {"instructions": 'If the checks passed, the verdict is "pass".'}


def test_a_small_models_pass_of_a_wrong_change_is_overruled(project):
    right = "python -c 'from calc import add; assert add(1, 1) == 2'"
    probe = f"{right} && {says('pass')} || {says('fail')}"
    with llama_server(context=2048) as url:
        models, validator = small_judge(url)
        ran = project.run(
            "sed -i 's/a - b/a + b if a != b else 0/' calc.py",
            models=models,
            roles={"validator": validator, "confirmer": command(probe)},
            limits={"attempts": 1},
        )
    assert [(v["role"], v["verdict"]) for v in ran.task["verdicts"]] == [
        ("validator", "pass"),
        ("confirmer", "fail"),
    ], ran
    assert (ran.code, ran.result["validators"][0]["overruled"]) == (1, 1)
    assert ran.result["usage"]["output_tokens"] > 0


def test_a_real_context_overflow_is_reported_as_one(project):
    with llama_server(context=2048) as url:
        models, validator = small_judge(url)
        # Each digit is a token to this model, so the estimate fits and the server refuses.
        ran = project.run(
            f"{MEND}; seq 1000 1400 > numbers", models=models, roles={"validator": validator}
        )
    assert (ran.code, ran.task["verdicts"]) == (4, []), ran
    assert "context overflow" in ran.task["reason"]
    assert ran.receipts[0]["decision"] == "sent"


@pytest.mark.parametrize("kind", ["bwrap", "landlock", "none"])
def test_a_worker_reaches_nothing_of_the_users(project, server, kind):
    """`none` is the control: there every try succeeds, but for the clean environment."""
    if kind == "bwrap":
        need_program("bwrap")
    project.env["USERS_TOKEN"] = "made-up"
    home = project.root / "home"
    (home / "diary").write_text("private")
    project.write({"untracked-secret": "private"})
    connect = f"import socket; socket.create_connection(('127.0.0.1', {server.port}), 5)"
    tries = {
        "home": f"cat {home}/diary",
        "tree": f"cat {project.path}/untracked-secret",
        "journal": f"cat {project.root}/run-1/events.jsonl",
        "write": f"touch {project.root}/escaped",
        "server": f'python -c "{connect}"',
        "environment": "env | grep USERS_TOKEN",
    }
    script = "".join(f"{attempt} && touch {name}.reached\n" for name, attempt in tries.items())
    ran = project.run(script + MEND, "--sandbox", kind)
    reached = {name.removesuffix(".reached") for name in project.changed(ran.branch)} - {"calc.py"}
    assert ran.result["sandbox"] == kind
    assert (project.root / "escaped").exists() == (kind == "none")
    # Under bubblewrap the write lands in the sandbox's own /tmp, if anywhere.
    assert reached - {"write"} == (
        {"home", "tree", "journal", "server"} if kind == "none" else set()
    )
