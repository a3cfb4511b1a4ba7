"""The latest result of something too slow to do for every page."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine
from typing import Generic, TypeVar

T = TypeVar("T")
_PATIENCE_SECONDS = 1


class SlowCheck(Generic[T]):
    def __init__(self, work: Callable[[], Coroutine[None, None, T]], good_for: float = math.inf) -> None:
        self._work, self._good_for = work, good_for
        self._task: asyncio.Task[None] | None = None
        self.result: T | None = None
        self.finished_at = 0.0

    @property
    def running(self) -> bool:
        return self._task is not None and not self._task.done()

    async def freshen(self) -> None:
        if self.result is None or time.time() - self.finished_at > self._good_for:
            await self.repeat()

    async def repeat(self) -> None:
        """Start it, unless it is under way. A quick one is waited for, and a slow one goes on in the background."""
        if not self.running:
            self._task = asyncio.create_task(self._run())
            for finished in (await asyncio.wait([self._task], timeout=_PATIENCE_SECONDS))[0]:
                finished.result()

    async def stop(self) -> None:
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])

    async def _run(self) -> None:
        self.result = await self._work()
        self.finished_at = time.time()
