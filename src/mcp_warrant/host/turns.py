"""Writes to one file take turns, so that a preview and an undo copy show the state that the write meets."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from mcp_warrant.core.effects import Touch
from mcp_warrant.host.grants import written_paths
from mcp_warrant.host.preview import written_files


class Turns:
    def __init__(self) -> None:
        self._taken: dict[str, asyncio.Event] = {}

    @asynccontextmanager
    async def take(self, touches: Sequence[Touch]) -> AsyncIterator[None]:
        paths = written_paths(written_files(touches))
        while busy := next((self._taken[path] for path in paths if path in self._taken), None):
            await busy.wait()
        over = asyncio.Event()
        self._taken.update(dict.fromkeys(paths, over))
        try:
            yield
        finally:
            for path in paths:
                del self._taken[path]
            over.set()
