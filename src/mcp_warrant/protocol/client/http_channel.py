"""Streamable HTTP toward a server, in either era. It sends the configured headers, and nothing of a caller's."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, suppress
from dataclasses import dataclass

import httpx2
from mcp.client.oauth import OAuthError
from mcp.shared import inbound

from mcp_warrant.config.launch import Remote
from mcp_warrant.core import strict_json
from mcp_warrant.core.errors import WarrantError
from mcp_warrant.core.limits import Limits
from mcp_warrant.core.strict_json import JsonObject
from mcp_warrant.protocol.client.channel import Channel, Endpoint, SessionLost, read_from_server
from mcp_warrant.protocol.client.http_client import CONNECT_SECONDS, LONGEST_WAIT, HttpClient, retry_after
from mcp_warrant.protocol.client.target import Target
from mcp_warrant.protocol.client.upstream_auth import explained
from mcp_warrant.protocol.server.relayed_request import RelayedRequest
from mcp_warrant.protocol.wire import eras, messages
from mcp_warrant.protocol.wire.lines import Overlong, read_bounded
from mcp_warrant.protocol.wire.messages import BadMessage, RequestId, member
from mcp_warrant.protocol.wire.peer import CANCELLED, NoAnswer, NotSent
from mcp_warrant.system.tasks import Tasks, wait_for_all

SESSION_HEADER = "mcp-session-id"
_EVENT_STREAM = "text/event-stream"
_COURTESY_SECONDS = 2
_EVENT_FRAMING_BYTES = 1024
_ATTEMPTS = 3
"""For a read that is answered with `Retry-After`."""
_NOT_ACTED_ON = (httpx2.ConnectError, httpx2.ConnectTimeout, OAuthError)
_IGNORED_IN_BACKGROUND = (httpx2.HTTPError, OAuthError, NoAnswer, TimeoutError)
_TRANSIENT = frozenset({408, 409, 429, *range(500, 600)}) - {501}
"""Proxies have 5xx codes of their own. A 501 says that the server has no GET."""
_SESSION_UNKNOWN = (400, 404)
"""The specification says 404. Servers made from the TypeScript SDK's examples answer 400."""


@asynccontextmanager
async def http_channel(remote: Remote, target: Target, limits: Limits, endpoint: Endpoint) -> AsyncIterator[Channel]:
    async with (
        aclosing(HttpClient(remote, target, endpoint.client_reading)) as http,
        aclosing(_HttpChannel(http, target, limits, endpoint)) as channel,
    ):
        yield channel


@dataclass
class _Position:
    """How far an event stream has come, for resuming it."""

    event_id: str = ""
    retry: float = 1
    failures: int = 0

    @property
    def pause(self) -> float:
        return min(self.retry * 2.0 ** min(self.failures, 16), LONGEST_WAIT)


class _Busy(NoAnswer):
    """The server has named a time for the next attempt."""


