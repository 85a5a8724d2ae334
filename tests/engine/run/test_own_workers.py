"""A task's own worker is prepared when the run starts, and not again."""

import pytest

from tests.support.missions import MEND, command


@pytest.mark.slow
def test_a_sign_in_that_is_gone_by_a_later_task_does_not_refuse_the_run(project):
    sign_in = project.root / "home/.codex/auth.json"
    sign_in.parent.mkdir()
    sign_in.write_text("{}")
    codex = project.root / "tools/codex"
    codex.parent.mkdir()
    codex.write_text("""#!/bin/sh\necho '{"type": "turn.completed"}'\n""")
    codex.chmod(0o755)
    signed_in = {"backend": "codex", "command": str(codex), "login": True}
    per_item = signed_in | {"instructions": "Mind ${{ item }}."}
    ran = project.run(
        tasks=[
            {"id": "first", "worker": command(f"{MEND}; rm {sign_in}")},
            {"id": "second", "needs": "first", "worker": signed_in},
            {"id": "each", "needs": "first", "for_each": ["a"], "worker": per_item},
        ],
        sandbox={"write": str(sign_in.parent)},
    )
    assert not sign_in.exists(), ran
    assert ran.code == 0, ran
