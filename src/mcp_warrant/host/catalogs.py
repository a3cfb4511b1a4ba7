"""A catalog of tools that can't change while the host runs."""

from collections.abc import Iterable, Sequence

from mcp_warrant.core.call import Tool
from mcp_warrant.core.errors import UnknownTool


class FixedCatalog:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tools = {tool.listed_as: tool for tool in tools}

    def listed(self) -> Sequence[Tool]:
        return list(self._tools.values())

    async def resolve(self, name: str) -> Tool:
        if name not in self._tools:
            raise UnknownTool(name)
        return self._tools[name]

    def recheck(self, tool: Tool) -> None:
        """A registration that can't change is always current."""
