"""This process's standard streams and a child's output, as streams of bytes on the event loop."""

import asyncio
import io
import os
import stat
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO, TypeAlias

_FLUSH_SECONDS = 5
_BEHIND_BYTES = 4 * 1024 * 1024
_PIPE_BYTES = 64 * 1024


@dataclass(frozen=True)
class Outlet:
    write: Callable[[bytes], None]
    backlog: Callable[[], int]
    """How many bytes the other side has yet to take."""


ReaderFor: TypeAlias = Callable[[Outlet], asyncio.Protocol]


@asynccontextmanager
async def standard_streams(reader_for: ReaderFor, most_backlog: int, reading: asyncio.Event) -> AsyncIterator[None]:
    """Feeds a reader. Meanwhile `print` goes to stderr.

    `reading` is clear while the other side is behind with our output. Past `most_backlog`, the input pauses too.
    """
    reading.set()
    sys.stdout.flush()
    stdout = os.dup(1)
    source, sink = open(os.dup(0), "rb", buffering=0), open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(2, 1)
    try:
        # On one socket for both, the loop's writer would take each request for the end of the output.
        if _is_pipe(source) and _is_pipe(sink) and not os.path.sameopenfile(source.fileno(), sink.fileno()):
            async with _on_the_loop(source, sink, reader_for, _Throttle(most_backlog, reading)):
                yield
        else:
            loop, reader = asyncio.get_running_loop(), reader_for(Outlet(partial(_write_blocking, sink), lambda: 0))
            threading.Thread(target=_read_blocking, args=(source, reader, loop), daemon=True).start()
            with suppress(BrokenPipeError), sink:
                yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)


def _is_pipe(file: BinaryIO) -> bool:
    """The loop can wait on neither files nor Windows's standard handles, and must not make a terminal non-blocking."""
    mode = os.fstat(file.fileno()).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


class _Throttle(asyncio.Protocol):
    source: asyncio.ReadTransport | None = None

    def __init__(self, most_backlog: int, reading: asyncio.Event) -> None:
        self._most_backlog, self._reading = most_backlog, reading
        self.closed = asyncio.Event()

    def write(self, outlet: Outlet, data: bytes) -> None:
        outlet.write(data)
        if self.source and outlet.backlog() > self._most_backlog:
            self.source.pause_reading()

    def pause_writing(self) -> None:
        self._reading.clear()

    def resume_writing(self) -> None:
        self._reading.set()
        if self.source:
            self.source.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._reading.set()
        if self.source:
            self.source.close()
        self.closed.set()


@asynccontextmanager
async def _on_the_loop(
    source: BinaryIO, sink: BinaryIO, reader_for: ReaderFor, throttle: _Throttle
) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()
    writing, _ = await loop.connect_write_pipe(lambda: throttle, sink)
    writing.set_write_buffer_limits(_BEHIND_BYTES)
    outlet = Outlet(partial(throttle.write, outlet_to(writing)), writing.get_write_buffer_size)
    try:
        throttle.source, _ = await loop.connect_read_pipe(lambda: reader_for(outlet), source)
        if throttle.closed.is_set():
            throttle.source.close()
        yield
    finally:
        writing.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(throttle.closed.wait(), _FLUSH_SECONDS)


def outlet_to(transport: asyncio.WriteTransport) -> Outlet:
    def write(data: bytes) -> None:
        if not transport.is_closing():
            transport.write(data)

    return Outlet(write, transport.get_write_buffer_size)


class ChildOutput(asyncio.ReadTransport):
    """A pipe for a child's descriptor `number`.

    uvloop would give the child a socket, which can't be opened as /dev/stderr, and whose data waits a turn of the loop.
    """

    def __init__(self, child: asyncio.SubprocessProtocol, number: int) -> None:
        self._child, self._number, self._loop = child, number, asyncio.get_running_loop()
        ours, theirs = os.pipe()
        os.set_blocking(ours, False)
        self._ours, self.theirs = io.FileIO(ours), io.FileIO(theirs, "w")
        self.resume_reading()

    def resume_reading(self) -> None:
        self._loop.add_reader(self._ours.fileno(), self._read)

    def pause_reading(self) -> None:
        self._loop.remove_reader(self._ours.fileno())

    def is_closing(self) -> bool:
        return self._ours.closed

    def close(self) -> None:
        if not self._ours.closed:
            self.pause_reading()
            self._ours.close()
        self.theirs.close()

    def _read(self) -> None:
        if data := self._ours.read(_PIPE_BYTES):
            self._child.pipe_data_received(self._number, data)
        elif data is not None:
            self.close()
            self._child.pipe_connection_lost(self._number, None)


def _write_blocking(sink: BinaryIO, data: bytes) -> None:
    with suppress(BrokenPipeError):
        sink.write(data)
        sink.flush()


def _read_blocking(source: BinaryIO, reader: asyncio.Protocol, loop: asyncio.AbstractEventLoop) -> None:
    with suppress(RuntimeError), source:  # RuntimeError: the loop has closed
        with suppress(OSError):
            while data := source.read(_PIPE_BYTES):
                loop.call_soon_threadsafe(reader.data_received, data)
        loop.call_soon_threadsafe(reader.connection_lost, None)
