"""One thread that blocks in the event loop's place. An executor's futures and locks would add 6% to a flushed write."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue


class Worker:
    def __init__(self, name: str) -> None:
        self._loop = asyncio.get_running_loop()
        self._queue = SimpleQueue[tuple[Callable[[], None], asyncio.Future[None]] | None]()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    def run(self, work: Callable[[], None]) -> asyncio.Future[None]:
        """In the order of the calls. Cancelling the future does not stop the work."""
        done: asyncio.Future[None] = self._loop.create_future()
        self._queue.put((work, done))
        return done

    def close(self) -> None:
        """The thread ends after what was handed in."""
        self._queue.put(None)

    def _serve(self) -> None:
        for work, done in iter(self._queue.get, None):
            error = None
            try:
                work()
            except Exception as raised:
                error = raised
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(_settle, done, error)


def _settle(done: asyncio.Future[None], error: Exception | None) -> None:
    if done.cancelled():
        return
    if error:
        done.set_exception(error)
    else:
        done.set_result(None)
