"""The one way out of a sandbox: an HTTP proxy that forwards one request, or opens one tunnel, for each connection."""

import asyncio
import socket
import ssl
from asyncio import StreamReader, StreamWriter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import closing, suppress
from functools import partial
from http import HTTPStatus

import h11

from mcp_warrant.core.refusal import Refusal
from mcp_warrant.sandbox.egress import Egress
from mcp_warrant.sandbox.request_line import MAX_HEAD_BYTES, Destination, parse_request_line

MAX_CONNECTIONS = 128
HEAD_SECONDS = 30
CONNECT_SECONDS = 30

_ADDRESS_SECONDS = 8
_CHUNK = 256 * 1024
_ONE_HOP = {b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"te", b"upgrade", b"host"}


class Proxy:
    def __init__(self, egress: Egress, refused: Callable[[Refusal], Awaitable[None]]) -> None:
        self._egress, self._refused = egress, refused

    async def serve(self, listener: socket.socket) -> None:
        """Until cancelled, which ends every connection. Those beyond the bound wait to be accepted."""
        loop, room = asyncio.get_running_loop(), asyncio.Semaphore(MAX_CONNECTIONS)
        listener.setblocking(False)
        async with asyncio.TaskGroup() as connections:
            while await room.acquire():
                try:
                    client, _ = await loop.sock_accept(listener)
                except OSError:  # out of descriptors, most likely
                    room.release()
                    await asyncio.sleep(1)
                else:
                    connections.create_task(self._converse(client)).add_done_callback(lambda _: room.release())

    async def _converse(self, client: socket.socket) -> None:
        # Whatever goes wrong ends this connection, and no other.
        with suppress(Exception):
            reader, writer = await asyncio.open_connection(sock=client, limit=MAX_HEAD_BYTES)
            with closing(writer):
                await self._answer(reader, writer)

    async def _answer(self, reader: StreamReader, writer: StreamWriter) -> None:
        inward = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)
        try:
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), HEAD_SECONDS)
            destination = parse_request_line(head.partition(b"\r\n")[0])
            request = None if destination.path is None else _forwarded(inward, head, destination)
        except asyncio.LimitOverrunError:
            return await _decline(writer, 431, f"mcp-warrant: the request's head is over {MAX_HEAD_BYTES} bytes")
        except (ValueError, h11.ProtocolError) as error:
            return await _decline(writer, 400, f"mcp-warrant can't forward this request: {error}")
        try:
            far_reader, far_writer = await asyncio.wait_for(self._connect(destination), CONNECT_SECONDS)
        except Refusal as refusal:
            await self._refused(refusal)
            return await _decline(writer, 403, str(refusal))
        except (OSError, UnicodeError) as error:
            return await _decline(writer, 502, f"mcp-warrant can't reach {destination.host}: {error!r}")
        with closing(far_writer):
            if request is None:
                writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                return await _both(_pour(reader, far_writer), _pour(far_reader, writer))
            outward = h11.Connection(h11.CLIENT, MAX_HEAD_BYTES)
            far_writer.write(outward.send(request) or b"")
            return await _both(
                _upload(inward, reader, outward, far_writer), _download(outward, far_reader, inward, writer)
            )

    async def _connect(self, destination: Destination) -> tuple[StreamReader, StreamWriter]:
        """By address, so that no second look-up can give another."""
        *earlier, last = await self._egress.addresses(destination.host)
        tls = ssl.create_default_context() if destination.tls else None
        name = destination.host.strip("[]") if tls else None
        connect = partial(asyncio.open_connection, port=destination.port, ssl=tls, server_hostname=name)
        for address in earlier:
            with suppress(OSError):
                return await asyncio.wait_for(connect(address), _ADDRESS_SECONDS)
        return await connect(last)


def _forwarded(inward: h11.Connection, head: bytes, to: Destination) -> h11.Request:
    """The request for the site. Its Host is the one that was checked, whatever the client wrote."""
    inward.receive_data(head)
    request = inward.next_event()
    if not isinstance(request, h11.Request):
        raise ValueError("its head is incomplete")
    if {b"content-length", b"transfer-encoding"} <= {name for name, _ in request.headers}:
        raise ValueError("it states its length in two ways")
    host = to.host if to.port == (443 if to.tls else 80) else f"{to.host}:{to.port}"
    headers = [(b"Host", host.encode()), *_for_next_hop(request.headers.raw_items())]
    return h11.Request(method=request.method, target=to.path or "/", headers=headers)


def _for_next_hop(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [*(header for header in headers if header[0].lower() not in _ONE_HOP), (b"Connection", b"close")]


async def _message(connection: h11.Connection, reader: StreamReader) -> AsyncIterator[h11.Event]:
    """The rest of one message."""
    while not isinstance(event := connection.next_event(), h11.EndOfMessage):
        if isinstance(event, h11.Event):
            yield event
        else:
            connection.receive_data(await reader.read(_CHUNK))
    yield h11.EndOfMessage()


async def _upload(inward: h11.Connection, reader: StreamReader, outward: h11.Connection, far: StreamWriter) -> None:
    async for event in _message(inward, reader):
        far.write(outward.send(event) or b"")
        await far.drain()
    while await reader.read(_CHUNK):  # a second request is never read as one
        pass
    raise ConnectionResetError("the client has gone")


async def _download(outward: h11.Connection, far: StreamReader, inward: h11.Connection, writer: StreamWriter) -> None:
    async for event in _message(outward, far):
        if isinstance(event, h11.Response):
            headers = _for_next_hop(event.headers.raw_items())
            event = h11.Response(status_code=event.status_code, reason=event.reason, headers=headers)
        writer.write(inward.send(event) or b"")
        await writer.drain()


async def _pour(reader: StreamReader, writer: StreamWriter) -> None:
    while data := await reader.read(_CHUNK):
        writer.write(data)
        await writer.drain()
    writer.write_eof()


async def _both(sending: Coroutine[None, None, None], receiving: Coroutine[None, None, None]) -> None:
    """Until the site has finished, or either direction fails."""
    async with asyncio.TaskGroup() as directions:
        outgoing = directions.create_task(sending)
        await receiving
        outgoing.cancel()


async def _decline(writer: StreamWriter, status: int, text: str) -> None:
    body = text.encode(errors="replace")
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: text/plain; charset=utf-8\r\n"
    writer.write(f"{head}Content-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body)
    await writer.drain()
