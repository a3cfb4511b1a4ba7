"""The library's backend: tools and nothing else."""

from mcp_warrant.core.strict_json import JsonObject
from mcp_warrant.host.desk import Desk
from mcp_warrant.host.ports import Dispatch
from mcp_warrant.protocol import eras
from mcp_warrant.protocol.asking import guarded_call
from mcp_warrant.protocol.backend import Backend, Client, Request
from mcp_warrant.protocol.messages import no_such_method


class Embedded(Backend):
    def __init__(self, desk: Desk, dispatch: Dispatch, name: str, instructions: str | None) -> None:
        self.desk, self._dispatch, self._name, self._instructions = desk, dispatch, name, instructions

    async def introduce(self, client: Client) -> JsonObject:
        instructions = {"instructions": self._instructions} if self._instructions else {}
        return {"capabilities": {"tools": {}}, "serverInfo": {**eras.identity(), "name": self._name}, **instructions}

    async def answer(self, request: Request) -> JsonObject:
        if request.method == "tools/list":
            return {"tools": self.desk.list_tools()}
        if request.method == "tools/call":
            return await guarded_call(self.desk, request, self._dispatch)
        raise no_such_method(request.method)

    async def input_schema(self, tool: str) -> JsonObject | None:
        return next((listed["inputSchema"] for listed in self.desk.list_tools() if listed["name"] == tool), None)
