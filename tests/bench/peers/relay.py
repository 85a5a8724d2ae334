"""The least that a gateway costs on trio, h11 and httpx: relay.py URL PORT

It checks, reads and records nothing.
"""

import functools
import ssl
import sys

import h11
import httpx
import trio

TRUST = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


async def read_body(stream, http):
    """None once the client has left."""
    body = b""
    while not isinstance(event := http.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            http.receive_data(await stream.receive_some())
        elif isinstance(event, h11.Data):
            body += event.data
        elif isinstance(event, h11.ConnectionClosed):
            return None
    return body


async def serve(url, stream):
    http, headers = h11.Connection(h11.SERVER), [("content-type", "text/event-stream")]
    async with httpx.AsyncClient(base_url=url, verify=TRUST, timeout=None) as client:
        while body := await read_body(stream, http):
            async with client.stream("POST", "chat/completions", content=body) as response:
                await stream.send_all(http.send(h11.Response(status_code=200, headers=headers)))
                async for chunk in response.aiter_raw():
                    await stream.send_all(http.send(h11.Data(data=chunk)))
            await stream.send_all(http.send(h11.EndOfMessage()))
            http.start_next_cycle()


if __name__ == "__main__":
    listen = functools.partial(trio.serve_tcp, host="127.0.0.1")
    trio.run(listen, functools.partial(serve, sys.argv[1]), int(sys.argv[2]))
