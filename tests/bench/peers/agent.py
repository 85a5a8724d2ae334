"""Streamed sessions on an agent framework, with its defaults: agent.py NAME URL SESSIONS

It runs in that framework's own virtual environment. All three need asyncio.
"""

import asyncio
import sys
from pathlib import Path

TURNS = 1000


async def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


def openai_agents(url):
    import agents
    import openai

    model = agents.OpenAIChatCompletionsModel("load", openai.AsyncOpenAI(base_url=url))
    agent = agents.Agent("reader", model=model, tools=[agents.function_tool(read_file)])
    return lambda prompt: drain(
        agents.Runner.run_streamed(agent, prompt, max_turns=TURNS).stream_events()
    )


def pydantic_ai(url):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    agent = Agent(OpenAIChatModel("load", provider=OpenAIProvider(base_url=url)), tools=[read_file])

    async def watch(_, events):
        await drain(events)

    return lambda prompt: agent.run(prompt, event_stream_handler=watch)


def langgraph(url):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    agent = create_agent(ChatOpenAI(model="load", base_url=url), [read_file])
    return lambda prompt: drain(agent.astream({"messages": [prompt]}, stream_mode="messages"))


async def drain(events):
    async for _ in events:
        pass


async def main(name, url, sessions):
    run = {"openai-agents": openai_agents, "pydantic-ai": pydantic_ai, "langgraph": langgraph}[name]
    session = run(url)
    await asyncio.gather(*(session(f"Read on, number {n}.") for n in range(int(sessions))))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
