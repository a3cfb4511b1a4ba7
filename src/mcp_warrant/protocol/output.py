"""What a server writes besides its messages, logged under its name."""

import logging
from collections import deque
from collections.abc import Callable

from mcp_warrant.core.errors import WarrantError
from mcp_warrant.core.text import excerpt
from mcp_warrant.protocol.lines import Overlong

log = logging.getLogger(__name__)

_TAIL_LINES = 12
_SHOWN_CHARACTERS = 2000


class Output:
    def __init__(self, server: str, scrub: Callable[[str], str]) -> None:
        self._server, self._scrub = server, scrub
        self._tail: deque[str] = deque(maxlen=_TAIL_LINES)

    def stderr(self, line: bytes | Overlong) -> None:
        self._record(logging.INFO, self._text(line))

    def stray(self, line: bytes | Overlong) -> None:
        self._record(logging.WARNING, f"on stdout, which is for MCP alone: {self._text(line)}")

    def note(self, text: str) -> None:
        self._record(logging.WARNING, self.shown(text))

    def tail(self) -> str:
        return "".join(f"\n  {line}" for line in self._tail)

    def shown(self, text: str) -> str:
        """Scrubbed before it is cut, since half a secret is no longer recognised."""
        try:
            return excerpt(self._scrub(text), _SHOWN_CHARACTERS)
        except WarrantError:
            return "(withheld, since it can't be scrubbed)"

    def _text(self, line: bytes | Overlong) -> str:
        if isinstance(line, Overlong):
            return "(a line too long to show)"
        return self.shown(line.decode(errors="replace").rstrip())

    def _record(self, level: int, text: str) -> None:
        self._tail.append(text)
        log.log(level, "%s: %s", self._server, text)
