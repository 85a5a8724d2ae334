"""`setup` and `services`."""

import json
import socket

import pytest

from tests.engine.gate.kit import FORMS, ONCE, make_venv, put_on_path, sandbox_of, try_each
from tests.sandbox.forms import web_server
from tests.sandbox.test_setup import tarball, wheel
from tests.support.missions import CHECK, MEND, command, says
from tests.support.parts import need_part, need_program

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("form", FORMS)
def test_setup_runs_once_for_each_tree_and_is_no_part_of_the_change(project, form):
    (tally := project.root / "tally").mkdir()
    project.commit({".gitignore": ".venv\n", "notes": "one\n\n\n\ntwo\n"})
    make_venv(project.path / ".venv")
    setup = f"""echo >> {tally}/runs; cp calc.py built.py; sed -i s/one/ONE/ notes; touch ~/cache
    rm .venv/bin/activate; printf '#!/bin/sh\\ncat %s/built.py' "$PWD" > .venv/bin/built
    chmod +x .venv/bin/built"""
    seen = "test -e ~/cache -a ! -e .venv/bin/activate && rm ~/cache && built | grep -q 'a + b'"
    ran = project.run(
        f"{MEND}; sed -i s/two/TWO/ notes; echo > .venv/bin/built",
        setup=setup,
        checks=[seen, f"{seen} && true"],
        sandbox=sandbox_of(project, form) | {"write": str(tally)},
    )
    assert ran.code == 0, ran
    assert (tally / "runs").read_text() == "\n\n"  # the base, and the change
    assert project.changed(ran.branch) == ["calc.py", "notes"]
    assert project.git("show", f"{ran.branch}:notes") == "one\n\n\n\nTWO\n"
    assert (project.path / ".venv/bin/activate").exists()


def test_setup_that_fails_on_the_base_is_the_missions_fault(project):
    ran = project.run(MEND, setup="echo no such package; exit 7")
    assert ran.code == 2
    assert "exited with 7" in ran.stderr
    assert "no such package" in ran.stderr


@pytest.mark.parametrize(
    "gate", [{}, {"checks": None, "roles": {"validator": command(says("pass"))}}]
)
def test_setup_that_fails_later_fails_the_attempt(project, gate):
    ran, reasons = try_each(project, f"{MEND}; touch bad", MEND, setup="! ls bad", **gate)
    assert "setup (`! ls bad`) exited with 1" in reasons[0]
    assert ran.code == 0, ran


def test_a_tasks_setup_follows_the_missions(project):
    task = {"id": "fix", "prompt": "Fix.", "setup": "echo task >> order"}
    check = f"{CHECK} && test \"$(xargs < order)\" = 'mission task'"
    ran = project.run(MEND, setup="echo mission > order", tasks=[task], checks=[check])
    assert ran.code == 0, ran


def reaches(port):
    return f"python -c \"import socket; socket.create_connection(('127.0.0.1', {port}), 5)\""


def test_pip_installs_from_an_index_that_the_worker_cannot_reach(project):
    file = "/tiny-1-py3-none-any.whl"
    with web_server({"/simple/tiny/": f'<a href="{file}">x</a>'.encode(), file: wheel()}) as index:
        project.env["PIP_INDEX_URL"] = f"http://127.0.0.1:{index.port}/simple"
        project.env["PIP_CONFIG_FILE"] = "/dev/null"
        ran = project.run(
            f"! {reaches(index.port)} && test -e lib/tiny.py && {MEND}",
            setup="python -m pip install -q --disable-pip-version-check --target lib tiny",
            checks=[f"{CHECK} && test -e lib/tiny.py && ! {reaches(index.port)}"],
            limits=ONCE,
        )
    assert ran.code == 0, ran
    assert project.changed(ran.branch) == ["calc.py"]


def test_npm_installs_from_a_registry_that_the_worker_cannot_reach(project):
    need_program("npm")
    manifest = {"name": "tiny", "version": "1.0.0"}
    files = {"package/package.json": json.dumps(manifest), "package/index.js": ""}
    pages = {"/tiny.tgz": tarball(files)}
    project.commit({"package.json": json.dumps({"dependencies": {"tiny": "1"}})})
    with web_server(pages) as index:
        place = f"http://127.0.0.1:{index.port}/"
        versions = {"1.0.0": {**manifest, "dist": {"tarball": f"{place}tiny.tgz"}}}
        pages["/tiny"] = json.dumps({"name": "tiny", "versions": versions}).encode()
        (project.root / "home/.npmrc").write_text(f"registry={place}\n")
        ran = project.run(
            f"! {reaches(index.port)} && {MEND}",
            setup="npm install --no-audit --no-update-notifier",
            checks=[f"{CHECK} && node -e 'require(\"tiny\")'"],
            sandbox={"kind": "landlock", "setup_hosts": [f"127.0.0.1:{index.port}"]},
            limits=ONCE,
        )
    assert ran.code == 0, ran
    assert project.changed(ran.branch) == ["calc.py"]


def test_setup_hosts_is_the_whole_list(project):
    with web_server({}) as index:
        project.env["PIP_INDEX_URL"] = f"http://127.0.0.1:{index.port}/simple"
        ran = project.run(MEND, setup=reaches(index.port), sandbox={"setup_hosts": []})
    assert ran.code == 2
    assert "ConnectionRefusedError" in ran.stderr


def test_each_sandbox_gets_a_fresh_postgresql(project):
    put_on_path(project, need_part("postgresql/env/bin/initdb").parent)
    service = {
        "run": 'initdb --no-sync -D $TMPDIR/db && postgres -F -D $TMPDIR/db -k "$TMPDIR"',
        "ready": "pg_isready -h 127.0.0.1",
    }
    psql = "psql -h 127.0.0.1 -v ON_ERROR_STOP=1 postgres"
    ran = project.run(
        f"echo 'create table sums (n int);' > schema.sql && {psql} -f schema.sql",
        services=[service],
        checks=[f"{psql} -f schema.sql -c 'insert into sums values (5)'"],
        limits=ONCE,
    )
    assert ran.code == 0, ran
    assert project.changed(ran.branch) == ["schema.sql"]


def test_a_service_that_dies_on_the_base_is_refused_with_its_output(project):
    ran = project.run(MEND, services=[{"run": "echo no config; exit 3", "ready": "false"}])
    assert ran.code == 2
    assert "exited with 3" in ran.stderr
    assert "no config" in ran.stderr


def test_a_service_that_the_change_breaks_fails_the_check(project):
    service = {"run": "! ls bad && touch ~/up && sleep 600", "ready": "test -e ~/up"}
    _, (reason,) = try_each(project, f"{MEND}; touch bad", services=[service])
    assert "could not run: the service" in reason


def test_on_a_shared_network_the_users_own_server_is_not_taken_for_the_service(project):
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        port = theirs.getsockname()[1]
        run = f"sleep 2; python -m http.server -b 127.0.0.1 {port}"
        service = {"run": run, "ready": reaches(port)}
        ran = project.run(MEND, services=[service], sandbox={"kind": "none"})
    assert ran.code == 2, ran
    assert "answers before it has started" in ran.stderr
