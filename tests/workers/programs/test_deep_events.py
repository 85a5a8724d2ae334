"""An agent CLI's event that is nested past the limit."""

import json

from tests.workers.programs.test_runner import result, stub
from workers import Notice, ToolCall


async def test_it_is_skipped_with_a_notice(rig):
    arguments = {"a": json.loads("[" * 600 + "]" * 600)}
    call = {"type": "tool_use", "id": "1", "name": "Bash", "input": arguments}
    event = json.dumps({"type": "assistant", "message": {"id": "m", "content": [call]}})
    run = await rig.run(stub(rig, f"echo '{event}'\n{result()}"))
    assert (run.ended, run.of(ToolCall)) == (("completed", None), [])
    assert any("nested more than" in notice.text for notice in run.of(Notice))
