"""Lines and bodies out of a stream of bytes, in linear time and bounded memory."""

from collections.abc import AsyncIterable, Callable
from dataclasses import dataclass

EDGE_BYTES = 1024


@dataclass(frozen=True)
class Overlong:
    """What is kept of a text that passed the limit."""

    head: bytes
    tail: bytes


class _Buffer:
    """Gathers pieces; past the limit it keeps only both ends."""

    def __init__(self, limit: int) -> None:
        self._limit, self._kept = limit, bytearray()
        self.size = 0

    def add(self, piece: bytes) -> None:
        self.size += len(piece)
        self._kept += piece
        if self.size > self._limit:
            del self._kept[EDGE_BYTES:-EDGE_BYTES]

    def take(self) -> bytes | Overlong:
        kept, size, self.size = bytes(self._kept), self.size, 0
        self._kept.clear()
        return kept if size <= self._limit else Overlong(kept[:EDGE_BYTES], kept[-EDGE_BYTES:])


async def read_bounded(chunks: AsyncIterable[bytes], limit: int, *, give_up_at: int = 0) -> bytes | Overlong:
    """Stops reading past `limit`, or past `give_up_at` if the end of an overlong body is wanted."""
    body = _Buffer(limit)
    async for chunk in chunks:
        body.add(chunk)
        if body.size > max(limit, give_up_at):
            break
    return body.take()


class Lines:
    """Blank lines are skipped."""

    def __init__(self, limit: int, on_line: Callable[[bytes | Overlong], None]) -> None:
        self._line, self._on_line = _Buffer(limit), on_line

    def feed(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._line.add(end)
            self.flush()
        if rest:
            self._line.add(rest)

    def flush(self) -> None:
        line = self._line.take()
        if isinstance(line, Overlong) or (line and not line.isspace()):
            self._on_line(line)
