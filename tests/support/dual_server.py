"""A server of the SDK's, and so of both eras. As a script, it serves stdio."""

from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel, Field


class Colour(BaseModel):
    colour: str


def pick_colour(thing: str):
    return Elicit(f"Which colour for {thing}?", Colour)


def build():
    server = MCPServer("dual", instructions="Paint things.", log_level="ERROR")
    server.events = []

    @server.tool()
    def era(context: Context) -> str:
        return context.request_context.protocol_version

    @server.tool()
    def paint(thing: str, picked: Annotated[Colour, Resolve(pick_colour)]) -> str:
        return f"{picked.colour} {thing}"

    @server.tool()
    async def count(context: Context) -> list[int]:
        await context.report_progress(1, 2, "half")
        return [1, 2]

    @server.tool()
    def ship(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], size: int = 0) -> str:
        return region + "x" * size

    @server.tool()
    async def linger() -> str:
        server.events.append("began")
        try:
            await anyio.sleep_forever()
        finally:
            server.events.append("cancelled")

    @server.resource("memo://dual/index")
    def index() -> str:
        return "an index"

    @server.prompt()
    def greet(who: str) -> str:
        return f"Hello, {who}"

    return server


if __name__ == "__main__":
    build().run()