class _HttpChannel:
    def __init__(self, http: HttpClient, target: Target, limits: Limits, endpoint: Endpoint) -> None:
        self._http, self._mask, self._limits, self._endpoint = http, target.mask, limits, endpoint
        self._tasks = Tasks()
        self._exchanges: dict[RequestId, asyncio.Task[None]] = {}
        self._session: str | None = None
        self._opening: list[asyncio.Task[None]] = []

    def send(self, message: JsonObject, relayed: RelayedRequest | None) -> None:
        method = message.get("method")
        if method and "id" in message:
            exchange = self._exchanges[message["id"]] = self._tasks.start(self._exchange(message, relayed))
            exchange.add_done_callback(lambda _: self._exchanges.pop(message["id"]))
            return
        if method == CANCELLED and (cancelled := self._exchanges.get(message["params"]["requestId"])):
            cancelled.cancel()  # For a modern server, this is the cancellation.
        if method == "notifications/initialized":
            self._opening = [self._tasks.start(self._open_session(message))]
        elif self._endpoint.version != eras.MODERN:
            self._tasks.start(self._tell(message, relayed))

    async def aclose(self) -> None:
        await self._tasks.close()
        if self._session:
            with suppress(*_IGNORED_IN_BACKGROUND):
                async with asyncio.timeout(_COURTESY_SECONDS), self._http.stream("DELETE", self._headers({})):
                    pass

    def _post(
        self, message: JsonObject, relayed: RelayedRequest | None
    ) -> AbstractAsyncContextManager[httpx2.Response]:
        return self._http.stream("POST", self._headers(message), messages.encode(message), _user_of(relayed))

    def _get(self, position: _Position, relayed: RelayedRequest | None) -> AbstractAsyncContextManager[httpx2.Response]:
        resuming = {"last-event-id": position.event_id} if position.event_id else {}
        return self._http.stream("GET", self._headers({}) | resuming, None, _user_of(relayed))

    def _headers(self, message: JsonObject) -> dict[str, str]:
        headers = {"accept": f"application/json, {_EVENT_STREAM}" if message else _EVENT_STREAM}
        if message:
            headers["content-type"] = "application/json"
        if eras.VERSION_KEY in member(message.get("params"), "_meta"):
            return headers | self._mirrored(message["method"], message["params"])
        legacy = {inbound.MCP_PROTOCOL_VERSION_HEADER: self._endpoint.version, SESSION_HEADER: self._session}
        return headers | {name: value for name, value in legacy.items() if value}

    def _mirrored(self, method: str, params: JsonObject) -> dict[str, str]:
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: eras.MODERN, inbound.MCP_METHOD_HEADER: method}
        if key := inbound.NAME_BEARING_METHODS.get(method):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[key])
        if method == "tools/call":
            schema = self._endpoint.input_schemas.get(params["name"])
            if problem := inbound.find_invalid_x_mcp_header(schema):
                raise NotSent(f"the tool's schema can't be used over HTTP: {problem}")
            if mirrored := inbound.x_mcp_header_map(schema):
                as_sent = strict_json.parse(strict_json.dump(params["arguments"]), self._limits.depth)
                headers |= inbound.mcp_param_headers(mirrored, as_sent)
        return headers

    async def _exchange(self, request: JsonObject, relayed: RelayedRequest | None) -> None:
        await wait_for_all(self._opening, None)
        failure = NoAnswer("its response ended without an answer")
        try:
            position = await self._send_request(request, relayed)
            while position.event_id and self._endpoint.awaits(request["id"]) and self._endpoint.version != eras.MODERN:
                await asyncio.sleep(position.pause)
                await self._resume(request["id"], position, relayed)
        except NoAnswer as error:
            failure = error
        except (httpx2.HTTPError, httpx2.InvalidURL, OAuthError, WarrantError, UnicodeError) as error:
            failure = NoAnswer(f"the connection failed: {str(error) or type(error).__name__}")
        finally:
            self._endpoint.fail(request["id"], failure)

    async def _send_request(self, request: JsonObject, relayed: RelayedRequest | None) -> _Position:
        """A write gets one attempt."""
        for _ in range(_ATTEMPTS - 1 if relayed is None or relayed.repeatable else 0):
            with suppress(_Busy):
                return await self._attempt(request, relayed, last=False)
        return await self._attempt(request, relayed, last=True)

    async def _attempt(self, request: JsonObject, relayed: RelayedRequest | None, *, last: bool) -> _Position:
        position = _Position()
        try:
            async with self._post(request, relayed) as response:
                if not last and retry_after(response) is not None:
                    raise _Busy
                if request["method"] == "initialize":
                    self._session = response.headers.get(SESSION_HEADER)
                await self._read(response, request["id"], position, relayed)
        except _NOT_ACTED_ON as error:
            cause = explained(error) if isinstance(error, OAuthError) else str(error) or type(error).__name__
            raise self._lost(f"it can't be reached: {cause}") from None
        except httpx2.LocalProtocolError:  # whose text would quote the header
            raise NotSent("one of its configured headers is no valid HTTP header") from None
        except (httpx2.ReadError, httpx2.RemoteProtocolError):
            if not position.event_id:
                raise
        return position

    async def _resume(self, request_id: RequestId, position: _Position, relayed: RelayedRequest | None) -> None:
        """Asks for the rest of a legacy stream. The request itself is never sent again."""
        try:
            async with self._get(position, relayed) as response:
                if _is_event_stream(response):
                    await self._read_events(response, request_id, position, relayed)
                elif response.status_code in _TRANSIENT and position.pause < LONGEST_WAIT:
                    position.failures += 1
                else:
                    raise NoAnswer(f"its response broke off, and can't be resumed (HTTP {response.status_code})")
        except NotSent as error:  # That is true of the GET, not of the request.
            raise NoAnswer(f"its response broke off, and {error}") from None

    async def _read(
        self, response: httpx2.Response, request_id: RequestId, position: _Position, relayed: RelayedRequest | None
    ) -> None:
        if _is_event_stream(response):
            await self._read_events(response, request_id, position, relayed)
            return
        body = await read_bounded(response.aiter_bytes(), self._limits.message_bytes)
        if response.is_success:
            self._deliver(body, request_id, relayed)
            return
        if await self._has_lost_session(response):
            raise self._lost("it no longer knows the session, and is being connected anew", SessionLost)
        reply, wait = messages.read(body, self._limits), retry_after(response)
        if isinstance(reply, dict) and reply.get("error") and reply.get("id") == request_id and wait is None:
            self._deliver(body, request_id, relayed)
            return
        # A gateway in between may fail after the server has acted; a 3xx or 4xx means that it has not.
        kind = NoAnswer if response.is_server_error else NotSent
        moved = f" to {response.next_request.url.host}, which is not followed" if response.next_request else ""
        later = "" if wait is None else f", and asks for a pause of {wait:,.0f} s"
        raise kind(f"it answered HTTP {response.status_code} {response.reason_phrase}{moved}{later}")

    async def _has_lost_session(self, response: httpx2.Response) -> bool:
        """A 400 may also be about the request alone. Then the session still serves one that can't be wrong."""
        if not self._session or response.status_code not in _SESSION_UNKNOWN:
            return False
        if response.status_code == 404:
            return True
        with suppress(*_IGNORED_IN_BACKGROUND):
            probe = messages.request(f"probe-{secrets.token_hex(8)}", "tools/list", {})
            async with asyncio.timeout(CONNECT_SECONDS), self._post(probe, None) as probed:
                return probed.status_code in _SESSION_UNKNOWN
        return False

    async def _read_events(
        self,
        response: httpx2.Response,
        request_id: RequestId | None,
        position: _Position,
        relayed: RelayedRequest | None,
    ) -> None:
        position.failures = 0
        try:
            async with asyncio.timeout(None) as lingering:
                async for event in httpx2.EventSource(response, self._limits.message_bytes + _EVENT_FRAMING_BYTES):
                    position.event_id = event.id or position.event_id
                    position.retry = event.retry / 1000 if event.retry else position.retry
                    if event.data and event.event == "message":
                        self._deliver(event.data.encode(), request_id, relayed)
                    if request_id is not None and not self._endpoint.awaits(request_id):
                        # Read to the end, which lets the connection be used again, unless the server keeps it open.
                        lingering.reschedule(asyncio.get_running_loop().time() + _COURTESY_SECONDS)
                        request_id = None
        except httpx2.SSEError:
            raise NoAnswer(f"its answer is larger than {self._limits.message_bytes:,} bytes") from None
        except TimeoutError:
            pass

    def _deliver(self, data: bytes | Overlong, request_id: RequestId | None, relayed: RelayedRequest | None) -> None:
        for received in read_from_server(data, self._limits):
            if isinstance(received, BadMessage) and received.method is None:
                received.id = request_id
            masked = self._mask(received) if self._mask and isinstance(received, dict) else received
            self._endpoint.receive(masked, relayed)

    def _lost(self, reason: str, kind: type[NotSent] = NotSent) -> NotSent:
        """Whatever answers next may be another version of the server, so it is met anew and its pins are checked."""
        self._endpoint.broke(reason, answers_may_come=True)
        return kind(reason)

    async def _tell(self, message: JsonObject, relayed: RelayedRequest | None) -> None:
        """A notification or a reply: nothing comes back, and nobody waits."""
        with suppress(*_IGNORED_IN_BACKGROUND):
            for _ in range(_ATTEMPTS):
                async with asyncio.timeout(LONGEST_WAIT + CONNECT_SECONDS), self._post(message, relayed) as sent:
                    if sent.status_code == 202:
                        await sent.aread()
                    if retry_after(sent) is None:
                        return

    async def _open_session(self, initialized: JsonObject) -> None:
        await self._tell(initialized, None)
        answered: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._tasks.start(self._keep_standing_stream(answered))
        await wait_for_all([answered], _COURTESY_SECONDS)

    async def _keep_standing_stream(self, answered: asyncio.Future[None]) -> None:
        """For a legacy server's messages that belong to no request. It ends if the server offers no such stream."""
        position, was_open = _Position(), False
        while True:
            try:
                async with self._get(position, None) as response:
                    answered.cancel()
                    if _is_event_stream(response):
                        was_open = True
                        await self._read_events(response, None, position, None)
                    elif response.status_code in _TRANSIENT:
                        position.failures += 1
                    else:
                        if was_open and response.status_code in _SESSION_UNKNOWN:
                            self._lost("it no longer knows the session")
                        return
            except _NOT_ACTED_ON as error:
                self._lost(f"it can't be reached: {error}")
                return
            except (httpx2.HTTPError, NoAnswer):
                position.event_id = ""
                position.failures += 1
            await asyncio.sleep(position.pause)


def _user_of(relayed: RelayedRequest | None) -> str | None:
    """A lone client's requests and the gateway's own have one cookie jar."""
    return None if relayed is None or relayed.request.client.alone else relayed.request.principal.id


def _is_event_stream(response: httpx2.Response) -> bool:
    return response.is_success and response.headers.get("content-type", "").lower().startswith(_EVENT_STREAM)
