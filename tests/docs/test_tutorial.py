"""The tutorial's commands, taken from its page and typed into one shell."""

import json
import re
import subprocess

import pytest

from tests.docs.pages import DOCS, code_blocks

pytestmark = pytest.mark.slow

COMMAND = re.compile(r"^cat > \S+ <<'END'\n.*?^END$|^[^\n]+", re.MULTILINE | re.DOTALL)
REMOTE = "https://github.com/YOU/shop.git"


def as_script(commands):
    """A command must exit 0, unless its comment says otherwise."""
    for command in commands:
        said = re.search(r"# exits (\d+)$", command)
        yield f"{command}\n[ $? = {said[1] if said else 0} ] || exit 1"


def test_the_tutorial_leads_from_a_failed_run_to_a_merged_pull_request(project, forge):
    forge.as_github()
    project.git("init", "-q", "--bare", "-b", "main", forge.repository)
    project.git("config", "--global", "user.name", "test")
    project.git("config", "--global", "user.email", "test@localhost")
    forge.threads = [(False, [("maintainer", "Give this number a name.")])]
    typed = "".join(code_blocks(DOCS / "tutorial.md", "sh")).replace(REMOTE, forge.url)
    script = "\n".join(as_script(COMMAND.findall(typed)))

    shell = subprocess.run(
        ["sh", "-xc", script],
        cwd=project.root,
        env=project.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert shell.returncode == 0, shell.stdout

    failed, approved, revised = (
        json.loads((project.root / f"tutorial/run-{n}/result.json").read_text()) for n in (1, 2, 3)
    )
    assert [check["code"] for check in failed["tasks"][0]["checks"]] == ["old_tests_failed"]
    (waiver,) = approved["tasks"][0]["waivers"]
    assert (waiver["new_test"], waiver["granted"]) == ("fails_on_base", True)
    assert revised["evidence"] == ["checked", "fail_to_pass"]
    assert forge.tip("main") == forge.tip(forge.request["head"]) == revised["head"]
    assert "LATE_FEE = 4" in forge.git("show", "main:fee.py")
