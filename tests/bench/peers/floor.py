"""The least that a session costs on trio and httpx: floor.py URL SESSIONS"""

import json
import os
import ssl
import sys
from pathlib import Path

import httpx
import trio

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [{"type": "function", "function": {"name": "read_file", "parameters": SCHEMA}}]
HEADERS = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
TRUST = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


async def ask(client, messages):
    body = {"model": "load", "stream": True, "messages": messages, "tools": TOOLS}
    text, call, unended = [], None, b""
    async with client.stream("POST", "chat/completions", json=body) as response:
        response.raise_for_status()
        async for chunk in response.aiter_raw():
            *events, unended = (unended + chunk).split(b"\n\n")
            for event in events:
                if event == b"data: [DONE]":
                    continue
                for choice in json.loads(event[6:].decode())["choices"]:
                    text.append(choice["delta"].get("content") or "")
                    for piece in choice["delta"].get("tool_calls") or ():
                        if call:
                            call["function"]["arguments"] += piece["function"]["arguments"]
                        call = call or piece
    return "".join(text), call


async def session(url, number):
    messages = [{"role": "user", "content": f"Read on, number {number}."}]
    async with httpx.AsyncClient(base_url=url, headers=HEADERS, verify=TRUST, timeout=None) as http:
        while True:
            text, call = await ask(http, messages)
            content = Path(json.loads(call["function"]["arguments"])["path"]).read_text()
            messages.append({"role": "assistant", "content": text, "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})


async def main(url, sessions):
    async with trio.open_nursery() as nursery:
        for number in range(int(sessions)):
            nursery.start_soon(session, url, number)


if __name__ == "__main__":
    trio.run(main, *sys.argv[1:])
