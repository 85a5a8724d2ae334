"""What a change may touch and hold."""

import re

import pytest

from tests.engine.gate.kit import ONCE, checks_of, codes_of, reencodes, try_each
from tests.support.missions import MEND
from tests.support.model_server import call

pytestmark = pytest.mark.slow

SECRET = "made-up-value-0123456789"


def test_protected_files_and_the_tasks_paths(project):
    project.commit({"ci/run.sh": "exit 1\n"})
    ran, reasons = try_each(
        project,
        "touch ci/new",
        "git mv ci/run.sh run.sh",
        "touch elsewhere",
        reencodes("ci/run.sh"),
        f"echo '* text=auto eol=lf' > .gitattributes; {MEND}",
        protect=["ci/"],
        tasks=[{"id": "fix", "prompt": "Fix.", "paths": ["calc.py", ".gitattributes"]}],
    )
    protected, outside = "protected_path", "outside_paths"
    assert codes_of(ran) == [protected, protected, outside, protected, None]
    for name, reason in zip(
        ["ci/new", "ci/run.sh", "elsewhere", "ci/run.sh"], reasons, strict=False
    ):
        assert name in reason
    assert (ran.code, len(checks_of(ran))) == (0, 1)


def test_a_known_secret_fails_and_what_only_looks_like_one_is_a_note(project):
    project.env["TOKEN"] = SECRET
    lookalike = "ghp_" + "a1B2" * 9
    project.commit({"old.txt": f"{SECRET}\n{lookalike}\n"})
    leak = "head -n 1 old.txt"
    ran, _ = try_each(
        project,
        f"(head -c 3000000 /dev/zero; {leak}) > large.bin",
        f"{leak} > copy; cat copy >> old.txt; rm copy",
        f"touch $({leak})",
        f"{MEND}; echo more >> old.txt; sed -n 2p old.txt > 'a key.txt'",
        gateway={"mask": ["TOKEN"]},
    )
    assert codes_of(ran)[:3] == ["secret_added"] * 3
    assert ran.code == 0
    assert "Added lines look like a secret: a key.txt (github-token)" in ran.task["notes"]


def test_a_placeholder_may_not_take_a_secrets_place(project, server):
    project.env["TOKEN"] = SECRET
    project.commit({"settings": f"token = {SECRET}\n"})

    def copy_back(request):
        # Whole, the gateway would put the value back.
        tail = re.search(r"\[masked(\S+)", request.tool_results[0])[1]
        return call("run", command=f"printf '[%s%s' masked '{tail}' > settings")

    server.queue("worker", call("run", command=f"{MEND}; cat settings"), copy_back, "Done.")
    roles = {"worker": {"model": "worker"}}
    ran = project.run(models=server, roles=roles, gateway={"mask": ["TOKEN"]}, limits=ONCE)
    assert ran.code == 1, ran
    assert codes_of(ran) == ["placeholder_added"]
