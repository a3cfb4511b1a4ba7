"""Diagnostics on stderr that never hold up a call, even where the client reads none of them."""

import logging
import os
import queue
import sys
import threading
from contextlib import suppress

from mcp_warrant.core.fingerprint import without_warrants
from mcp_warrant.core.text import visible

_BACKLOG_LINES = 10_000
_LAST_LINES_SECONDS = 1


class _DroppingHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.Queue[str | None] = queue.Queue(_BACKLOG_LINES)
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(visible(without_warrants(self.format(record)), keep="\n") + "\n")

    def close(self) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(None)
        self._writer.join(_LAST_LINES_SECONDS)

    def _write(self) -> None:
        # Not through sys.stderr, whose lock a blocked write would hold while Python exits.
        with suppress(OSError):
            for line in iter(self._lines.get, None):
                os.write(sys.stderr.fileno(), line.encode())


def show_diagnostics(level: int) -> None:
    logging.basicConfig(format="mcp-warrant: %(message)s", handlers=[_DroppingHandler()], force=True)
    logging.getLogger("mcp_warrant").setLevel(level)
