"""Servers made with the official SDK, on either side of the protocol's change of handshake."""

import json
import sys

import pytest

from tests.support.model_server import call
from tests.workers.wires import COMPLETED
from workers import Shell

pytestmark = pytest.mark.slow
versions = pytest.importorskip("mcp_types.version")

SERVER = """
import os, subprocess
from mcp.server.mcpserver import Context, MCPServer
server = MCPServer("demo")

@server.tool()
def version(context: Context) -> str:
    return context.request_context.protocol_version

reading, writing = os.pipe()
subprocess.Popen(["cat", "first", "-"], stdout=writing)
os.dup2(reading, 0)
server.run()
"""
# The SDK's server keeps to the kind of its first request. After this one it refuses `initialize`.
DISCOVER = {
    "jsonrpc": "2.0",
    "id": "first",
    "method": "server/discover",
    "params": {
        "_meta": {
            "io.modelcontextprotocol/protocolVersion": versions.LATEST_MODERN_VERSION,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
    },
}


@pytest.mark.parametrize(
    ("first", "spoken"),
    [
        ("", versions.HANDSHAKE_PROTOCOL_VERSIONS),
        (json.dumps(DISCOVER) + "\n", versions.MODERN_PROTOCOL_VERSIONS),
    ],
    ids=["initialize", "discover"],
)
async def test_a_server_of_either_kind_serves_its_tools(rig, server, first, spoken):
    (rig.checkout / "server.py").write_text(SERVER)
    (rig.checkout / "first").write_text(first)
    command = Shell(f"{sys.executable} server.py")
    server.queue("m", call("demo__version"), "Done.")
    run = await rig.run(rig.agent(mcp={"demo": command}))
    assert run.ended == COMPLETED, run.outcome.reason
    assert server.requests[1].tool_results[0] in spoken
