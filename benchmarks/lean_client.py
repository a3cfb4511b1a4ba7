"""An MCP client on one kept-alive HTTP connection, cheap enough not to be what a benchmark measures."""

import asyncio
import json
from urllib.parse import urlsplit

from support.raw_client import LEGACY, PATIENCE
from support.replica import last_message, modern_request


class NoResult(Exception):
    """The connection broke, or the answer was no tool result."""


class LeanClient:
    def __init__(self, url, token):
        self.url, self._address = url, urlsplit(url)
        self._headers = {
            "Host": self._address.netloc,
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        self._streams, self._legacy = None, False

    async def open_session(self):
        """Speak the legacy era from now on."""
        hello = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "lean", "version": "0"}}
        headers, _ = await self._post({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})
        self._headers |= {"Mcp-Session-Id": headers["mcp-session-id"], "MCP-Protocol-Version": LEGACY}
        await self._post({"jsonrpc": "2.0", "method": "notifications/initialized"})
        self._legacy = True

    async def call(self, name, arguments):
        params = {"name": name, "arguments": arguments}
        request, mirrored = modern_request("tools/call", params)
        _, body = await (self._post(request | {"params": params}) if self._legacy else self._post(request, mirrored))
        try:
            return last_message(body)["result"]
        except (KeyError, ValueError):
            raise NoResult(body[:200]) from None

    def close(self):
        if self._streams:
            self._streams[1].close()
        self._streams = None

    async def _post(self, message, more_headers=None):
        body = json.dumps(message).encode()
        headers = {**self._headers, **(more_headers or {}), "Content-Length": len(body)}
        head = f"POST {self._address.path} HTTP/1.1\r\n" + "".join(f"{k}: {v}\r\n" for k, v in headers.items())
        try:
            async with asyncio.timeout(PATIENCE):
                self._streams = self._streams or await asyncio.open_connection(
                    self._address.hostname, self._address.port
                )
                self._streams[1].write(head.encode() + b"\r\n" + body)
                return await _response(self._streams[0])
        except (OSError, EOFError) as error:
            self.close()
            raise NoResult(type(error).__name__) from None


async def _response(reader):
    _, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    if "content-length" in headers:
        return headers, await reader.readexactly(int(headers["content-length"]))
    chunks = []
    while size := int(await reader.readuntil(b"\r\n"), 16):
        chunks.append((await reader.readexactly(size + 2))[:-2])
    await reader.readexactly(2)
    return headers, b"".join(chunks)
