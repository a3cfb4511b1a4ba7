"""The SDK's own client, with plain dicts, for the demos."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeAlias

from mcp import Client, StdioServerParameters
from mcp_types import ElicitRequestParams, ElicitResult

from mcp_warrant.core.strict_json import JsonObject

CallTool: TypeAlias = Callable[[str, JsonObject], Awaitable[JsonObject]]


@asynccontextmanager
async def sdk_client(argv: Sequence[str], says_yes: Callable[[str], bool]) -> AsyncIterator[CallTool]:
    async def elicit(context: Any, params: ElicitRequestParams) -> ElicitResult:
        if says_yes(params.message):
            return ElicitResult(action="accept", content={"approve": True})
        return ElicitResult(action="decline")

    async with Client(
        StdioServerParameters(command=argv[0], args=list(argv[1:])), elicitation_callback=elicit
    ) as client:

        async def call(name: str, arguments: JsonObject) -> JsonObject:
            result = await client.call_tool(name, arguments)
            return result.model_dump(by_alias=True, mode="json", exclude_none=True)

        yield call
