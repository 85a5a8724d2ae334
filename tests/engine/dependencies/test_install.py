"""`dependencies.install` in whole runs, with a shell script for a package manager."""

import pytest

from tests.support.missions import CHECK, MEND

pytestmark = pytest.mark.slow

INSTALL = """set -e
test "$(ls -A)" = wanted.txt
mkdir -p node_modules/.bin vendor
cp wanted.txt node_modules/got
cp wanted.txt vendor/got
cp wanted.txt "$HOME/got"
echo stub > calc.py
printf '#!/bin/sh\\ncat %s/node_modules/got\\n' "$PWD" > node_modules/.bin/got
chmod +x node_modules/.bin/got
"""
DEPENDENCIES = {"files": ["wanted.txt"], "install": INSTALL}
IS_INSTALLED = 'got | cmp - wanted.txt && cmp vendor/got wanted.txt && cmp "$HOME/got" wanted.txt'


def installs(ran):
    return sum(event["step"] == "dependencies" for event in ran.events("setup.started"))


def kept(project, kind=""):
    return list(project.root.glob(f"home/.cache/mission-engine/kept/{kind}*"))


@pytest.mark.parametrize("kind", ["bwrap", "landlock"])
def test_one_install_serves_every_checkout_and_the_next_run(project, kind):
    project.commit({"wanted.txt": "one\n", ".gitignore": "node_modules\n"})
    project.write({"node_modules/got": "the user's own\n"})
    spoil = 'for f in node_modules/got vendor/got "$HOME/got"; do echo spoilt > $f; done'
    keys = {"dependencies": DEPENDENCIES, "checks": [IS_INSTALLED], "sandbox": {"kind": kind}}

    first = project.run(
        f"{IS_INSTALLED} && {spoil} && touch $ENGINE_TASK",
        tasks=[{"id": "a"}, {"id": "b"}],
        setup="test -f node_modules/got",
        **keys,
    )
    assert (first.code, installs(first)) == (0, 1), first
    assert project.changed(first.branch) == ["a", "b"]

    keys["checks"] = [f"{IS_INSTALLED} && {CHECK}"]
    second = project.run(f"{MEND}; echo two > wanted.txt", **keys)
    assert (second.code, installs(second)) == (0, 1), second
    assert second.events("setup.started")[0]["commit"] != second.result["base"]


def test_what_makes_a_new_install_and_what_clean_removes(project):
    project.commit({"wanted.txt": "one\n"})
    tool = project.root / "tools/bin/manager"
    tool.parent.mkdir(parents=True)
    project.env["PATH"] += f":{tool.parent}"

    def run(version, *flags):
        tool.write_text(f"#!/bin/sh\necho {version} > version\n")
        tool.chmod(0o755)
        dependencies = {"files": ["wanted.txt"], "install": "manager"}
        ran = project.run(
            "true", *flags, dependencies=dependencies, checks=[f"grep {version} version"]
        )
        assert ran.code == 0, ran
        return installs(ran), len(kept(project, "dependencies-"))

    assert run(1) == (1, 1)
    assert run(2, "--no-cache") == (1, 1)
    assert run(1, "--no-cache") == (1, 1)
    assert run(2) == (1, 2)
    assert project.engine("clean").code == 0
    assert kept(project) == []


def test_a_failed_install_fails_as_setup_does_and_is_not_kept(project):
    project.commit({"wanted.txt": "one\n"})
    on_base = project.run(MEND, dependencies={"files": ["wanted.txt"], "install": "cat calc.py"})
    assert on_base.code == 2, on_base
    assert "dependencies.files" in on_base.stderr
    assert kept(project) == []

    ran = project.run(
        f"{MEND}; echo two > wanted.txt",
        dependencies={"files": ["wanted.txt"], "install": "grep one wanted.txt"},
        limits={"attempts": 1},
    )
    assert (ran.code, ran.task["code"]) == (1, "setup_failed"), ran


def test_a_judge_that_is_a_program_gets_the_base_s_packages(project):
    project.commit({"wanted.txt": "one\n"})
    verdict = """echo '{"verdict": "pass", "summary": "Read it."}'"""
    judge = {"backend": "command", "command": f'test "$(got)" = one && {verdict}'}
    ran = project.run(
        "echo two > wanted.txt",
        dependencies=DEPENDENCIES,
        checks=[IS_INSTALLED],
        roles={"validator": judge},
    )
    assert ran.code == 0, ran
