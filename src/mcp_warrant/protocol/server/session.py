"""The server's side of MCP toward one client, in either era and over any transport."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from mcp_warrant.core.call import Principal
from mcp_warrant.core.errors import UnknownTool, UpstreamError, WarrantError
from mcp_warrant.core.limits import Limits
from mcp_warrant.core.refusal import Code, Refusal
from mcp_warrant.core.strict_json import Json, JsonObject
from mcp_warrant.pipeline.pipeline import Pipeline
from mcp_warrant.pipeline.results import refusal_meta, refusal_result
from mcp_warrant.protocol.server.backend import MOST_SUBSCRIPTIONS, Backend, Client, ClientRequest
from mcp_warrant.protocol.wire import eras, messages
from mcp_warrant.protocol.wire.messages import INVALID_PARAMS, INVALID_REQUEST, BadMessage, Received, RpcError, member
from mcp_warrant.protocol.wire.peer import Peer, as_rpc_error
from mcp_warrant.system.tasks import stop, wait_for_all

REFUSED = -31000
"""The error code of a refused request that is no tool call."""
_LEGACY_ONLY = frozenset({"initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"})


@dataclass(frozen=True)
class ReplyChannel:
    """Who sent a message, and the way back."""

    principal: Principal
    send: Callable[[Json], None]
    reading: asyncio.Event | None = None


class ServerSession:
    """`channel` carries the messages that belong to no request."""

    def __init__(self, backend: Backend, limits: Limits, channel: ReplyChannel, *, alone: bool) -> None:
        self._backend, self._channel, self._alone = backend, channel, alone
        # Above the pipeline's own limit, so that it is the pipeline that refuses a call.
        self._peer = Peer[ReplyChannel](_send, self._on_request, self._on_notification, 4 * limits.calls_in_flight + 64)
        self._initialized, self._ending = asyncio.Event(), asyncio.Event()
        self._client: Client | None = None
        """Set by `initialize`. A modern client has no session, and describes itself in each request."""

    @property
    def busy(self) -> bool:
        return bool(self._peer.running)

    def receive(self, received: Received | list[Received], channel: ReplyChannel) -> asyncio.Future[None] | None:
        """Returns what ends when the message has been answered or cancelled; None if that is so already."""
        if isinstance(received, dict):
            return self._peer.receive(received, channel)
        if isinstance(received, BadMessage):
            return self._reject(received, channel)
        if self._client and self._client.version == eras.WITH_BATCHES:
            return self._batch(received, channel)
        return self._reject(BadMessage(INVALID_REQUEST, f"only revision {eras.WITH_BATCHES} has batches", {}), channel)

    def end_streams(self) -> None:
        self._ending.set()

    async def close(self, grace: float = 0) -> None:
        """Questions go unanswered at once; requests get `grace` seconds to finish."""
        self.end_streams()
        self._peer.close("the client has gone")
        try:
            await wait_for_all(self._peer.running.values(), grace)
        finally:
            await stop(self._peer.running.values())
            if self._client:
                self._backend.leave(self._client)

    def _reject(self, bad: BadMessage, channel: ReplyChannel) -> asyncio.Future[None] | None:
        if bad.is_reply:
            self._peer.settle(bad.id, bad)
        elif bad.too_large and bad.method == "tools/call" and bad.id is not None:
            return self._peer.answer(bad.id, partial(self._refuse_large_call, bad, channel.principal), channel)
        else:
            channel.send(messages.failure(bad.id, bad))
        return None

    async def _refuse_large_call(self, bad: BadMessage, principal: Principal) -> JsonObject:
        refusal = await record_too_large(self._backend.pipeline, bad, principal)
        version = self._client.version if self._client else eras.MODERN
        return eras.result_for(version, "tools/call", refusal_result(refusal))

    def _batch(self, batch: list[Received], channel: ReplyChannel) -> asyncio.Future[None] | None:
        replies: list[JsonObject] = []
        gathering = replace(
            channel, send=lambda message: (channel.send if "method" in message else replies.append)(message)
        )
        running = [task for received in batch if (task := self.receive(received, gathering))]

        async def reply() -> None:
            await wait_for_all(running, None)
            if replies:
                channel.send(replies)

        return asyncio.create_task(reply()) if running or replies else None

    def _on_notification(self, method: str, params: JsonObject, channel: ReplyChannel) -> None:
        if self._client and method == "notifications/initialized":
            self._open(self._client)
        elif self._client and method == "notifications/roots/list_changed":
            self._backend.roots_changed(self._client)

    def _open(self, client: Client) -> None:
        if not self._initialized.is_set():
            self._initialized.set()
            client.notify = partial(self._peer.notify, via=self._channel)
            self._backend.join(client)

    async def _on_request(self, message: JsonObject, channel: ReplyChannel) -> JsonObject:
        method, params = message["method"], message.get("params") or {}
        if not isinstance(params.get("_meta"), dict | None):
            raise RpcError(INVALID_PARAMS, "`_meta` must be an object")
        if method == "initialize" and (self._alone or eras.VERSION_KEY not in member(params, "_meta")):
            return await self._initialize(params, channel.principal)
        if method == "ping" and eras.VERSION_KEY not in member(params, "_meta"):
            return {}
        request = self._request(method, params, channel)
        try:
            result = await (self._modern(request, message["id"]) if request.client.modern else self._legacy(request))
        except UnknownTool as error:
            raise RpcError(INVALID_PARAMS, str(error)) from None
        except Refusal as refusal:
            given = refusal.for_caller(request.principal, self._backend.pipeline.parts.settings.command_suffix)
            raise RpcError(REFUSED, str(given), data=refusal_meta(given)) from None
        except (RpcError, UpstreamError) as error:
            raise eras.error_for(request.client.version, as_rpc_error(error)) from None
        return eras.result_for(request.client.version, method, result)

    def _request(self, method: str, params: JsonObject, channel: ReplyChannel) -> ClientRequest:
        notify, bare = partial(self._peer.notify, via=channel), eras.without_meta(params, eras.RESERVED)
        if self._client is None:
            return ClientRequest(
                method, bare, self._sender(member(params, "_meta"), channel.principal), channel.principal, notify
            )
        return ClientRequest(
            method, bare, self._client, channel.principal, notify, partial(self._peer.request, via=channel)
        )

    def _sender(self, meta: JsonObject, principal: Principal) -> Client:
        version, capabilities = meta.get(eras.VERSION_KEY), meta.get(eras.CAPABILITIES_KEY)
        if not isinstance(version, str) or not isinstance(capabilities, dict):
            problem = f"send `initialize` first, or put {eras.VERSION_KEY} and {eras.CAPABILITIES_KEY} into `_meta`"
            raise RpcError(INVALID_PARAMS, problem)
        if version != eras.MODERN:
            data = {"supported": [eras.MODERN], "requested": version}
            raise RpcError(eras.UNSUPPORTED_VERSION, "Unsupported protocol version", data=data)
        level = meta.get(eras.LOG_LEVEL_KEY)
        log_level = None if level is None else _log_level(level)
        return Client(version, capabilities, principal, self._alone, log_level, reading=self._channel.reading)

    async def _initialize(self, params: JsonObject, principal: Principal) -> JsonObject:
        if self._client:
            raise RpcError(INVALID_REQUEST, "this session is initialized already")
        wanted = messages.text_param(params, "protocolVersion")
        version = wanted if wanted in eras.LEGACY else eras.LEGACY[-1]
        capabilities, reading = member(params, "capabilities"), self._channel.reading
        self._client = Client(version, capabilities, principal, self._alone, ask=self._ask_once_open, reading=reading)
        introduction = await self._backend.introduce(self._client)
        return {"protocolVersion": version, "serverInfo": eras.identity(), **introduction}

    async def _ask_once_open(self, method: str, params: JsonObject) -> JsonObject:
        await self._initialized.wait()
        return await self._peer.request(method, params, self._channel)

    def _legacy(self, request: ClientRequest) -> Awaitable[JsonObject]:
        self._open(request.client)
        if request.method == "logging/setLevel":
            request.client.log_level = _log_level(request.params.get("level"))
        return self._backend.answer(request)

    async def _modern(self, request: ClientRequest, request_id: messages.RequestId) -> JsonObject:
        if request.method in _LEGACY_ONLY:
            raise messages.no_such_method(request.method)
        if request.method == "subscriptions/listen":
            return await _listen(self._backend, request, request_id, self._ending)
        if request.method != "server/discover":
            return await self._backend.answer(request)
        introduction = await self._backend.introduce(request.client)
        meta = {eras.SERVER_KEY: introduction.get("serverInfo") or eras.identity()}
        return {"supportedVersions": [eras.MODERN], **eras.without(introduction, "serverInfo"), "_meta": meta}


async def _listen(
    backend: Backend, request: ClientRequest, request_id: messages.RequestId, ending: asyncio.Event
) -> JsonObject:
    """A modern client's `subscriptions/listen` stream, served as a legacy session's subscriptions would be."""
    wanted, uris = _listen_filter(request.params)
    client, tag = request.client, {eras.SUBSCRIPTION_KEY: request_id}
    offered = (await backend.introduce(client))["capabilities"]
    kinds = [
        kind for kind in eras.LIST_CHANGES.values() if wanted.get(f"{kind}ListChanged") is True and kind in offered
    ]
    honoured: JsonObject = {f"{kind}ListChanged": True for kind in kinds}

    def notify(method: str, params: JsonObject) -> None:
        if method == eras.RESOURCE_UPDATED or eras.LIST_CHANGES.get(method) in kinds:
            request.notify(method, eras.with_meta(params, tag))

    backend.join(client)
    try:
        for uri in uris:
            with suppress(WarrantError):  # The acknowledgement tells the client what it did not get.
                await backend.answer(replace(request, method="resources/subscribe", params={"uri": uri}))
                honoured.setdefault("resourceSubscriptions", []).append(uri)
        request.notify("notifications/subscriptions/acknowledged", {"notifications": honoured, "_meta": tag})
        client.notify = notify
        await ending.wait()
    finally:
        backend.leave(client)
    return {"_meta": tag}


def _listen_filter(params: JsonObject) -> tuple[JsonObject, list[str]]:
    wanted = params.get("notifications")
    if not isinstance(wanted, dict):
        raise RpcError(INVALID_PARAMS, "`notifications` must be an object")
    uris = wanted.get("resourceSubscriptions") or []
    if not isinstance(uris, list) or len(uris) > MOST_SUBSCRIPTIONS or not all(isinstance(uri, str) for uri in uris):
        raise RpcError(INVALID_PARAMS, f"`resourceSubscriptions` must be a list of at most {MOST_SUBSCRIPTIONS} URIs")
    return wanted, list(dict.fromkeys(uris))


async def record_too_large(pipeline: Pipeline, bad: BadMessage, principal: Principal) -> Refusal:
    refusal = Refusal(Code.TOO_LARGE, str(bad))
    await pipeline.record_refusal(None, refusal, principal)
    return refusal


def _send(message: JsonObject, channel: ReplyChannel) -> None:
    channel.send(message)


def _log_level(level: Json) -> str:
    if level not in eras.LOG_LEVELS:
        raise RpcError(INVALID_PARAMS, f"the log level must be one of {', '.join(eras.LOG_LEVELS)}")
    return str(level)
