"""A secret in a binary attachment cannot be masked, so its request never leaves."""

import base64

import pytest

from tests.workers.gateway.door import APIS, SECRET, open_door, question
from tests.workers.rig import KEY

PNG = b"\x89PNG\r\n\x1a\n\0"


def with_image(api, content):
    """A path and a body."""
    data = base64.b64encode(content).decode()
    url = f"data:image/png;base64,{data}"
    source = {"type": "base64", "media_type": "image/png", "data": data}
    part = {
        "chat": {"type": "image_url", "image_url": {"url": url}},
        "responses": {"type": "input_image", "image_url": url},
        "anthropic": {"type": "image", "source": source},
        "gemini": {"inlineData": {"mimeType": "image/png", "data": data}},
    }[api]
    path, body = question(api, [part])
    if api == "gemini":
        body["contents"][0]["parts"] = [part]
    return path, body


@pytest.mark.parametrize("api", APIS)
async def test_an_attachment_that_holds_a_secret_is_refused_and_never_sent(rig, server, api):
    server.always("m", "A picture.")
    async with open_door(rig, api, secrets=[SECRET]) as door:
        for content in (PNG + KEY.encode(), PNG + SECRET.encode(), b"%PDF-1.4 " + KEY.encode()):
            path, body = with_image(api, content)
            response = await door.client.post(path, json=body)
            assert (response.status_code, server.requests) == (403, [])
            assert KEY not in response.text
            receipt = rig.receipts[-1]
            assert (receipt.decision, receipt.reasons[-1]) == ("refused", "secret_in_attachment")
        path, body = with_image(api, PNG + b"no secret")
        assert (await door.client.post(path, json=body)).status_code == 200
    assert len(server.requests) == 1
