"""A base whose tests cannot run, and a machine or a test that is unreliable."""

import subprocess
import time

import psutil
import pytest

from engine.checks.run import CheckRun
from engine.clock import AwakeClock
from engine.preflight.declared import declared_packages, is_declared
from engine.preflight.obstacles import find_obstacle
from engine.remote.shared_store import SharedStore
from engine.runners import TestResult as Result
from engine.workspace.store import Store
from tests.support.missions import CHECK, MEND, PYTEST, wait_until

FILES = ["calc.py", "src/own/__init__.py"]
PACKAGES = {"yaml", "leftpad", "@scope/tool", "own"}
REFUSED, WARNED, FAILING = True, False, None


@pytest.mark.parametrize(
    ("output", "kind"),
    [
        ("/usr/bin/python3: No module named pytest", REFUSED),
        ("/usr/bin/python3: No module named newtool", WARNED),
        ("E   ModuleNotFoundError: No module named 'yaml'", REFUSED),
        ("E   ModuleNotFoundError: No module named 'yaml.nothing'", WARNED),
        ("E   ModuleNotFoundError: No module named 'own'", WARNED),
        ("E   ModuleNotFoundError: No module named 'not_written_yet'", WARNED),
        ("SKIPPED [1] t.py:3: could not import 'yaml': No module named 'yaml'", FAILING),
        ("Error: Cannot find module 'left-pad'", REFUSED),
        ("Error [ERR_MODULE_NOT_FOUND]: Cannot find package '@scope/tool' imported", REFUSED),
        ("Error: Cannot find module './new-file'", FAILING),
        ("sh: 1: jest: not found\nnpm error", REFUSED),
        ("make: pytest: No such file or directory", REFUSED),
        ("Command not found: pytest", REFUSED),
        ("sh: 1: gerp: not found", WARNED),
        ("Error: Cannot find module 'left-pad/wrong-file'", WARNED),
        (
            "cannot find module providing package a/b: module lookup disabled by GOPROXY=off",
            FAILING,
        ),
        ("error: no such command: `nextest`", REFUSED),
        ("error: no matching package named `serde` found", REFUSED),
        ("a.go:3:8: example.org/b@v1.0.0: module lookup disabled by GOFLAGS=-mod=mod", REFUSED),
        ("[ERROR] Plugin a:b:1 or one of its dependencies could not be resolved", REFUSED),
        ("npm error request to https://npm.test/jest failed, reason: getaddrinfo", REFUSED),
        ("error: Request failed\n  cause: Failed to fetch: https://pypi.test/simple/a/", REFUSED),
        ("Error: Error when performing the request to https://npm.test/pnpm.tgz; for", REFUSED),
        ("Usage Error: Couldn't find the node_modules state file - running an install", REFUSED),
        ('error Command "jest" not found. Did you mean "test"?', REFUSED),
        (' ERR_PNPM_RECURSIVE_EXEC_FIRST_FAIL  Command "build" not found', WARNED),
        ("TypeError: Failed to fetch: https://api.test/", FAILING),
        ('npm error Missing script: "lint"', WARNED),
        ("make: *** No rule to make target 'test'.  Stop.", WARNED),
        ("sh: 0: cannot open scripts/test.sh: No such file", WARNED),
        ("ERROR: file or directory not found: tests/new.py", WARNED),
        ("\nno tests ran in 0.01s", WARNED),
        ("No test files found, exiting with code 1", WARNED),
        ("E   assert -1 == 5", FAILING),
    ],
)
def test_what_kept_the_tests_from_running(output, kind):
    found = find_obstacle(CheckRun(exit_code=1, output=output), FILES, PACKAGES)
    assert (found and found.is_refused) is kind


def test_a_program_that_a_failing_test_misses_is_no_obstacle():
    tests = {"t": Result("t", "failed", "sh: 1: helper: not found")}
    assert find_obstacle(CheckRun(exit_code=1, tests=tests), FILES, PACKAGES) is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", '[project]\nname = "tools"\ndependencies = ["PyYAML>=6"]'),
        ("pyproject.toml", '[dependency-groups]\ntools = ["pyyaml", {include-group = "a"}]'),
        ("pyproject.toml", '[tool.poetry.group.tools.dependencies]\npyyaml = {version = "6"}'),
        ("requirements/dev.txt", "\ufeffPyYAML==6\r\n# tools\r\n"),
        ("setup.cfg", "[options]\npackages =\n  tools\ninstall_requires =\n  six\n  PyYAML\n"),
        ("setup.py", "setup(name='tools', install_requires=[\n  'six',\n  'pyyaml>=6',\n])"),
        ("environment.yml", "name: tools\ndependencies:\n- python\n- pyyaml=6\n"),
        ("Pipfile", '[scripts]\ntools = "a"\n[dev-packages]\npyyaml = "*"'),
        ("web/package.json", '{"name": "tools", "devDependencies": {"yaml": "2"}}'),
    ],
)
async def test_what_a_manifest_declares(tmp_path, name, text):
    store = Store(tmp_path)
    files = {name: await store.write(text.encode()), "x/package.json": await store.write(b"{")}
    packages = await declared_packages(store, files)
    assert is_declared("yaml", packages)
    assert not is_declared("tools", packages)


