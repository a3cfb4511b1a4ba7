"""The SDK's client, with results as plain dicts."""

import asyncio
import socket
from contextlib import asynccontextmanager

import uvicorn
from mcp import Client
from mcp_types import ElicitResult

MODES = ["legacy", "2026-07-28"]


class Model:
    """`answer` is the reply to every question, and `questions` keeps their text."""

    def __init__(self):
        self.answer, self.questions = {"action": "accept", "content": {"approve": True}}, []

    @asynccontextmanager
    async def connected(self, server, mode, *, can_ask=True, auth=None):
        async with Client(
            server, mode=mode, cache=None, auth=auth, elicitation_callback=self._ask if can_ask else None
        ) as client:
            self.client = client
            yield self

    async def _ask(self, context, params):
        self.questions.append(params.message)
        return ElicitResult(**(self.answer(params) if callable(self.answer) else self.answer))

    async def tool_names(self):
        return {tool.name for tool in (await self.client.list_tools()).tools}

    async def call(self, name, /, **arguments):
        return (await self.client.call_tool(name, arguments)).model_dump(by_alias=True, mode="json", exclude_none=True)

    async def propose(self, mutation):
        return (await self.call("propose_write", mutation=mutation))["structuredContent"]["warrant"]

    async def write(self, op, /, **arguments):
        mutation = {"op": op, "arguments": arguments}
        return await self.call("execute_write", warrant=await self.propose(mutation), mutation=mutation)


@asynccontextmanager
async def serving(make_app):
    """The URL at which `make_app(url)` is served on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        web = uvicorn.Server(uvicorn.Config(make_app(url), log_config=None, timeout_graceful_shutdown=1))
        running = asyncio.create_task(web.serve([listener]))
        try:
            yield url
        finally:
            web.should_exit = True
            await running
