"""What a server offers, seen in one fixed way, so that `review` and `run` agree whichever client is served."""

from collections.abc import Callable
from contextlib import suppress

from mcp_warrant.core import strict_json
from mcp_warrant.core.errors import WarrantError
from mcp_warrant.core.limits import Limits
from mcp_warrant.core.strict_json import Json
from mcp_warrant.protocol.connection import EVERY_CAPABILITY, Handlers, Profile, connect, starting
from mcp_warrant.protocol.messages import RpcError
from mcp_warrant.protocol.output import Output
from mcp_warrant.protocol.peer import NoAnswer
from mcp_warrant.protocol.target import Target
from mcp_warrant.registry.definition import digest_of
from mcp_warrant.registry.offer import Offer


async def inspect_server(name: str, target: Target, limits: Limits, scrub: Callable[[str], str] = str) -> Offer:
    """Declares every capability. Of a server with both eras: its legacy tools, and those that only the modern has."""
    output = Output(name, scrub)
    try:
        offer, modern = await _look(target, limits, output, modern=True)
        if modern:
            with suppress(RpcError, NoAnswer):
                legacy, _ = await _look(target, limits, output, modern=False)
                names = {name_of(tool) for tool in legacy.tools}
                modern_only = [tool for tool in offer.tools if name_of(tool) not in names]
                return Offer(legacy.instructions, [*legacy.tools, *modern_only])
    except WarrantError as error:
        raise WarrantError(f"server {name} gave no list of tools: {output.shown(str(error))}{output.tail()}") from None
    return offer


async def _look(target: Target, limits: Limits, output: Output, *, modern: bool) -> tuple[Offer, bool]:
    profile = Profile(modern, EVERY_CAPABILITY)
    async with connect(target, profile, limits, output, Handlers()) as connection, starting(limits):
        return await connection.offer(), connection.modern


class Dialect:
    """Reads one connection's lists as `review` would have seen them.

    A server may word its tools by era, or by what a client can do. Whatever is still as this connection listed it at
    its start stands for what an inspection showed at that moment; whatever has changed since stands for itself.
    """

    def __init__(self, first: Offer, inspected: Offer) -> None:
        self._instructions = inspected.instructions
        by_name = {name_of(tool): tool for tool in inspected.tools}
        self._meanings = {identify(tool): by_name.get(name_of(tool)) for tool in first.tools}

    def translate(self, offer: Offer) -> Offer:
        tools = (self._meanings.get(identify(tool), tool) for tool in offer.tools)
        return Offer(self._instructions, [tool for tool in tools if tool is not None])


def identify(tool: Json) -> str:
    return digest_of(tool) if isinstance(tool, dict) else strict_json.digest(tool)


def name_of(tool: Json) -> str | None:
    name = tool.get("name") if isinstance(tool, dict) else None
    return name if isinstance(name, str) else None
