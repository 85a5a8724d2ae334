"""`gateway.compress` with the real CLIs, each of which names and wraps its shell's results."""

import pytest

from tests.workers.gateway.test_compress import LOG, run_compressed
from tests.workers.programs.agents import CLIS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", CLIS)
async def test_a_clis_own_shell_tool_is_shortened(rig, server, name):
    (rig.checkout / "log").write_text(LOG)
    server.always("*", CLIS[name].does(CLIS[name].runs("cat log"), "Done."))
    run = await run_compressed(rig, rig.real(CLIS[name]))
    assert run.ended == ("completed", None)
    [result] = [text for request in server.requests for text in request.tool_results]
    assert "assert 1 == 2" in result
    assert result.count("PASSED") < 10
    assert any(receipt.saved_tokens for receipt in rig.receipts)