async def test_a_package_declares_the_namespace_that_it_lies_in(tmp_path):
    store = Store(tmp_path)
    files = {"requirements.txt": await store.write(b"google-cloud-storage\nacme-core")}
    packages = await declared_packages(store, files)
    assert [is_declared(name, packages) for name in ("google", "google.cloud")] == [True, True]
    assert [is_declared(name, packages) for name in ("acme", "azure")] == [False, False]


@pytest.mark.slow
def test_a_missing_dependency_is_refused_or_named_as_the_cause(project):
    project.commit({"requirements.txt": "absent-package\n", "calc.py": "import absent_package\n"})
    refused = project.run("touch paid", checks=[PYTEST], strict_base=True)
    assert refused.code == 2, refused
    assert "`absent_package`" in refused.stderr
    assert not refused.events("session.started")

    ran = project.run("touch paid", checks=[PYTEST], limits={"attempts": 1})
    assert ran.code == 1, ran
    types = [event["type"] for event in ran.events()]
    assert types.index("run.warning") < types.index("session.started")
    assert "`absent_package`" in ran.events("check.ended")[0]["obstacle"]


@pytest.mark.slow
def test_a_check_that_hangs_on_the_base_names_its_timeout(project):
    check = {"run": f"{CHECK} || sleep 60", "timeout": 1}
    refused = project.run(MEND, checks=[check], strict_base=True)
    assert refused.code == 2, refused
    assert "`timeout`" in refused.stderr
    ran = project.run(MEND, checks=[{**check, "timeout": 3}])
    assert ran.code == 0, ran
    assert "`timeout`" in ran.result["warnings"][0]


@pytest.mark.slow
@pytest.mark.parametrize(("env", "value"), [({}, "true"), ({"CI": ""}, "")])
def test_checks_run_as_in_ci(project, env, value):
    ran = project.run(MEND, checks=[f'test "$CI" = "{value}"'], sandbox={"env": env})
    assert ran.code == 0, ran


@pytest.mark.slow
@pytest.mark.parametrize("attempts", [1, 2])
def test_a_failure_that_cost_an_attempt_is_not_replayed(project, attempts):
    shared = project.root / "shared"
    shared.mkdir()
    every_other = f"rmdir {shared}/odd 2>/dev/null && exit 1; mkdir {shared}/odd"
    keys = {"sandbox": {"write": [str(shared)]}, "limits": {"attempts": attempts}}
    ran = project.run(MEND, checks=[every_other], **keys)
    if attempts == 1:
        ran = project.resume("--retry-failed")
    assert (ran.code, ran.task["attempts"]) == (0, 2), ran
    assert ran.events("check.ended")[-1]["flaky"]
    assert any("`retries: 1`" in warning for warning in ran.result["warnings"])


@pytest.mark.slow
@pytest.mark.parametrize("filler", ["worker", "check"])
def test_a_full_tmpdir_uses_no_attempt(project, filler):
    small = project.root / "small"
    small.mkdir()
    fill = "cat /dev/zero > $TMPDIR/filler"
    worker, check = (fill, CHECK) if filler == "worker" else (MEND, f"{CHECK} && {fill}")
    script = f"""mount -t tmpfs -o size=8m tmpfs {small} || exit 77
        TMPDIR={small} python -P -m engine run {project.mission(worker, checks=[check])} \
        --out {project.new_out()}"""
    done = subprocess.run(["unshare", "-Urm", "sh", "-c", script], env=project.env)
    if done.returncode == 77:
        pytest.skip("no mount namespace")
    assert done.returncode == 3
    assert not [event for event in project.events() if event["type"] == "attempt.ended"]


def test_the_clock_stands_still_during_a_pause():
    readings = iter([0, 1, 2, 62, 63])
    clock = AwakeClock(lambda: next(readings))
    assert [clock.current_time() for _ in range(4)] == [1, 2, 3, 4]


@pytest.mark.slow
def test_time_for_which_the_run_was_stopped_does_not_count(project):
    shared = project.root / "shared"
    shared.mkdir()
    check = f"{CHECK} && touch {shared}/began && until test -e {shared}/go; do sleep 0.1; done"
    process = project.start_run(
        MEND,
        checks=[{"run": check, "timeout": 9}],
        sandbox={"write": [str(shared)]},
    )
    wait_until((shared / "began").exists)
    engine = psutil.Process(process.pid)
    engine.suspend()
    time.sleep(10)
    engine.resume()
    time.sleep(0.5)  # for a time-out to show, if the pause counted
    (shared / "go").touch()
    ran = project.finish(process)
    assert ran.events("run.woke"), ran
    assert (ran.code, ran.task["attempts"]) == (0, 1), ran


async def test_a_store_that_is_not_there_yet_is_made(tmp_path):
    await SharedStore((tmp_path / "new/store").as_uri(), tmp_path / "cache").ensure_usable()
    assert list((tmp_path / "new/store").iterdir())
